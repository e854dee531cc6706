//! Ctrl-C and SIGTERM. The first asks a run to end in good order, and the second ends the process.

use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::iterator::Signals;

use super::client::Client;
use crate::console;

const SIGNALS: [i32; 2] = [SIGINT, SIGTERM];
/// `timeout` and some shells deliver one signal twice, to the process and to its group.
const ECHO_MAX: Duration = Duration::from_millis(100);
/// After a signal, a cluster that takes no record for this long is given up.
const STALL_MAX: Duration = Duration::from_secs(5);
/// The exit status if nothing failed that the caller could send again, and yet not all is written.
const LEFT_IN_BUFFER: u8 = 3;

/// The signal that has arrived, or 0.
#[derive(Clone, Default)]
pub(crate) struct Interrupt(Arc<AtomicUsize>);

impl Interrupt {
    /// `end` runs on a thread of its own after the first signal.
    pub(crate) fn watch(end: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let (interrupt, is_second) = (Self::default(), Arc::new(AtomicBool::new(false)));
        let mut signals = Signals::new(SIGNALS)?;
        for signal in SIGNALS {
            flag::register_conditional_default(signal, is_second.clone())?;
            // Set in the handler, so that it is seen before the end of input that the same Ctrl-C
            // causes by ending the pipe's writer.
            flag::register_usize(signal, interrupt.0.clone(), signal as usize)?;
        }
        thread::Builder::new().name("signals".to_owned()).spawn(move || {
            signals.forever().next();
            thread::sleep(ECHO_MAX);
            is_second.store(true, Relaxed);
            console::note("finishing; a second Ctrl-C ends at once");
            end();
        })?;
        Ok(interrupt)
    }

    #[inline]
    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// After a signal, it is what a shell reports for a process that the signal has killed.
    pub(crate) fn exit_code(&self, has_failed: bool, has_left_records: bool) -> ExitCode {
        ExitCode::from(match self.0.load(Relaxed) {
            signal @ 1.. => 128 + signal as u8,
            _ if has_failed => 1,
            _ if has_left_records => LEFT_IN_BUFFER,
            _ => 0,
        })
    }
}

/// A close wakes whichever call the run is waiting in, and gives every record its outcome.
pub(super) fn close_when_stalled(client: &Client) {
    let (mut written, mut since) = (0, Instant::now());
    while since.elapsed() < STALL_MAX {
        let now_written = client.metrics().traffic.records_written;
        if now_written != written {
            (written, since) = (now_written, Instant::now());
        }
        thread::sleep(STALL_MAX / 50);
    }
    // The run's own close reports the failures.
    let _ = client.close(Duration::ZERO);
}
