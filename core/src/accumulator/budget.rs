//! How the slab is shared among brokers, so that one that is stuck cannot take all of it.
//!
//! Each broker has an *account* of the pages that its partitions hold. Partitions that have no
//! leader, or whose leader refuses their batches, share the [`STALLED`] account instead. So a failing
//! topic does not use up its broker's share, and many failing topics get no more than one does.
//!
//! An account may open a batch while it holds no more than its *allowance*, which falls with the
//! square of what is free. A lone busy account gets seven eighths of the slab. If it gets stuck,
//! the next takes only a part of the last eighth, and the one after that a smaller part of the rest.
//! This needs no detection of a stuck broker, which a fast application could outrun.
//!
//! Records that wait for their topic's partitions are on the [`HOLDING`] account. There each topic has
//! an allowance of its own, of the same shape and smaller; see [`Standing`].
//!
//! The top of the slab is a *reserve* for records that fit nowhere else, so that small batches and
//! scattered stuck pages cannot keep a large record out. It has the size of `max.request.size`, or a
//! quarter of the slab if that is less.

use std::sync::Arc;

use crate::base::ids::NodeIndex;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use crate::base::time::Time;
use crate::buffer::memory::prefetch;
use crate::buffer::residency::Footprint;
use crate::buffer::slab::{Appendable, Draft, Plan, Slab, Standby};
use crate::config::Config;
use crate::encoding::held::Held;
use crate::encoding::record::{Measured, Place};
use crate::protocol::batch::HEADER_LEN;
use crate::types::error::{Refusal, Room, Shortage};

/// The account of partitions that have no leader, or whose leader has refused their last batch.
pub(crate) const STALLED: u8 = 0;
/// The account of all holding rings.
pub(crate) const HOLDING: u8 = (ACCOUNTS - 1) as u8;
/// Brokers have the accounts between those two, and share them if there are more brokers.
pub(super) const ACCOUNTS: usize = if cfg!(loom) { 3 } else { 256 };

/// The allowance, as a fraction of the slab, is this many times the square of the fraction that is
/// free: seven eighths when one eighth is.
const ALLOWANCE_FACTOR: u64 = 56;
/// The same for brokers while stalled partitions hold over fifteen sixteenths. It takes more than
/// one failure to get there, so more are likely, and each must leave most of what is left.
const CROWDED_ALLOWANCE_FACTOR: u64 = 8;
// The bits of `Budget::trouble`: the broker cannot be reached, or is far behind the others.
const DOWN: u8 = 1;
const LAGGING: u8 = 2;
/// Without `batch.size`, a partition's first batch has the size of Java's.
const FIRST_RUN_LEN: usize = 16 << 10;
/// Without `batch.size`, batches grow to this: just under a broker's default `message.max.bytes`.
const GROWN_BATCH_LEN: usize = 1 << 20;
const RECORD_LEN_MAX: usize = 1 << 30;

#[derive(Debug)]
pub(crate) struct Budget {
    pub(crate) slab: Arc<Slab>,
    /// An append was refused for want of room. The sender clears it.
    pub(crate) pressure: AtomicBool,
    /// Some topic's partitions are known, so there are records that could be delivered.
    pub(crate) knows_a_topic: AtomicBool,
    pub(super) batch_len_max: usize,
    /// The largest batch of one record.
    lone_batch_len_max: usize,
    request_len_max: usize,
    reserve_pages: usize,
    first_run_len: usize,
    /// The bounds on the length of a new batch's run, which [`Self::size_runs`] sets.
    run_len_floor: AtomicUsize,
    run_len_ceiling: AtomicUsize,
    /// A run that every partition could have at once in a quarter of the slab.
    run_len_shared: AtomicUsize,
    /// The pages that each account holds.
    held: Box<[AtomicUsize]>,
    /// Why keyless records should avoid each account. Each such record reads this, so it is apart
    /// from the counts, which change with each batch. Only the sender writes it.
    trouble: Box<[AtomicU8]>,
}

/// How fit a partition is for a record that could go elsewhere, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Condition {
    Healthy,
    /// Its leader refuses its batches, or is far behind the other brokers.
    Lagging,
    /// It has no leader that can be reached.
    Down,
    /// It takes no more records, because one has failed under the gapless guarantee.
    Halted,
}

/// What the cluster has said of a topic whose partitions are not known.
///
/// | The topic's allowance, as a fraction of the slab | In the square of what is free | Alone it gets |
/// |---|--:|--:|
/// | It is unanswered, and no topic is known | 8 times | 70% |
/// | Holding rings have at most a third of the slab | 1 times | 33% |
/// | They have more, and it is unanswered or new | 1/4 | |
/// | They have more, and it is missing | 1/64 | |
///
/// So a producer that starts in an outage can use most of its slab, missing topics leave most of it to
/// the others, and a new topic finds room however many are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Unanswered,
    /// It has been refused only as often as a topic is while it is being created.
    New,
    Missing,
}

/// What a partition asks for its next batch. The budget may give it a shorter run of pages.
#[derive(Clone, Copy, Debug)]
pub(super) struct AllocationHint {
    pub(super) run_len: usize,
    pub(super) len_max: usize,
    pub(super) has_tags: bool,
    pub(super) account: u8,
}

impl Budget {
    pub(super) fn new(config: &Config, slab: Arc<Slab>) -> Self {
        let (pages, tag_len) = (slab.pages.total(), slab.tag_len(true));
        let request_len_max = config.request_size_max.min(RECORD_LEN_MAX);
        let budget = Self {
            pressure: AtomicBool::new(false),
            knows_a_topic: AtomicBool::new(false),
            batch_len_max: config.batch_size.unwrap_or(GROWN_BATCH_LEN).min(request_len_max),
            lone_batch_len_max: request_len_max.min(slab.len_of(pages) - tag_len),
            request_len_max,
            reserve_pages: slab.pages_for(request_len_max + tag_len).min(pages / 4),
            first_run_len: config.batch_size.unwrap_or(FIRST_RUN_LEN),
            run_len_floor: AtomicUsize::new(0),
            run_len_ceiling: AtomicUsize::new(0),
            run_len_shared: AtomicUsize::new(0),
            held: (0..ACCOUNTS).map(|_| AtomicUsize::new(0)).collect(),
            trouble: (0..ACCOUNTS).map(|_| AtomicU8::new(0)).collect(),
            slab,
        };
        budget.set_down(STALLED, true);
        budget.size_runs(0, 0);
        budget
    }

    /// The account of the broker whose first node this is.
    pub(crate) fn account_of(node: NodeIndex) -> u8 {
        (node.get() % (ACCOUNTS - 2) + 1) as u8
    }

    /// Sizes runs so that every partition can have an open batch at once, and each busy one can
    /// have another on its way.
    pub(crate) fn size_runs(&self, partitions: usize, busy_partitions: usize) {
        let share = |count: usize| self.slab.len_of(self.slab.pages.total()) / (2 * count.max(1));
        let shared = share(2 * partitions);
        let floor = self.first_run_len.min(shared);
        let ceiling = share(busy_partitions.next_power_of_two()).max(floor);
        let set = |limit: &AtomicUsize, value| {
            if limit.load(Relaxed) != value {
                limit.store(value, Relaxed);
            }
        };
        set(&self.run_len_floor, floor);
        set(&self.run_len_ceiling, ceiling);
        set(&self.run_len_shared, shared);
    }

    /// Limits the run of a partition that the sender may not have counted as busy. Any number of those
    /// can open a batch before its next turn, and their long runs would fill the slab with empty room.
    #[inline(always)]
    pub(super) fn limit_uncounted(&self, run_len: usize) -> usize {
        let is_nearly_empty = 8 * self.slab.pages.free() > 7 * self.slab.pages.total();
        if is_nearly_empty { run_len } else { run_len.min(self.run_len_shared.load(Relaxed)) }
    }

    /// Why `record` got no batch on `account`. It `may_open` unless other sends wait for that account.
    #[cold]
    pub(super) fn shortage(&self, record: &Measured<'_>, account: u8, may_open: bool) -> Shortage {
        let (len, page_len) = (record.lone_batch_len(), self.slab.len_of(1));
        match self.admits(account) {
            true if !may_open => Shortage::Waiters,
            true if len > page_len => Shortage::LargeRecord,
            _ if account != HOLDING && len <= page_len && 2 * self.batch_len_max < page_len => {
                Shortage::SmallBatches { page_len: u32::try_from(page_len).unwrap_or(u32::MAX) }
            }
            _ => Shortage::Memory,
        }
    }

    /// Refuses a record that no amount of waiting would find room for.
    #[inline(always)]
    pub(super) fn check_size(&self, record: &Measured<'_>) -> Result<(), Refusal> {
        /// The most that precedes the body of a batch's first record.
        const PREFIX_LEN_MAX: usize = HEADER_LEN + 8;
        let limit = self.lone_batch_len_max;
        if PREFIX_LEN_MAX + record.body_len <= limit || record.lone_batch_len() <= limit {
            return Ok(());
        }
        let by_memory = limit < self.request_len_max;
        Err(Refusal::TooLarge { size: record.lone_batch_len(), limit: limit as u32, by_memory })
    }

    pub(super) fn trace(&self, footprint: &mut Footprint) {
        self.slab.trace(footprint);
        footprint.add(&*self.held);
    }

    pub(super) fn prefetch(&self, account: u8) {
        self.slab.pages.prefetch();
        prefetch(&self.held[usize::from(account)]);
    }

    /// Whether the account is within its allowance, and so may open a batch.
    pub(crate) fn admits(&self, account: u8) -> bool {
        self.pages_held(account) <= self.allowance(account, self.free_pages())
    }

    #[inline(always)]
    fn allowance(&self, account: u8, free_pages: usize) -> usize {
        let usable = self.slab.pages.total() - self.reserve_pages;
        let is_crowded = account != STALLED && 16 * self.pages_held(STALLED) > 15 * usable;
        let factor = if is_crowded { CROWDED_ALLOWANCE_FACTOR } else { ALLOWANCE_FACTOR };
        (factor * (free_pages as u64).pow(2) / usable as u64) as usize
    }

    /// Finds a run for a batch that starts with `record`, which has passed `check_size`.
    pub(super) fn draft<'a>(
        &'a self,
        record: &'a Measured<'a>,
        hint: AllocationHint,
        now: Time,
    ) -> Option<Draft<'a, Measured<'a>>> {
        let tags_len = self.slab.tag_len(hint.has_tags);
        let pages_needed = self.slab.pages_for(record.lone_batch_len() + tags_len);
        self.draft_anywhere(record, self.plan(pages_needed, hint, now))
    }

    /// The same in the holding ring of a topic that has `pages_held` already.
    pub(super) fn draft_held<'a>(
        &'a self,
        record: &'a Held<'a>,
        AllocationHint { run_len, has_tags, account, .. }: AllocationHint,
        (standing, pages_held): (Standing, usize),
        now: Time,
    ) -> Result<Draft<'a, Held<'a>>, Room> {
        let slab = &*self.slab;
        let pages_needed = slab.pages_for(record.lone_batch_len() + slab.tag_len(has_tags));
        let (usable, free_pages) = (slab.pages.total() - self.reserve_pages, self.free_pages());
        let is_crowded = 3 * self.pages_held(HOLDING) > usable;
        let sixty_fourths = match standing {
            Standing::Unanswered if !self.knows_a_topic.load(Relaxed) => 8 * 64,
            _ if !is_crowded => 64,
            Standing::Unanswered | Standing::New => 16,
            Standing::Missing => 1,
        };
        let allowance =
            (sixty_fourths * (free_pages as u64).pow(2) / (64 * usable as u64)) as usize;
        // One record may be larger than any allowance.
        let may_exceed = !is_crowded || (standing != Standing::Missing && 8 * free_pages > usable);
        if pages_held + pages_needed > allowance && !(pages_held == 0 && may_exceed) {
            return Err(Room::Holding);
        }
        // `batch.size` does not apply: the longer the batch, the more records each partition gets of it.
        let len_max = GROWN_BATCH_LEN;
        let pages_max = (free_pages / 3).min(allowance / 8);
        let pages_wanted = slab.pages_for(run_len.min(len_max)).min(pages_max).max(pages_needed);
        let plan = Plan {
            pages_needed,
            pages_wanted,
            pages_end: usable,
            len_max,
            has_tags,
            account,
            opened_at: now,
        };
        self.draft_anywhere(record, plan).ok_or(Room::Pages(account))
    }

    /// Follows `plan`, or else turns to the reserve.
    #[inline(always)]
    fn draft_anywhere<'a, E: Appendable<Place = Place>>(
        &'a self,
        record: &'a E,
        plan: Plan,
    ) -> Option<Draft<'a, E>> {
        let (slab, pages_needed) = (&*self.slab, plan.pages_needed);
        slab.draft(record, plan).or_else(|| {
            let in_reserve =
                Plan { pages_wanted: pages_needed, pages_end: slab.pages.total(), ..plan };
            // A large record may start below the reserve and take all that was free there. A small
            // one must then be let in too, or one stuck broker would stop the others.
            let may_use_reserve = pages_needed > 1 || slab.pages.free() < self.reserve_pages;
            may_use_reserve.then(|| slab.draft(record, in_reserve))?
        })
    }

    /// Finds a run for a batch that may stay empty, but only while no record could need the room.
    pub(super) fn standby(&self, hint: AllocationHint, now: Time) -> Option<Standby<'_>> {
        let is_roomy = 2 * self.free_pages() > self.slab.pages.total();
        (is_roomy && !self.pressure.load(Relaxed))
            .then(|| self.slab.standby(self.plan(1, hint, now)))?
    }

    #[inline(always)]
    fn plan(&self, pages_needed: usize, hint: AllocationHint, now: Time) -> Plan {
        let AllocationHint { len_max, has_tags, account, .. } = hint;
        let run_len = hint.run_len.max(self.run_len_floor.load(Relaxed));
        let run_len = run_len.min(self.run_len_ceiling.load(Relaxed)).min(len_max);
        // Leaving most of what is free means that openers who race do not refuse each other, and
        // leaving most of the allowance means that a broker's other partitions can open too.
        let free_pages = self.free_pages();
        let pages_max = (free_pages / 3).min(self.allowance(account, free_pages) / 16);
        let pages_wanted = self.slab.pages_for(run_len).min(pages_max).max(pages_needed);
        let pages_end = self.slab.pages.total() - self.reserve_pages;
        Plan { pages_needed, pages_wanted, pages_end, len_max, has_tags, account, opened_at: now }
    }

    pub(crate) fn charge(&self, account: u8, pages: usize) {
        self.held[usize::from(account)].fetch_add(pages, Relaxed);
    }

    pub(crate) fn refund(&self, account: u8, pages: usize) {
        self.held[usize::from(account)].fetch_sub(pages, Relaxed);
    }

    pub(super) fn pages_held(&self, account: u8) -> usize {
        self.held[usize::from(account)].load(Relaxed)
    }

    pub(crate) fn set_down(&self, account: u8, down: bool) {
        self.set_trouble(account, DOWN, down);
    }

    /// Returns whether the account's state has changed.
    pub(crate) fn set_lagging(&self, account: u8, lagging: bool) -> bool {
        self.set_trouble(account, LAGGING, lagging)
    }

    pub(super) fn is_down(&self, account: u8) -> bool {
        self.trouble[usize::from(account)].load(Relaxed) & DOWN != 0
    }

    #[inline(always)]
    pub(super) fn is_healthy(&self, account: u8) -> bool {
        self.trouble[usize::from(account)].load(Relaxed) == 0
    }

    fn set_trouble(&self, account: u8, bit: u8, is_set: bool) -> bool {
        let trouble = &self.trouble[usize::from(account)];
        let former = trouble.load(Relaxed);
        let is_change = (former & bit != 0) != is_set;
        if is_change {
            trouble.store(former ^ bit, Relaxed);
        }
        is_change
    }

    /// The free pages, less the whole of the reserve.
    fn free_pages(&self) -> usize {
        self.slab.pages.free().saturating_sub(self.reserve_pages)
    }
}
