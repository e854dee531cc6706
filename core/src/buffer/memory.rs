//! The memory mapping behind the slab, which holds the bytes of every record.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::sync::Arc;

use memmap2::{MmapMut, MmapRaw};

use crate::base::sync::atomic::AtomicU64;
use crate::base::sync::atomic::Ordering::{Relaxed, Release};

pub(super) const CACHE_LINE: usize = 64;
/// The kernel gives huge pages only to ranges aligned to their size.
const HUGE_PAGE: usize = 2 << 20;
/// The smallest page of any processor. Where pages have 16 or 64 KiB, each is touched several times.
const SMALL_PAGE: usize = 4096;
/// Sanitizers see the slab as one valid mapping, so debug builds fill its free pages with this.
const POISON: [u8; SMALL_PAGE] = [0xdb; SMALL_PAGE];
const POISONS: bool = cfg!(all(debug_assertions, not(loom)));

#[derive(Debug)]
pub(super) struct Memory {
    /// The first of `len` bytes in `map`, at a multiple of 8.
    start: *mut u8,
    len: usize,
    map: Arc<MmapRaw>,
    /// The free pages of a file are left alone, since it may be larger than memory.
    poisons: bool,
    /// One cell for each byte, so that loom reports any two accesses that are not ordered.
    #[cfg(loom)]
    shadow: Vec<crate::base::sync::UnsafeCell<()>>,
    #[cfg(loom)]
    words: Vec<Word>,
}

impl Memory {
    /// Maps `len` bytes and touches them all, so that no send ever takes a page fault. On Linux a forked
    /// child sees zeros in their place.
    pub(super) fn new(len: usize) -> io::Result<Self> {
        let alignment = if len >= HUGE_PAGE { HUGE_PAGE } else { 1 };
        let mut map = MmapMut::map_anon(len + alignment - 1)?;
        let start = map.as_ptr().addr().next_multiple_of(alignment) - map.as_ptr().addr();
        // Only a hint: a kernel without transparent huge pages refuses it.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::HugePage, start, len);
        #[cfg(target_os = "linux")]
        keep_from_children(&mut map);
        for page in map[start..start + len].chunks_mut(SMALL_PAGE) {
            let touched = if POISONS { page.len() } else { 1 };
            page[..touched].fill(POISON[0]);
        }
        Ok(Self::of(Arc::new(map.into()), start..start + len, true))
    }

    /// Keeps it from being paged out, with the rest of its file if it is part of one.
    pub(super) fn lock(&self) -> io::Result<()> {
        let (start, len) = self.resident();
        // SAFETY: the range is inside the mapping, and locking changes none of its bytes.
        let code = unsafe { libc::mlock(start.cast(), len) };
        if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// The start and the length of what [`lock`](Self::lock) locks. The padding that aligns an
    /// anonymous slab is left out.
    pub(super) fn resident(&self) -> (*const u8, usize) {
        if self.poisons { (self.start, self.len) } else { (self.map.as_ptr(), self.map.len()) }
    }

    /// Some of a buffer file, as it is.
    pub(super) fn part_of(map: Arc<MmapRaw>, range: Range<usize>) -> Self {
        Self::of(map, range, false)
    }

    fn of(map: Arc<MmapRaw>, range: Range<usize>, poisons: bool) -> Self {
        let (start, len) = (map.as_mut_ptr().wrapping_add(range.start), range.len());
        assert!(range.end <= map.len() && start.addr().is_multiple_of(8));
        Self {
            start,
            len,
            map,
            poisons,
            #[cfg(loom)]
            shadow: (0..len).map(|_| crate::base::sync::UnsafeCell::new(())).collect(),
            #[cfg(loom)]
            words: (0..if poisons { 0 } else { len / 8 })
                .map(|index| Word::at(start.cast::<u64>().wrapping_add(index)))
                .collect(),
        }
    }

    /// The `N` words from offset `at`, which is a multiple of 8.
    ///
    /// # Safety
    /// While one of them may be stored to, nothing may use it as bytes, and the other way round.
    #[inline(always)]
    pub(super) unsafe fn words<const N: usize>(&self, at: usize) -> &[Word; N] {
        assert!(at.is_multiple_of(8));
        let _first = self.pointer(&(at..at + 8 * N));
        #[cfg(loom)]
        return self.words[at / 8..].first_chunk().expect("they are inside the mapping");
        // SAFETY: the words are aligned and inside the mapping, as was just asserted, and any bytes
        // are a valid word. The caller guarantees that all use of them that could race is atomic.
        #[cfg(not(loom))]
        unsafe {
            &*_first.cast()
        }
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
        if POISONS && self.poisons {
            // SAFETY: the caller guarantees that nothing else uses the range during this call.
            unsafe { self.bytes_mut(range) }.fill(POISON[0]);
        }
    }

    /// In a debug build, panics unless `range` is as [`poison`](Self::poison) left it.
    ///
    /// # Safety
    /// Nothing may write to `range` during the call.
    pub(super) unsafe fn check_poison(&self, range: Range<usize>) {
        if POISONS && self.poisons {
            // SAFETY: the caller guarantees that nothing writes to the range during this call.
            let mut pages = unsafe { self.bytes(range) }.chunks(SMALL_PAGE);
            assert!(pages.all(|page| POISON.starts_with(page)), "a free page was written to");
        }
    }

    /// Asks for the cache line at `offset` to be fetched for writing. It may be past the end.
    #[inline(always)]
    pub(super) fn prefetch(&self, offset: usize) {
        prefetch(self.address(offset));
    }

    /// Where `offset` is, for a prefetch. It may be past the end.
    #[inline(always)]
    pub(super) fn address(&self, offset: usize) -> *const u8 {
        self.start.wrapping_add(offset)
    }

    #[inline(always)]
    fn pointer(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.len);
        self.start.wrapping_add(range.start)
    }
}

/// A fork makes each private page copy-on-write, so that the parent's next write to it faults. It
/// skips the pages that the child is to get as zeros, and is quicker for that.
#[cfg(target_os = "linux")]
fn keep_from_children(map: &mut MmapMut) {
    // SAFETY: the range is a whole anonymous mapping, and this process sees no change in it. A child
    // keeps a valid mapping, in which zeros are ordinary bytes and delivery tags with no callback.
    // Linux before 4.14 refuses the advice, which costs only those faults.
    unsafe { libc::madvise(map.as_mut_ptr().cast(), map.len(), libc::MADV_WIPEONFORK) };
}

/// How many bytes this process may lock without privilege, if there is a limit.
pub(super) fn lock_limit() -> Option<impl std::fmt::Display> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the call writes only to `limit`, and leaves it alone if it fails.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &raw mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur)
}

/// A little-endian number in a buffer file, which changes at one stroke.
#[derive(Debug)]
#[cfg_attr(not(loom), repr(transparent))]
pub(crate) struct Word {
    value: AtomicU64,
    /// Loom's atomics cannot lie in a mapping, so each store is repeated there.
    #[cfg(loom)]
    in_file: *mut u64,
}

impl Word {
    #[inline(always)]
    pub(super) fn load(&self) -> u64 {
        u64::from_le(self.value.load(Relaxed))
    }

    /// No earlier write of this thread can come after it.
    #[inline(always)]
    pub(super) fn store(&self, value: u64) {
        self.value.store(value.to_le(), Release);
        #[cfg(loom)]
        self.repeat(value);
    }

    /// Adds one, and returns what it was before.
    pub(super) fn increment(&self) -> u64 {
        let next = |value| Some((u64::from_le(value) + 1).to_le());
        let (Ok(before) | Err(before)) = self.value.fetch_update(Relaxed, Relaxed, next);
        #[cfg(loom)]
        self.repeat(u64::from_le(before) + 1);
        u64::from_le(before)
    }
}

#[cfg(loom)]
impl Word {
    fn at(in_file: *mut u64) -> Self {
        // SAFETY: `Memory::of` gives an aligned word of its mapping, and loom runs one thread at a time.
        Self { value: AtomicU64::new(unsafe { in_file.read() }), in_file }
    }

    fn repeat(&self, value: u64) {
        // SAFETY: as in `at`. The word lives no longer than the mapping.
        unsafe { self.in_file.write(value.to_le()) };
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
    // SAFETY: a prefetch changes no memory and cannot fault.
    #[cfg(all(target_arch = "aarch64", not(loom)))]
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) _line, options(nostack, preserves_flags, readonly));
    }
}

/// Asks for all of `value` to be fetched, and leaves other cores their copies.
#[inline(always)]
pub(crate) fn prefetch_to_read<T: ?Sized>(value: &T) {
    prefetch_bytes_to_read(std::ptr::from_ref(value).addr(), size_of_val(value));
}

/// The same for `len` bytes from any address.
#[inline(always)]
pub(crate) fn prefetch_bytes_to_read(start: usize, len: usize) {
    for _line in (start - start % CACHE_LINE..start.wrapping_add(len)).step_by(CACHE_LINE) {
        // SAFETY: a prefetch changes no memory and cannot fault.
        #[cfg(all(target_arch = "x86_64", not(loom)))]
        unsafe {
            std::arch::asm!("prefetcht0 [{}]", in(reg) _line, options(nostack, preserves_flags, readonly));
        }
        // SAFETY: as above.
        #[cfg(all(target_arch = "aarch64", not(loom)))]
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _line, options(nostack, preserves_flags, readonly));
        }
    }
}

// SAFETY: `start` points into `map`, which any thread may use and drop. Each access through it is an
// unsafe call whose caller rules out races. Loom's shadow cells hold no data that a race could corrupt.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}
