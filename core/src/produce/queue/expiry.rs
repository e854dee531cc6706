//! Whether a batch in doubt may be sent again, given that brokers forget producers.
//!
//! A broker recognises a duplicate only while it keeps the producer's state. It drops that state
//! `producer.id.expiration.ms` after the *record timestamp* of the producer's last batch, when it
//! restarts and in a sweep every ten minutes. So with old timestamps a retry may be written twice,
//! and the leader is asked first. The retry goes, on the same connection, if any of these holds:
//!
//! 1. The leader still lists the producer.
//! 2. Its log has not grown by as many records as the batch and those in doubt before it have.
//!    A broker writes a producer's batches in order, so the batch cannot be there.
//! 3. Nothing suggests that it has forgotten: it has not been seen to drop the producer, and either
//!    the timestamps are within the default expiration, or it has had no restart and hardly any
//!    time for a sweep. This is all that a client with no right to read the topic can know.
//!
//! Otherwise the batch fails as unknown.
//!
//! A batch from a buffer file may have waited for any time, so the leader is asked whatever its
//! timestamps are. If it was its producer's first in the partition, no acknowledgement shows that the
//! leader ever knew that producer. So before 3 is relied on, the log's last batches are searched for it.
//! If that settles nothing, and the batch has waited long enough to be forgotten, it fails as unknown.
//! For 2, only its own records count. A broker that had forgotten the producer once before the crash
//! may have refused an earlier batch and taken this one.

use std::time::Duration;

use super::{BatchQueue, PartitionName};
use crate::client::ConnectionId;
use crate::context::Context;
use crate::produce::batch::{FirstSent, ProducerBatch, Route};
use crate::protocol::Api;
use crate::protocol::fetch::Authorship;
use crate::types::error::{Cause, ErrorKind, Failure};

/// A cluster that forgets sooner than this cannot keep any client's retries from duplicating.
const EXPIRATION_MIN: Duration = Duration::from_secs(10 * 60);
/// Kafka's default of a day, less an hour for clocks that differ.
const USUAL_EXPIRATION: Duration = Duration::from_secs(23 * 60 * 60);
/// The time that an ordinary reconnection takes.
const RECONNECTION_MAX: Duration = Duration::from_secs(10);
/// Each batch that is searched takes a request, and is read whole.
const SEARCHED_BATCHES: u8 = 8;

const DROPPED: &str = "an earlier attempt went unanswered, and the broker has forgotten its producer \
                       (producer.id.expiration.ms), so a retry could duplicate it";
const FORGOTTEN: &str = "an earlier attempt went unanswered, and its timestamps are so old that the \
                         broker may have forgotten this producer (producer.id.expiration.ms), so a \
                         retry could duplicate it";
const UNTRACED: &str = "an attempt before the restart went unanswered, and the broker may have forgotten \
                        that producer since (producer.id.expiration.ms), so a retry could duplicate it";

/// What the leader has said of the batches in doubt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ResendCheck {
    #[default]
    Unasked,
    /// `was_unlisted` if it has given a list of producers, and we were not in it.
    Asking {
        was_unlisted: bool,
    },
    /// It has not listed the producer. `could_say` is false if it gave no list.
    Unlisted {
        could_say: bool,
        on: ConnectionId,
    },
    /// The log's batch at `offset` is the next to be looked at, and after it `left` more.
    Searching {
        offset: i64,
        left: u8,
        on: ConnectionId,
        is_asking: bool,
    },
    Passed {
        on: ConnectionId,
    },
}

impl BatchQueue {
    /// The request that must be answered on this connection before the batch at `index` goes again.
    /// A producer with an open transaction is never forgotten.
    pub(in crate::produce) fn needed_check(
        &self,
        index: usize,
        connection: ConnectionId,
        cx: &Context,
    ) -> Option<Api> {
        let batch = self
            .batches
            .get(index)
            .filter(|batch| batch.is_in_doubt() && cx.config.transactional_id.is_none())?;
        match self.resend_check {
            ResendCheck::Passed { on } if on == connection => None,
            ResendCheck::Unlisted { on, .. } if on == connection => Some(Api::ListOffsets),
            ResendCheck::Searching { on, .. } if on == connection => Some(Api::Fetch),
            _ => (batch.has_inherited_doubt() || self.age_of_doubt(cx) > EXPIRATION_MIN)
                .then_some(Api::DescribeProducers),
        }
    }

    /// Holds the queue until the answer to `api` comes.
    pub(in crate::produce) fn begin_check(&mut self, api: Api) {
        if let (Api::Fetch, ResendCheck::Searching { is_asking, .. }) =
            (api, &mut self.resend_check)
        {
            *is_asking = true;
            return;
        }
        let was_unlisted = api == Api::ListOffsets
            && matches!(self.resend_check, ResendCheck::Unlisted { could_say: true, .. });
        self.resend_check = ResendCheck::Asking { was_unlisted };
    }

    pub(super) fn is_being_checked(&self) -> bool {
        matches!(
            self.resend_check,
            ResendCheck::Asking { .. } | ResendCheck::Searching { is_asking: true, .. }
        )
    }

    /// The offset that a Fetch is to ask for.
    pub(in crate::produce) fn searched_offset(&self) -> i64 {
        if let ResendCheck::Searching { offset, .. } = self.resend_check { offset } else { 0 }
    }

    /// `listed` has the partition's producers, unless the leader cannot or will not tell.
    pub(in crate::produce) fn handle_producers(
        &mut self,
        listed: Option<&[i64]>,
        on: ConnectionId,
    ) {
        let is_listed = listed.is_some_and(|ids| {
            let mut sequences = self.batches_in_doubt().filter_map(|batch| batch.sequence);
            sequences.all(|sequence| ids.contains(&sequence.producer_id))
        });
        self.resend_check = match is_listed {
            true => ResendCheck::Passed { on },
            false => ResendCheck::Unlisted { could_say: listed.is_some(), on },
        };
    }

    /// Fails the batches that may not go again. `log_end` is `None` if the leader cannot tell.
    pub(in crate::produce) fn handle_log_end(
        &mut self,
        log_end: Option<i64>,
        route: Route,
        name: PartitionName<'_>,
        cx: &Context,
    ) {
        let is_unlisted = self.resend_check == ResendCheck::Asking { was_unlisted: true };
        let was_dropped = is_unlisted && self.acknowledged_until.is_some();
        let is_within_expiration = self.age_of_doubt(cx) < USUAL_EXPIRATION;
        let growth = log_end.map(|end| end.saturating_sub(self.acknowledged_until.unwrap_or(0)));
        let (mut records_in_doubt, mut needs_search) = (0, false);
        for index in 0..self.batches.len() {
            let batch = &self.batches[index];
            let Some(doubt) = batch.doubt.filter(|_| batch.is_sendable()) else { continue };
            records_in_doubt += i64::from(batch.range.count());
            let own_records = i64::from(batch.range.count());
            let needed = if batch.has_inherited_doubt() { own_records } else { records_in_doubt };
            let is_absent = growth.is_some_and(|records| (0..needed).contains(&records));
            let is_reconnection = matches!(doubt.first_sent, FirstSent::Here(at, former)
                if former.has_same_leader(route) && cx.now.since(at) <= RECONNECTION_MAX);
            if !is_absent && (was_dropped || !(is_within_expiration || is_reconnection)) {
                let what = if was_dropped && is_within_expiration { DROPPED } else { FORGOTTEN };
                let failure = Failure::new(ErrorKind::Broker, what).because(self.last_cause());
                self.fail(index, failure, name);
            } else {
                needs_search |= is_unlisted && !is_absent && batch.has_inherited_doubt();
            }
        }
        self.resend_check = ResendCheck::Passed { on: route.connection };
        if needs_search {
            self.search_before((log_end, SEARCHED_BATCHES), route.connection, name, cx);
        }
    }

    /// Fails the batches in doubt if the log's batch is their producer's, and the leader has not listed
    /// that producer since the batch was first found. Otherwise it asks again, or searches on.
    /// `found` is `None` if the leader has given no batch.
    pub(in crate::produce) fn handle_searched(
        &mut self,
        found: Option<Authorship>,
        name: PartitionName<'_>,
        cx: &Context,
    ) {
        let ResendCheck::Searching { offset, left, on, .. } = self.resend_check else { return };
        let is_ours = |batch: &ProducerBatch| {
            let ids = batch.sequence.zip(found).map(|(own, it)| (own.producer_id, it.producer_id));
            batch.is_sendable() && batch.is_in_doubt() && ids.is_some_and(|(own, its)| own == its)
        };
        // A late request of the dead process may have been written since the leader gave its list.
        if self.batches.iter().any(is_ours) && !std::mem::replace(&mut self.was_found_in_log, true)
        {
            self.resend_check = ResendCheck::Unasked;
            return;
        }
        let mut next = found.map(|found| found.base_offset.min(offset));
        for index in 0..self.batches.len() {
            if is_ours(&self.batches[index]) {
                self.fail(index, Failure::new(ErrorKind::Broker, DROPPED), name);
                next = None;
            }
        }
        self.search_before((next, left), on, name, cx);
    }

    /// Goes on to the log's batch that ends at `end`, if `batches` more may be looked at. Only a search
    /// that reaches offset 0 shows that the producer never wrote there.
    fn search_before(
        &mut self,
        (end, batches): (Option<i64>, u8),
        on: ConnectionId,
        name: PartitionName<'_>,
        cx: &Context,
    ) {
        if let Some((end, left)) = end.filter(|end| *end > 0).zip(batches.checked_sub(1)) {
            self.resend_check =
                ResendCheck::Searching { offset: end - 1, left, on, is_asking: false };
            return;
        }
        self.resend_check = ResendCheck::Passed { on };
        for index in 0..self.batches.len() {
            let batch = &self.batches[index];
            let has_waited = batch.inherited_wait(cx).is_some_and(|wait| wait > EXPIRATION_MIN);
            if has_waited && batch.is_sendable() && end != Some(0) {
                self.fail(index, Failure::new(ErrorKind::Broker, UNTRACED), name);
            }
        }
    }

    /// The check starts again after a backoff.
    pub(in crate::produce) fn check_failed(&mut self, cause: Cause, cx: &mut Context) {
        let failures = self.batches.front().map_or(0, |batch| batch.failures);
        self.backoff_until = cx.after_backoff(cx.config.retry_backoff, failures);
        self.resend_check = ResendCheck::Unasked;
        self.trouble = Some(Box::new((cause, cx.now)));
    }

    fn batches_in_doubt(&self) -> impl Iterator<Item = &ProducerBatch> {
        let is_open = |batch: &&ProducerBatch| batch.sequence.is_some() && batch.verdict.is_none();
        self.batches.iter().filter(is_open).filter(|batch| batch.is_in_doubt())
    }

    /// How old the broker may think our last batch is. That may be any batch in doubt, or one that
    /// was acknowledged behind it.
    fn age_of_doubt(&self, cx: &Context) -> Duration {
        let age = |batch: &ProducerBatch| {
            // A recovered batch's clock has started anew, and its topic may never have shown its kind.
            let waited = batch.inherited_wait(cx);
            match self.broker_sets_time {
                true => waited.unwrap_or(cx.now.since(batch.opened_at)),
                false => cx.age_of(batch.range.max_timestamp()).max(waited.unwrap_or_default()),
            }
        };
        self.batches
            .iter()
            .filter(|batch| batch.may_be_written())
            .map(age)
            .max()
            .unwrap_or_default()
    }
}
