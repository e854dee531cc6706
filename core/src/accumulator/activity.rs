//! What the sender thread is busy with, for a caller that it has not answered in time.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use crate::types::error::Cause;

/// The cause and the advice for a sender that is late because it compresses.
pub(crate) const SLOW_COMPRESSION: &str = "compression is holding it up; lower the compression \
                                           level or batch.size, or raise compression.threads";

/// Work on the sender thread that can take long.
#[derive(Clone, Copy, Debug)]
pub enum SlowWork {
    /// A listener, a callback or an interceptor.
    Reporting = 1,
    /// Compressing a batch, or waiting at the close for a thread that does.
    Compressing,
}

/// Only the sender writes it, and it hands over no other data.
#[derive(Debug, Default)]
pub struct Activity {
    work: AtomicU8,
    is_driven: AtomicBool,
}

impl Activity {
    /// Runs `run`, and shows it as `work` meanwhile.
    pub fn during<T>(&self, work: SlowWork, run: impl FnOnce() -> T) -> T {
        self.work.store(work as u8, Relaxed);
        let result = run();
        self.work.store(0, Relaxed);
        result
    }

    /// The sender has no thread, and works only when the host gives it a turn.
    pub fn note_driven(&self) {
        self.is_driven.store(true, Relaxed);
    }

    /// Why the sender has not answered.
    pub fn holdup(&self) -> Cause {
        let why = match self.work.load(Relaxed) {
            work if work == SlowWork::Reporting as u8 => {
                "a listener or callback is holding it up; hand slow work to another thread"
            }
            work if work == SlowWork::Compressing as u8 => SLOW_COMPRESSION,
            _ if self.is_driven.load(Relaxed) => {
                return Cause::new(
                    "the producer's driver is getting no turns; keep calling Driver::turn, or in C \
                     kuring_driver_turn, on the thread that built it",
                );
            }
            _ => {
                "it may be short of CPU, or held up by a log subscriber, a waker, or a thread that \
                 has stalled inside a send or holds a claim"
            }
        };
        Cause::new(format_args!("the sender thread is not responding: {why}"))
    }
}
