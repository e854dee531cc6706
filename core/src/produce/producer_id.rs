//! The producer id and epoch under which batches get their sequence numbers.
//!
//! An idempotent producer asks any broker for an id, and raises the epoch by itself. A transactional
//! producer is given both by its coordinator, through the transaction manager.

use crate::base::ids::ProducerIdAndEpoch;
use crate::base::time::Time;
use crate::client::{NetworkClient, NodeName, Priority, Response};
use crate::config::Config;
use crate::context::Context;
use crate::protocol::batch::BatchSequence;
use crate::protocol::{Api, Malformed, init_producer_id};
use crate::types::error::Cause;

/// The tag of an InitProducerId request outside any transaction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InitProducerIdRequest;

#[derive(Debug)]
pub(crate) enum ProducerIdEvent {
    /// A broker has answered, so whoever waits for an id should look again.
    Answered,
    /// The cluster has said no. The records that are queued should fail now, and not at their timeout.
    Refused(Cause),
}

#[derive(Debug, Default)]
pub(crate) struct ProducerIdManager {
    /// Whether batches get sequence numbers at all.
    is_enabled: bool,
    is_transactional: bool,
    /// The id, and the newest epoch that any partition has used with it.
    current: Option<ProducerIdAndEpoch>,
    was_ever_granted: bool,
    is_in_flight: bool,
    retry_at: Time,
    failures: u32,
    /// Why the last request failed.
    trouble: Option<Cause>,
    /// Asking again is not expected to help. It goes on all the same, since permissions change.
    is_refused: bool,
    event: Option<ProducerIdEvent>,
}

impl ProducerIdManager {
    pub(crate) fn new(config: &Config) -> Self {
        let is_transactional = config.transactional_id.is_some();
        Self { is_enabled: config.idempotent, is_transactional, ..Self::default() }
    }

    pub(crate) fn poll_event(&mut self) -> Option<ProducerIdEvent> {
        self.event.take()
    }

    /// When the backoff after a failed request ends.
    pub(crate) fn next_deadline(&self, cx: &Context) -> Time {
        if self.is_missing() { cx.if_ahead(self.retry_at) } else { Time::NEVER }
    }

    /// Whether batches have to wait for an id.
    pub(crate) fn is_missing(&self) -> bool {
        self.is_enabled && self.current.is_none()
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.is_refused
    }

    pub(crate) fn trouble(&self) -> Option<Cause> {
        self.trouble.clone()
    }

    /// Takes the id and epoch that a broker or the transaction coordinator has given.
    pub(crate) fn adopt(&mut self, producer: ProducerIdAndEpoch) {
        (self.current, self.was_ever_granted) = (Some(producer), true);
        (self.failures, self.trouble, self.is_refused) = (0, None, false);
    }

    /// Notes why the transaction coordinator gives no id. `is_final` if it never will.
    pub(crate) fn note_coordinator_trouble(&mut self, cause: Option<Cause>, is_final: bool) {
        (self.trouble, self.is_refused) = (cause, self.is_refused || is_final);
    }

    /// For when the cluster may be another, or a rebuilt one, which may have given our id to another
    /// producer. A transaction coordinator would notice that by itself.
    pub(crate) fn discard(&mut self) {
        self.current = self.current.filter(|_| self.is_transactional);
    }

    /// For when partitions are forgotten. If one is used again, its sequence starts at 0. Under an
    /// epoch that it has had, a broker would then take new batches for duplicates of old ones.
    pub(crate) fn leave_epoch(&mut self) {
        if !self.is_transactional {
            self.current = self.current.and_then(ProducerIdAndEpoch::next_epoch);
        }
    }

    /// Asks for an id, if one is needed and a broker can take the request.
    pub(crate) fn send_request<T: From<InitProducerIdRequest>>(
        &mut self,
        client: &mut NetworkClient<T>,
        priority: Priority,
        cx: &mut Context,
    ) {
        const API: Api = Api::InitProducerId;
        if !self.is_missing()
            || self.is_transactional
            || self.is_in_flight
            || cx.now < self.retry_at
        {
            return;
        }
        let Some(node) = client.least_loaded(API, priority, cx) else { return };
        match client.begin_request(node, API, API.newest(), cx) {
            Some(mut request) => {
                init_producer_id::write_request(request.body());
                request.finish(InitProducerIdRequest);
                self.is_in_flight = true;
            }
            None => {
                let what = "does not support idempotence; set enable.idempotence=false";
                self.handle_refusal(client.name(node).cause(what), cx);
            }
        }
    }

    pub(crate) fn handle_response(
        &mut self,
        response: Response<'_>,
        from: &NodeName,
        cx: &mut Context,
    ) -> Result<(), Malformed> {
        let answer = init_producer_id::parse(response.body, response.version)?;
        (self.is_in_flight, self.event) = (false, Some(ProducerIdEvent::Answered));
        match answer {
            Ok(granted) => self.adopt(granted),
            Err(code) if code.is_retriable() => self.handle_failure(from.answered(code, ""), cx),
            Err(code) => self.handle_refusal(from.answered(code, ""), cx),
        }
        Ok(())
    }

    pub(crate) fn handle_failure(&mut self, cause: Cause, cx: &mut Context) {
        self.retry_at = cx.after_backoff(cx.config.retry_backoff, self.failures);
        self.failures = self.failures.saturating_add(1);
        (self.is_in_flight, self.trouble) = (false, Some(cause));
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// The sequence for a partition's next batch, where `next` would follow on from its last one.
    /// `None` if it needs a [fresh one](Self::fresh_sequence).
    pub(super) fn continued_sequence(
        &self,
        next: BatchSequence,
        is_after_gap: bool,
    ) -> Option<BatchSequence> {
        if self.is_transactional {
            (Some(next.producer()) == self.current).then_some(next)
        } else if !is_after_gap {
            Some(next)
        } else if self.current.is_some_and(|current| current.id != next.producer_id) {
            // Only a higher epoch of the same id fences a request that is still on its way.
            Some(BatchSequence::first(next.producer().next_epoch()?, false))
        } else {
            None
        }
    }

    /// Sequence 0 of an epoch that a partition whose last batch had `used` has never had.
    ///
    /// Brokers keep an epoch for each partition, so the other partitions go on under the one that they
    /// have. When the epochs run out this gives `None`, and a new id is fetched.
    pub(super) fn fresh_sequence(&mut self, used: Option<BatchSequence>) -> Option<BatchSequence> {
        if used.map(BatchSequence::producer) == self.current {
            self.leave_epoch();
        }
        Some(BatchSequence::first(self.current?, self.is_transactional))
    }

    /// If the user has not asked for idempotence, the producer does without it.
    fn handle_refusal(&mut self, cause: Cause, cx: &mut Context) {
        if cx.config.idempotence_is_optional && !self.was_ever_granted {
            tracing::warn!("going on without idempotence, so a retry may write twice: {cause}");
            (self.is_enabled, self.event) = (false, Some(ProducerIdEvent::Answered));
            return;
        }
        if !std::mem::replace(&mut self.is_refused, true) {
            tracing::error!("no producer id: {cause}");
        }
        self.handle_failure(cause.clone(), cx);
        self.event = Some(ProducerIdEvent::Refused(cause));
    }
}
