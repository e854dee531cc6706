//! Standard output and standard error. Unlike `println!`, nothing here panics if one is closed.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use indicatif::ProgressBar;
use tracing::Level;

static IS_QUIET: AtomicBool = AtomicBool::new(false);
static BAR: OnceLock<ProgressBar> = OnceLock::new();

/// Prints a line of results on standard output.
pub(crate) fn print(line: impl Display) {
    if let Err(error) = writeln!(io::stdout(), "{line}")
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        note(format_args!("cannot write to standard output ({error}): {line}"));
    }
}

/// Tells the user something on standard error.
pub(crate) fn note(message: impl Display) {
    // One write keeps the line whole beside a warning from the sender thread.
    let _ = AboveBar.write_all(format!("kuring: {message}\n").as_bytes());
}

/// A [`note`] of an error and its sources. It stops at an error of kuring's, whose text already
/// includes its source's.
pub(crate) fn note_error(error: &anyhow::Error) {
    let last = error.chain().position(|link| link.is::<kuring::Error>());
    let links = error.chain().take(last.map_or(usize::MAX, |last| last + 1));
    note(links.map(ToString::to_string).collect::<Vec<_>>().join(": "));
}

/// A [`note`] that tells of no trouble, and so is left out of a quiet run.
pub(crate) fn remark(message: impl Display) {
    if !is_quiet() {
        note(message);
    }
}

pub(crate) fn be_quiet() {
    IS_QUIET.store(true, Relaxed);
}

pub(crate) fn is_quiet() -> bool {
    IS_QUIET.load(Relaxed)
}

/// From now on, the bar is cleared for each message and drawn again below it.
pub(crate) fn write_above(bar: ProgressBar) {
    let _ = BAR.set(bar);
}

/// The library warns as soon as a broker cannot be reached, long before a record fails.
pub(crate) fn show_library_warnings() {
    show_library_log(Level::WARN);
}

pub(crate) fn show_library_log(level: Level) {
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(|| AboveBar)
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .init();
}

/// Standard error.
struct AboveBar;

impl Write for AboveBar {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let write = || io::stderr().write_all(bytes).map(|()| bytes.len());
        BAR.get().map_or_else(write, |bar| bar.suspend(write))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
