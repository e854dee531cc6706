//! Thin layers over the operating system: clocks, threads, CPU affinity, forks and the buffer file.
//!
//! Every other module may use these, and they use no other module of this crate.

mod affinity;
#[cfg(target_os = "linux")]
pub(crate) mod after_fork;
pub(crate) mod blocking_tasks;
pub(crate) mod buffer_file;
pub(crate) mod clock;
pub(crate) mod doorbell;
pub(crate) mod fork;
pub(crate) mod mutex;
mod placement;
mod signals;
pub(crate) mod threads;

use std::sync::Arc;

/// Wakes the sender thread from any other thread. It ends the driver's poll if one is waiting, and
/// otherwise the next poll.
///
/// It lives as long as any handle of a closed producer does, so it must not keep the driver's file
/// descriptor open.
pub(crate) type SenderWaker = Arc<dyn Fn() + Send + Sync>;
