//! The producer id and epoch under which batches are numbered.

use super::connection::Purpose;
use super::network::Repeat;
use super::{Context, Sender};
use crate::base::time::Time;
use crate::protocol::batch::BatchSequence;
use crate::protocol::{Api, Malformed, init_producer_id};
use crate::types::error::{Cause, ErrorKind};

#[derive(Debug, Default)]
pub(super) struct Identity {
    /// The id and the newest epoch that any partition has used.
    current: Option<(i64, i16)>,
    /// The coordinator gave them, and only it can give another epoch.
    is_transactional: bool,
    was_granted: bool,
    asking: bool,
    retry_at: Time,
    failures: u32,
    /// Why the last request failed.
    pub(super) trouble: Option<Cause>,
    /// The cluster has said no, and asking again is not expected to help.
    pub(super) refused: bool,
}

impl Identity {
    pub(super) fn is_missing(&self, cx: &Context) -> bool {
        cx.config.idempotent && self.current.is_none()
    }

    pub(super) fn adopt(&mut self, producer: (i64, i16)) {
        *self = Self { current: Some(producer), is_transactional: true, ..Self::default() };
    }

    /// The stamp for a partition's next piece, where `next` would follow on from its last. `None`
    /// if it needs a [fresh one](Self::fresh_stamp).
    pub(super) fn continued_stamp(
        &self,
        next: BatchSequence,
        after_gap: bool,
    ) -> Option<BatchSequence> {
        if self.is_transactional {
            (Some((next.producer_id, next.epoch)) == self.current).then_some(next)
        } else if !after_gap {
            Some(next)
        } else if self.current.is_some_and(|(id, _)| id != next.producer_id) {
            // Only a higher epoch of the same id fences a request that is still on its way.
            Some(BatchSequence { epoch: next.epoch.checked_add(1)?, sequence: 0, ..next })
        } else {
            None
        }
    }

    /// Sequence 0 of an epoch that a partition whose last stamp was `used` has never had.
    ///
    /// Brokers keep an epoch for each partition, so the others go on under the one they have. When
    /// the epochs run out this gives `None`, and a new id is fetched.
    pub(super) fn fresh_stamp(&mut self, used: Option<BatchSequence>) -> Option<BatchSequence> {
        let (producer_id, mut epoch) = self.current?;
        if used.is_some_and(|used| (used.producer_id, used.epoch) == (producer_id, epoch)) {
            self.leave_epoch();
            epoch = self.current?.1;
        }
        Some(BatchSequence {
            producer_id,
            epoch,
            sequence: 0,
            transactional: self.is_transactional,
        })
    }

    /// For when partitions are forgotten. Should one be used again, its sequence starts at 0, and
    /// under an epoch that it has had a broker would take new batches for duplicates of old ones.
    pub(super) fn leave_epoch(&mut self) {
        if !self.is_transactional {
            self.current = self.current.and_then(|(id, epoch)| Some((id, epoch.checked_add(1)?)));
        }
    }

    /// For when the cluster may be another, or a rebuilt one, which may have given our id to someone else.
    pub(super) fn discard(&mut self) {
        self.current = None;
    }

    pub(super) fn request_failed(&mut self, cause: Cause, cx: &mut Context) {
        self.asking = false;
        self.retry_at = cx.now + cx.config.retry_backoff.delay(self.failures, &mut cx.random);
        self.failures = self.failures.saturating_add(1);
        self.trouble = Some(cause);
    }
}

impl Sender {
    pub(super) fn ask_identity(&mut self, repeat: Repeat) {
        let Self { identity, network, cx, .. } = self;
        let is_wanted = identity.is_missing(cx) && cx.config.transactional_id.is_none();
        if !is_wanted || identity.asking || !cx.is_due(identity.retry_at) {
            return;
        }
        let Some(slot) = network.choose(Api::InitProducerId, repeat, cx) else { return };
        let node = &mut network.nodes[slot];
        let writer = node.begin(Purpose::InitProducerId, Api::InitProducerId.newest(), cx);
        identity.asking = writer.map(init_producer_id::write_request).is_some();
        if !identity.asking {
            let cause = node.cause("does not support idempotence; set enable.idempotence=false");
            self.identity_refused(cause);
            self.cx.wake_by(self.identity.retry_at);
        }
    }

    pub(super) fn hear_identity(
        &mut self,
        slot: usize,
        body: &[u8],
        version: i16,
    ) -> Result<(), Malformed> {
        match init_producer_id::parse(body, version)? {
            Ok(granted) => {
                self.identity =
                    Identity { current: Some(granted), was_granted: true, ..Identity::default() }
            }
            Err(code) => {
                let cause = self.network.nodes[slot].answered(code, "");
                if code.is_retriable() {
                    self.identity.request_failed(cause, &mut self.cx);
                } else {
                    self.identity_refused(cause);
                }
            }
        }
        self.waits.news = true;
        Ok(())
    }

    /// Fails what is queued now and not at its timeout, but goes on asking: permissions change. If
    /// the user has not asked for idempotence, the producer does without it instead.
    fn identity_refused(&mut self, cause: Cause) {
        if self.cx.config.idempotence_is_optional && !self.identity.was_granted {
            tracing::warn!("going on without idempotence, so a retry may write twice: {cause}");
            self.cx.config.idempotent = false;
            self.cx.wake_by(self.cx.now);
            self.waits.news = true;
            return;
        }
        if !std::mem::replace(&mut self.identity.refused, true) {
            tracing::error!("no producer id: {cause}");
        }
        self.fail_everything(ErrorKind::Broker, "the cluster refused a producer id", Some(&cause));
        self.identity.request_failed(cause, &mut self.cx);
        self.waits.news = true;
    }
}
