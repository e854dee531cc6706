//! A global allocator that counts what each thread asks of it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static BYTES_IN_USE: AtomicUsize = AtomicUsize::new(0);

// These are constant and have no destructor, so using them never allocates.
thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    static FREES: Cell<u64> = const { Cell::new(0) };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct HeapUse {
    pub(crate) allocations: u64,
    pub(crate) frees: u64,
}

/// What this thread allocates and frees in `work`. A reallocation is one of each.
pub(crate) fn heap_use_of(work: impl FnOnce()) -> HeapUse {
    let (allocations, frees) = (ALLOCATIONS.get(), FREES.get());
    work();
    HeapUse { allocations: ALLOCATIONS.get() - allocations, frees: FREES.get() - frees }
}

pub(crate) fn allocations_so_far() -> u64 {
    ALLOCATIONS.get()
}

/// By the whole process.
pub(crate) fn bytes_in_use() -> usize {
    BYTES_IN_USE.load(Relaxed)
}

struct Counting;

// SAFETY: every call is passed on unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BYTES_IN_USE.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        FREES.set(FREES.get() + 1);
        BYTES_IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's duties are the same, and the memory came from `System`.
        unsafe { System.dealloc(pointer, layout) }
    }
}
