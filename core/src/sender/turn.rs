//! One turn of the sender: new work first, then deadlines, then requests, and last the answers to calls.

use super::Sender;
use crate::base::time::Time;
use crate::buffer::signal::Work;
use crate::calls::Want;
use crate::client::Priority;
use crate::produce::{Partition, SendRules};
use crate::protocol::Api;
use crate::transaction::Outstanding;

impl Sender {
    /// Does all that is due: takes in new work, judges deadlines and writes requests.
    pub fn handle_turn(&mut self, now: Time) {
        self.cx.begin_turn(now);
        self.needs_another_turn = false;
        self.produce.resume_if_due(&self.cx);
        self.take_new_work();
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

    fn take_new_work(&mut self) {
        let news = self.cx.accumulator.signal.take();
        self.produce.reclaim_tickets();
        if news.is_any() {
            self.cx.hurried_before = self.cx.accumulator.signal.hurried_before();
            if self.produce.review_announced(&self.cx) {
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
