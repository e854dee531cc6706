//! One turn of the sender: new work first, then deadlines, then requests, and last the answers to calls.
//!
//! Between turns the sender rests. Waking it costs the sending thread a system call, so while a stream
//! flows it wakes by itself: within `linger.ms` for batches that were opened, and within
//! [`FULL_WAIT_MAX`] if batches have lately been filling up.

use std::cell::Cell;
use std::time::Duration;

use super::Sender;
use crate::base::time::Time;
use crate::buffer::signal::{News, Sleep, Work};
use crate::calls::Want;
use crate::client::Priority;
use crate::produce::{Partition, SendRules};
use crate::protocol::Api;
use crate::transaction::Outstanding;

/// How long a full batch may wait for the sender, if a quarter of the linger is no less.
const FULL_WAIT_MAX: Duration = Duration::from_millis(1);
/// The sender expects more full batches for this long after one.
const FULL_EXPECTED_FOR: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Rest {
    /// The driver has reported nothing since the last turn that was not skipped.
    is_undisturbed: bool,
    /// Finding these looks at every broker, so they are kept until something happens.
    deadlines: Cell<Option<Deadlines>>,
    expects_full_until: Time,
}

#[derive(Clone, Copy, Debug)]
struct Deadlines {
    /// The earliest of any component.
    next: Time,
    /// Turns before this have nothing to do, unless something happens.
    idle_until: Time,
}

impl Rest {
    /// For whatever may change a component between two turns.
    pub(super) fn disturb(&mut self) {
        self.is_undisturbed = false;
        self.deadlines.set(None);
    }
}

impl Sender {
    /// Does all that is due: takes in new work, judges deadlines and writes requests.
    pub fn handle_turn(&mut self, now: Time) {
        let news = self.cx.accumulator.signal.take();
        if !self.begin_turn(now, news) {
            return;
        }
        self.produce.resume_if_due(&self.cx);
        self.take_new_work(news);
        self.client.collect_sasl_answers(&mut self.cx);
        self.judge_deadlines();
        self.advance_transaction();
        self.is_finished = self.finish_close();
        if !self.is_finished {
            if self.close.is_none() {
                self.forget_idle_topics();
                self.health.publish_if_due(&diagnosis!(self));
            }
            self.answer_lookups();
            self.send_requests();
        }
        if !self.flushes.is_empty() {
            self.flushes.answer(&diagnosis!(self));
        }
        self.produce.divide_budget(&self.cx);
        if self.availability.update(&self.client, &self.produce, &self.cx) {
            self.backpressure.note_room();
        }
        self.backpressure.serve_waiting_sends(&diagnosis!(self));
    }

    fn take_new_work(&mut self, news: News) {
        self.produce.reclaim_tickets();
        if news.is_any() {
            self.cx.hurried_before = self.cx.accumulator.signal.hurried_before();
            let has_used_standbys = self.produce.review_used_standbys(news, &self.cx);
            if self.produce.review_announced(&self.cx) || has_used_standbys {
                self.backpressure.note_open_batch();
            }
            if news.has(Work::SendNow) {
                self.produce.end_all_lingers(&self.cx);
            }
            self.cx.accumulator.reports.settle_polled_failures();
            for command in self.cx.accumulator.take_commands() {
                self.handle_command(command);
            }
            self.metadata.recount_if_wanted(&mut self.cx);
        }
    }

    fn judge_deadlines(&mut self) {
        self.client.time_out_connections(&mut self.cx);
        self.metadata.rebootstrap_if_due(&mut self.client, &mut self.cx);
        self.route_events();
        while let Some(index) = self.produce.poll_expired(&self.cx) {
            let cause = diagnosis!(self).of_partition(self.produce.partition(index));
            self.produce.expire(index, cause, &self.cx);
        }
        self.backpressure.relieve(&mut self.produce, &self.cx);
        self.route_events();
    }

    fn advance_transaction(&mut self) {
        if self.cx.config.transactional_id.is_none() {
            return;
        }
        let view = diagnosis!(self);
        self.transactions.give_up_if_due(&view, &self.cx);
        self.transactions.advance(self.produce.is_busy(), &self.cx);
        self.route_events();
        if self.transactions.is_settling() {
            let has_requests = self.client.has_in_flight(Api::Produce);
            self.transactions
                .end_if_settled(Outstanding { has_records: self.produce.is_busy(), has_requests });
        }
        let view = diagnosis!(self);
        self.transactions.answer_calls(self.close.is_some(), &view, &self.cx);
        self.route_events();
    }

    fn forget_idle_topics(&mut self) {
        let Self { metadata, produce, transactions, cx, .. } = self;
        let forgotten = metadata.sweep_if_due(
            |topic| produce.partitions_of(topic).map(Partition::batch_count).sum(),
            |topic| {
                let partitions = || produce.partitions_of(topic.index());
                transactions.release_topic(|producer| partitions().any(|p| p.is_tied_to(producer)))
                    && cx
                        .accumulator
                        .topics
                        .remove_if(topic, || partitions().all(Partition::may_be_forgotten))
            },
            cx,
        );
        if !forgotten.is_empty() {
            // A count of denials ends with its partition, so it would never show a wrong broker.
            let partitions = forgotten.iter().flat_map(|topic| self.produce.partitions_of(*topic));
            partitions.filter_map(Partition::denying_leader).for_each(|at| self.client.retire(at));
            self.produce.remove_topics(&forgotten);
            self.flushes.prune(&self.produce);
            self.producer_id.leave_epoch();
        }
    }

    fn answer_lookups(&mut self) {
        self.lookups.answer(&diagnosis!(self));
        while let Some(want) = self.lookups.poll_want() {
            match want {
                Want::Connection(node) => self.client.want_connection(node),
                Want::Metadata(topic) => self.metadata.request_update(topic, &mut self.cx),
            }
        }
    }

    fn send_requests(&mut self) {
        self.send_metadata_and_id_requests(Priority::BeforeProduce);
        let Self { client, metadata, produce, producer_id, transactions, cx, .. } = self;
        // Until the cluster's id is known, a coordinator could be another cluster's.
        if metadata.knows_cluster() {
            transactions.send_request(client, self.close.is_some(), cx);
        }
        transactions.send_features_request(client, cx);
        produce.end_due_lingers(cx);
        if metadata.trusts_topic_ids() {
            let version_max = transactions.version_max(Api::Produce);
            let rules = SendRules { version_max, is_flushing: !self.flushes.is_empty() };
            produce.send_requests(client, metadata, producer_id, rules, cx);
        }
        self.needs_another_turn |= self.route_events();
        self.send_metadata_and_id_requests(Priority::AfterProduce);

        let Self { client, metadata, produce, cx, .. } = self;
        let is_needed = |node, has_failed| produce.load_of(node).needs_connection(has_failed);
        client.end_turn(is_needed, |node| metadata.topic_led_by(node), cx);
        self.needs_another_turn |= self.route_events();
    }

    fn send_metadata_and_id_requests(&mut self, priority: Priority) {
        let Self { client, metadata, produce, producer_id, lookups, cx, .. } = self;
        let has_records = |topic| produce.partitions_of(topic).any(Partition::is_busy);
        metadata.send_request(client, priority, lookups.wants_listing(), has_records, cx);
        if !metadata.doubts_cluster() {
            producer_id.send_request(client, priority, cx);
        }
    }
}

/// When the next turn comes.
impl Sender {
    /// When the next turn is due if nothing happens before.
    pub fn poll_timeout(&self) -> Time {
        if self.needs_another_turn {
            return self.cx.now;
        }
        let (next, cx) = (self.deadlines().next, &self.cx);
        let expects_full =
            cx.now < self.rest.expects_full_until && next <= cx.now + cx.config.light_sleep_max();
        if expects_full { next.min(cx.now + self.full_wait()) } else { next }
    }

    /// Whether the driver may sleep until [`poll_timeout`](Self::poll_timeout). If so, its waker will
    /// be called for any work that cannot wait that long.
    pub fn try_sleep(&self) -> bool {
        let (wakes_at, cx) = (self.poll_timeout(), &self.cx);
        let sleep = if wakes_at > cx.now + cx.config.light_sleep_max() {
            Sleep::Deep
        } else if wakes_at > cx.now + self.full_wait() {
            Sleep::Light
        } else {
            Sleep::Brief
        };
        cx.accumulator.signal.try_sleep(sleep)
    }

    /// Says whether the turn at `now` has anything to do, at a cost that does not grow with the cluster.
    ///
    /// It skips only the turns that a sleeping sender would not have been woken for, so a spinning or a
    /// driven one depends on nothing more than a sleeping one does.
    fn begin_turn(&mut self, now: Time, news: News) -> bool {
        if self.rest.is_undisturbed
            && !(news.is_any() || self.needs_another_turn)
            && self.cx.accumulator.wait_queue.len() == 0
            && now < self.deadlines().idle_until
        {
            self.cx.now = now;
            return false;
        }
        self.cx.begin_turn(now);
        self.needs_another_turn = false;
        self.rest.is_undisturbed = true;
        self.rest.deadlines.set(None);
        if news.has(Work::Filled) && !self.full_wait().is_zero() {
            self.rest.expects_full_until = now + FULL_EXPECTED_FOR;
        }
        true
    }

    fn full_wait(&self) -> Duration {
        FULL_WAIT_MAX.min(self.cx.config.linger / 4)
    }

    fn deadlines(&self) -> Deadlines {
        let deadlines = self.rest.deadlines.get().unwrap_or_else(|| self.find_deadlines());
        self.rest.deadlines.set(Some(deadlines));
        deadlines
    }

    #[inline(never)]
    fn find_deadlines(&self) -> Deadlines {
        let cx = &self.cx;
        let deadlines = [
            self.client.next_deadline(cx),
            self.metadata.next_deadline(cx),
            self.produce.next_deadline(cx),
            self.producer_id.next_deadline(cx),
            self.transactions.next_deadline(cx),
            self.health.next_deadline(),
            self.availability.next_deadline(),
            self.backpressure.next_deadline(cx),
            self.lookups.next_deadline(),
            self.flushes.next_deadline(),
            self.close.as_ref().map_or(Time::NEVER, |close| cx.if_ahead(close.deadline)),
        ];
        let next = deadlines.into_iter().fold(Time::NEVER, Time::min);
        // A login's answer wakes the driver, and only asking for it shows that it has come.
        let idle_until = if self.client.awaits_sasl_answer() { Time::ZERO } else { next };
        Deadlines { next, idle_until }
    }
}
