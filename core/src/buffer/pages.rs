//! The page allocator: a bitmap from which threads claim runs of consecutive pages by
//! compare-and-swap.
//!
//! A set bit is a page in use. A claim has acquire ordering and a release has release ordering, so
//! the next owner of a page sees all that the last one wrote. A bit says nothing but "in use", so
//! there is no ABA problem.

use std::ops::Range;

use crossbeam_utils::CachePadded;

use super::memory::prefetch;
use super::residency::Footprint;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicU64, AtomicUsize};

/// The pages in one word of the bitmap. It is small under loom, so that a run spans words there too.
const WORD_PAGES: usize = if cfg!(loom) { 2 } else { 64 };

#[derive(Debug)]
pub(crate) struct PageMap {
    words: Box<[AtomicU64]>,
    total: usize,
    usage: CachePadded<Usage>,
}

#[derive(Debug, Default)]
struct Usage {
    used: AtomicUsize,
    releases: AtomicUsize,
    /// A page in the high half and a length in the low half: no free run of that length starts below
    /// that page. A race can leave the page too high, so it only says where to look first.
    hint: AtomicU64,
}

impl PageMap {
    pub(crate) fn new(total: usize) -> Self {
        let words = (0..total.div_ceil(WORD_PAGES)).map(|_| AtomicU64::new(0)).collect();
        Self { words, total, usage: CachePadded::default() }
    }

    pub(crate) fn total(&self) -> usize {
        self.total
    }

    /// How many pages are free, give or take the claims and releases under way.
    pub(crate) fn free(&self) -> usize {
        self.total.saturating_sub(self.usage.used.load(Relaxed))
    }

    /// A count that changes whenever pages have been given back, by any thread.
    pub(crate) fn releases(&self) -> usize {
        self.usage.releases.load(Acquire)
    }

    /// Claims the lowest run of `wanted` pages below page `end`, or else the longest run that has
    /// at least `needed`. The lowest pages are the likeliest to be in the cache.
    pub(crate) fn claim(&self, needed: usize, wanted: usize, end: usize) -> Option<Range<usize>> {
        debug_assert!(0 < needed && needed <= wanted && end <= self.total);
        loop {
            let (hinted_page, hinted_len) = unpack(self.usage.hint.load(Relaxed));
            let from = if wanted >= hinted_len { hinted_page } else { 0 };
            let mut run = self.search(from, wanted, end);
            if run.len() < wanted && from >= WORD_PAGES {
                run = self.search(0, wanted, end);
            }
            if run.len() < needed {
                return None;
            }
            // Losing means that another thread's claim went through, so look again.
            if self.try_claim(run.clone()) {
                self.usage.used.fetch_add(run.len(), Relaxed);
                if run.len() == wanted {
                    self.usage.hint.store(pack(run.end, wanted), Relaxed);
                }
                return Some(run);
            }
        }
    }

    /// Claims a run that a buffer file holds, before any other thread has the map.
    pub(super) fn claim_exactly(&self, run: Range<usize>) {
        assert!(run.end <= self.total && self.try_claim(run.clone()));
        self.usage.used.fetch_add(run.len(), Relaxed);
    }

    pub(super) fn is_claimed(&self, page: usize) -> bool {
        self.words[page / WORD_PAGES].load(Relaxed) & bits(page % WORD_PAGES, 1) != 0
    }

    pub(super) fn release(&self, run: Range<usize>) {
        self.usage.used.fetch_sub(run.len(), Relaxed);
        self.clear(run.clone());
        self.usage.releases.fetch_add(1, Release);
        let (hinted_page, len) = unpack(self.usage.hint.load(Relaxed));
        let lowest = run.start.saturating_sub(len);
        if lowest < hinted_page {
            self.usage.hint.store(pack(lowest, len), Relaxed);
        }
    }

    /// Fetches the cache lines that the next claim is likeliest to write.
    pub(crate) fn prefetch(&self) {
        prefetch(&self.usage);
        prefetch(self.words.as_ptr());
    }

    pub(super) fn trace(&self, footprint: &mut Footprint) {
        footprint.add(&*self.words);
    }

    #[cfg(all(test, loom))]
    pub(crate) fn release_in_model(&self, run: Range<usize>) {
        self.release(run);
    }

    /// Finds the first free run of `wanted` pages between `from` and `end`, or else the longest. It
    /// costs a few instructions for each word, however fragmented the word is.
    fn search(&self, from: usize, wanted: usize, end: usize) -> Range<usize> {
        let mut longest = 0..0;
        // How many free pages come directly before the current word.
        let mut carried = 0;
        let words = self.words[..end.div_ceil(WORD_PAGES)].iter().enumerate();
        for (index, word) in words.skip(from / WORD_PAGES) {
            let base = index * WORD_PAGES;
            let free = !word.load(Relaxed) & bits(0, WORD_PAGES.min(end - base));
            if free == 0 {
                carried = 0;
                continue;
            }
            let joined = base - carried..base + free.trailing_ones() as usize;
            carried = match (free << (64 - WORD_PAGES)).leading_ones() as usize {
                WORD_PAGES => joined.len(),
                top => top,
            };
            if joined.len() > longest.len() {
                longest = joined;
            }
            while longest.len() < wanted
                && let Some(first) = first_run(free, longest.len() + 1)
            {
                longest = base + first..base + first + (free >> first).trailing_ones() as usize;
            }
            if longest.len() >= wanted {
                return longest.start..longest.start + wanted;
            }
        }
        longest
    }

    /// Every thread takes its words in ascending order, so one of two claims that collide succeeds.
    fn try_claim(&self, run: Range<usize>) -> bool {
        for (index, mask) in masks(run.clone()) {
            let take = |word: u64| (word & mask == 0).then_some(word | mask);
            if self.words[index].fetch_update(Acquire, Relaxed, take).is_err() {
                self.clear(run.start..index * WORD_PAGES);
                return false;
            }
        }
        true
    }

    fn clear(&self, run: Range<usize>) {
        for (index, mask) in masks(run) {
            let before = self.words[index].fetch_and(!mask, Release);
            debug_assert_eq!(before & mask, mask, "a page was freed twice");
        }
    }
}

fn pack(page: usize, len: usize) -> u64 {
    (page as u64) << 32 | len as u64
}

fn unpack(hint: u64) -> (usize, usize) {
    ((hint >> 32) as usize, hint as u32 as usize)
}

/// Each word that `run` touches, with the run's bits in it.
fn masks(mut run: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    std::iter::from_fn(move || {
        let (index, first) = (run.start / WORD_PAGES, run.start % WORD_PAGES);
        let len = run.len().min(WORD_PAGES - first);
        run.start += len;
        (len > 0).then(|| (index, bits(first, len)))
    })
}

/// Where the lowest `len` set bits in a row begin.
fn first_run(mut word: u64, len: usize) -> Option<usize> {
    // Each step leaves the bits that begin a row of `covered`.
    let mut covered = 1;
    while covered < len && word != 0 {
        let step = covered.min(len - covered).min(32);
        word &= word >> step;
        covered += step;
    }
    (word != 0).then(|| word.trailing_zeros() as usize)
}

fn bits(first: usize, len: usize) -> u64 {
    (u64::MAX >> (64 - len)) << first
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn claims_agree_with_a_plain_model() {
        let mut random = fastrand::Rng::with_seed(7);
        let map = PageMap::new(300);
        let mut taken = [false; 300];
        let mut runs: Vec<Range<usize>> = Vec::new();
        for _ in 0..20_000 {
            if random.bool() && !runs.is_empty() {
                let run = runs.swap_remove(random.usize(..runs.len()));
                taken[run.clone()].fill(false);
                map.release(run);
                continue;
            }
            let needed = random.usize(1..40);
            let (wanted, end) = (needed + random.usize(..100), random.usize(200..=300));
            let lowest = |len: usize| taken[..end].windows(len).position(|w| !w.contains(&true));
            let expected =
                (needed..=wanted).rev().find_map(|len| lowest(len).map(|at| at..at + len));
            assert_eq!(map.claim(needed, wanted, end), expected);
            if let Some(run) = expected {
                taken[run.clone()].fill(true);
                runs.push(run);
            }
            assert_eq!(map.free(), taken.iter().filter(|taken| !**taken).count());
        }
    }
}
