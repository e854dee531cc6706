//! The memory mapping behind the slab, which holds the bytes of every record.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;

use memmap2::{MmapMut, MmapRaw};

/// The kernel gives huge pages only to ranges aligned to their size.
const HUGE_PAGE: usize = 2 << 20;
const SMALL_PAGE: usize = 4096;
/// Sanitizers see the slab as one valid mapping, so debug builds fill its free pages with this.
const POISON: [u8; SMALL_PAGE] = [0xdb; SMALL_PAGE];
const POISONS: bool = cfg!(all(debug_assertions, not(loom)));

#[derive(Debug)]
pub(super) struct Memory {
    map: MmapRaw,
    start: usize,
    len: usize,
    /// One cell for each byte, so that loom reports any two accesses that are not ordered.
    #[cfg(loom)]
    shadow: Vec<crate::base::sync::UnsafeCell<()>>,
}

impl Memory {
    /// Maps `len` bytes and touches them all, so that no send ever takes a page fault.
    pub(super) fn new(len: usize) -> io::Result<Self> {
        let alignment = if len >= HUGE_PAGE { HUGE_PAGE } else { 1 };
        let mut map = MmapMut::map_anon(len + alignment - 1)?;
        let start = map.as_ptr().addr().next_multiple_of(alignment) - map.as_ptr().addr();
        // Only a hint: a kernel without transparent huge pages refuses it.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::HugePage, start, len);
        for page in map[start..start + len].chunks_mut(SMALL_PAGE) {
            let touched = if POISONS { page.len() } else { 1 };
            page[..touched].fill(POISON[0]);
        }
        Ok(Self {
            map: map.into(),
            start,
            len,
            #[cfg(loom)]
            shadow: (0..len).map(|_| crate::base::sync::UnsafeCell::new(())).collect(),
        })
    }

    /// # Safety
    /// Nothing may write to `range` while the slice lives.
    #[inline(always)]
    pub(super) unsafe fn bytes(&self, range: Range<usize>) -> &[u8] {
        #[cfg(loom)]
        self.shadow[range.clone()].iter().for_each(|cell| cell.with(|_| ()));
        // SAFETY: `pointer` asserts that the range is inside the mapping, which is initialized and
        // lives as long as `self`. The caller guarantees that nothing writes to the range.
        unsafe { std::slice::from_raw_parts(self.pointer(&range), range.end - range.start) }
    }

    /// # Safety
    /// Nothing else may read or write `range` while the slice lives.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the slab's protocol hands out disjoint ranges")]
    pub(super) unsafe fn bytes_mut(&self, range: Range<usize>) -> &mut [u8] {
        #[cfg(loom)]
        self.shadow[range.clone()].iter().for_each(|cell| cell.with_mut(|_| ()));
        // SAFETY: `pointer` asserts that the range is inside the mapping, which is initialized and
        // lives as long as `self`. The caller guarantees that nothing else uses the range.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(&range), range.end - range.start) }
    }

    /// Marks `range` as free, in a debug build.
    ///
    /// # Safety
    /// Nothing else may read or write `range` during the call.
    pub(super) unsafe fn poison(&self, range: Range<usize>) {
        if POISONS {
            // SAFETY: the caller guarantees that nothing else uses the range during this call.
            unsafe { self.bytes_mut(range) }.fill(POISON[0]);
        }
    }

    /// In a debug build, panics unless `range` is as [`poison`](Self::poison) left it.
    ///
    /// # Safety
    /// Nothing may write to `range` during the call.
    pub(super) unsafe fn check_poison(&self, range: Range<usize>) {
        if POISONS {
            // SAFETY: the caller guarantees that nothing writes to the range during this call.
            let mut pages = unsafe { self.bytes(range) }.chunks(SMALL_PAGE);
            assert!(pages.all(|page| POISON.starts_with(page)), "a free page was written to");
        }
    }

    /// Asks for the cache line at `offset` to be fetched for writing. It may be past the end.
    #[inline(always)]
    pub(super) fn prefetch(&self, offset: usize) {
        prefetch(self.map.as_ptr().wrapping_add(self.start).wrapping_add(offset));
    }

    #[inline(always)]
    fn pointer(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.len);
        self.map.as_mut_ptr().wrapping_add(self.start + range.start)
    }
}

/// Asks for the cache line at `address` to be fetched for writing. Any address will do.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    let _line = address.addr();
    // SAFETY: a prefetch changes no memory and cannot fault. Processors that lack this one
    // treat it as no operation.
    #[cfg(all(target_arch = "x86_64", not(loom)))]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, preserves_flags, readonly));
    }
}

// SAFETY: only the shadow cells are not `Sync`, and they hold no data that a race could corrupt.
#[cfg(loom)]
unsafe impl Sync for Memory {}
