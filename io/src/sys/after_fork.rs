//! Takes the page faults that follow a fork inside the call of `fork`, so that no send has to.
//!
//! A fork makes the parent's heap copy-on-write, and the first write to each page then faults. The slab
//! is left out of a fork. Its bookkeeping cannot be, because a child reads it to refuse its calls and
//! writes it to drop its handles. So the parent copies those pages as soon as the child exists.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::{Arc, Mutex, Once, Weak};

use kuring_core::accumulator::{Accumulator, Footprint};

use super::clock;
use super::fork::PerProcess;
use super::mutex::lock;

static PRODUCERS: PerProcess<Mutex<Vec<Weak<Accumulator>>>> = PerProcess::new();

/// Keeps this producer's sends free of page faults through every later fork.
pub(crate) fn watch(accumulator: &Arc<Accumulator>) {
    static REGISTRATION: Once = Once::new();
    // SAFETY: the handler runs only in the parent, where every thread is still there to release its
    // locks. An allocator registers its own handlers earlier, so it has been unlocked by then.
    // Registering fails only for want of memory, which costs only the faults.
    REGISTRATION.call_once(|| _ = unsafe { libc::pthread_atfork(None, Some(in_parent), None) });
    let mut all = lock(PRODUCERS.get());
    all.retain(|accumulator| accumulator.strong_count() > 0);
    all.push(Arc::downgrade(accumulator));
}

extern "C" fn in_parent() {
    // SAFETY: the C library gives the address of this thread's `errno`, which is always valid.
    let errno = unsafe { libc::__errno_location().read() };
    fault_in();
    // SAFETY: as above. If the fork failed, its caller is about to read why.
    unsafe { libc::__errno_location().write(errno) };
}

fn fault_in() {
    let producers: Vec<_> = lock(PRODUCERS.get()).iter().filter_map(Weak::upgrade).collect();
    let mut footprint = Footprint::default();
    clock::trace(&mut footprint);
    for producer in producers.iter().filter(|producer| !producer.is_closing()) {
        producer.trace_sends(&mut footprint);
    }
    // SAFETY: the call takes no pointer, and Linux always knows its page size.
    let page_len = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    for pages in footprint.into_pages(page_len) {
        let start = ptr::without_provenance_mut(pages.start);
        // SAFETY: this advice makes pages writable as a write would, and reads and changes none of
        // their bytes. So other threads may use or free them meanwhile. Linux before 5.14 refuses it.
        unsafe { libc::madvise(start, pages.len(), libc::MADV_POPULATE_WRITE) };
    }
}
