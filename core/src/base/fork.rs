//! Telling a producer that a child process has inherited from one of its own.
//!
//! A fork copies a producer's memory but not its sender thread, and may copy a lock while it is
//! held. So in the child every call on the copy is refused before it waits or locks.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// How many forks lie between the first process and this one.
static DEPTH: AtomicU32 = AtomicU32::new(0);

/// To be called in the child of each fork, while it has one thread.
pub fn enter_child() {
    DEPTH.fetch_add(1, Relaxed);
}

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub struct Origin(u32);

impl Origin {
    /// This process.
    pub fn here() -> Self {
        Self(DEPTH.load(Relaxed))
    }

    /// Whether this process was forked from that one, directly or not.
    #[inline(always)]
    pub fn is_a_parent(self) -> bool {
        self.0 != DEPTH.load(Relaxed)
    }
}
