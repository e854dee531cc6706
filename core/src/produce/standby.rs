//! Standbys: the empty batches that the sender opens, so that the next send need not.
//!
//! With a linger, one follows a batch that looked like a stream's. Its first record tells nobody, so it
//! lasts only while the end of a linger will bring the sender back.
//!
//! A spinning sender with no linger *keeps* one behind every batch, since each lone send would otherwise
//! open its own. Its first record sets one bit of the signal. Until then the partition counts as idle.
//! That send reads no clock for the batch, so its delivery timeout starts when the sender sees the bit.

use std::time::Duration;

use super::partition::Readiness;
use super::{Partition, ProduceQueues, SendRules};
use crate::base::ids::PartitionIndex;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::time::Time;
use crate::buffer::ring::Front;
use crate::buffer::signal::{GROUPS, News};
use crate::buffer::slab::UNDATED;
use crate::context::Context;

/// A partition that got this many records in one linger will most likely get one in the next.
const STREAM_RECORDS: u32 = 3;
/// A kept standby that no record takes ends after this long, so that its topic can be forgotten.
const KEPT_FOR: Duration = Duration::from_secs(60);
/// None is opened to be kept while over one in this many of the slab's pages is in use.
const KEPT_SHARE: usize = 8;

impl ProduceQueues {
    /// Reviews the partitions whose kept standbys have taken a record, and says whether there were any.
    pub(crate) fn review_used_standbys(&mut self, news: News, cx: &Context) -> bool {
        let mut any = false;
        for group in news.groups() {
            for key in (group..self.partitions.capacity()).step_by(GROUPS) {
                let is_used = |it: &Partition| it.kept_until.is_some() && !it.is_standing_by();
                if self.partitions.get(key).is_some_and(is_used) {
                    any = true;
                    self.review(PartitionIndex::new(key), cx);
                }
            }
        }
        any
    }

    /// Gives back the pages of the kept standbys, for when a send has found no room.
    pub(crate) fn end_kept_standbys(&mut self, cx: &Context) {
        if std::mem::take(&mut self.has_kept_standbys) {
            for key in 0..self.partitions.capacity() {
                if self.partitions.get(key).is_some_and(Partition::is_idle_with_standby) {
                    self.seal(PartitionIndex::new(key), cx);
                }
            }
        }
    }
}

impl Partition {
    /// Seals the open batch, which is about to be sent, and leaves a standby if one is likely to pay.
    pub(super) fn seal_to_send(&mut self, rules: SendRules, cx: &Context) {
        let (config, budget) = (&cx.config, &cx.accumulator.budget);
        if config.keeps_standbys() {
            let pages = &budget.slab.pages;
            if KEPT_SHARE * (pages.total() - pages.free()) <= pages.total() {
                self.kept_until = Some(cx.now + KEPT_FOR);
                return self.shared.seal_and_stand_by(&self.topic, budget, UNDATED);
            }
        }
        // The sender must be due to look soon anyway. A flush or a commit must leave the ring empty.
        let may_stand_by = !config.linger.is_zero()
            && config.linger == config.light_sleep_max()
            && config.transactional_id.is_none()
            && !rules.is_flushing;
        let is_stream = |front: Front| front.records >= STREAM_RECORDS;
        if may_stand_by && self.shared.ring.front().is_some_and(is_stream) {
            self.shared.seal_and_stand_by(&self.topic, budget, cx.now);
        } else {
            self.shared.ring.seal();
        }
    }

    /// Whether all that its ring holds is a standby with no record.
    pub(super) fn is_standing_by(&self) -> bool {
        self.shared.ring.front().is_some_and(|front| front.records == 0 && !front.sealed)
    }

    /// Whether it has nothing but a kept standby.
    pub(super) fn is_idle_with_standby(&self) -> bool {
        self.kept_until.is_some() && self.queue.batches().is_empty() && self.is_standing_by()
    }

    /// Seals a standby whose time is up.
    pub(super) fn end_standby_if_due(&self, cx: &Context) {
        let may_stay = || match self.kept_until {
            Some(until) => cx.now < until && !cx.accumulator.budget.pressure.load(Relaxed),
            None => matches!(self.readiness(cx), Readiness::At(_)),
        };
        if self.is_standing_by() && !may_stay() {
            self.shared.ring.seal();
        }
    }

    /// When the delivery timeout starts for a batch that is taken from the ring.
    ///
    /// A sender that was stopped dates a kept standby after the batches behind it. Only the oldest batch
    /// can expire, so those would be sent when their time is up, and fail as unknown.
    pub(super) fn date(&self, opened_at: Time, cx: &Context) -> Time {
        match self.queue.batches().back() {
            _ if opened_at == UNDATED => cx.now,
            Some(before) if cx.config.keeps_standbys() => opened_at.max(before.opened_at),
            _ => opened_at,
        }
    }

    /// Starts the delivery timeout of a kept standby that has a record, and notes if none is left.
    pub(super) fn update_kept_standby(&mut self, cx: &Context) {
        if self.kept_until.is_some() {
            let ring = &self.shared.ring;
            match ring.front() {
                Some(Front { opened_at: UNDATED, records: 1.., .. }) => ring.date_front(cx.now),
                None if ring.opened() == ring.taken() => self.kept_until = None,
                _ => {}
            }
        }
    }
}
