//! The library's log, for a program that has no `tracing` subscriber of its own.

use std::ffi::{c_char, c_void};
use std::io::{self, Write};

use tracing::Level;

use crate::status::{Problem, guard, kuring_status};
use crate::text::c_string;

/// Hears one line, with no line end, which is good until it returns.
pub type kuring_logger = Option<unsafe extern "C" fn(context: *mut c_void, line: *const c_char)>;

#[derive(Clone, Copy)]
struct Logger {
    log: unsafe extern "C" fn(*mut c_void, *const c_char),
    context: *mut c_void,
}

// SAFETY: the caller of `kuring_set_logger` promises that any thread may use the two.
unsafe impl Send for Logger {}
// SAFETY: likewise.
unsafe impl Sync for Logger {}

/// Sends the errors, warnings and notices of every producer to `log`, which are otherwise dropped.
/// It can be called once. `log` and `context` are kept for good, and kuring's threads call it,
/// several at once; it should be quick.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_set_logger(
    log: kuring_logger,
    context: *mut c_void,
) -> kuring_status {
    guard(|| {
        let logger = Logger { log: log.ok_or(Problem::Misuse("the logger is NULL"))?, context };
        let lines = tracing_subscriber::fmt().with_max_level(Level::INFO).without_time();
        let installed = lines.with_target(false).with_writer(move || logger).try_init();
        installed.map_err(|_| Problem::Misuse("a logger is set already"))
    })
}

/// The subscriber writes each event whole.
impl Write for Logger {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = c_string(&String::from_utf8_lossy(event).trim());
        // SAFETY: the caller gave a function of this type, and the context that it expects.
        unsafe { (self.log)(self.context, line.as_ptr()) };
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
