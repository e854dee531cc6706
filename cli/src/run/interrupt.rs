//! Ctrl-C and SIGTERM. The first asks a run to end in good order, and the second ends the process.

use std::io;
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

/// The signal that has arrived, or 0.
#[derive(Clone, Default)]
pub(crate) struct Interrupt(Arc<AtomicUsize>);

impl Interrupt {
    pub(super) fn watch(client: Client) -> io::Result<Self> {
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
            close_when_stalled(&client);
        })?;
        Ok(interrupt)
    }

    #[inline]
    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// What a shell reports for a process that the signal has killed.
    pub(super) fn exit_status(&self) -> Option<u8> {
        self.is_raised().then(|| 128 + self.0.load(Relaxed) as u8)
    }
}

/// A close wakes whichever call the run is waiting in, and gives every record its outcome.
fn close_when_stalled(client: &Client) {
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
