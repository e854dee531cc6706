//! Standard output and standard error. Unlike `println!`, nothing here panics if one is closed.

use std::fmt::Display;
use std::io::{self, Write};

use tracing::Level;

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
    let _ = io::stderr().write_all(format!("kuring: {message}\n").as_bytes());
}

/// The library warns as soon as a broker cannot be reached, long before a record fails.
pub(crate) fn show_library_warnings() {
    tracing_subscriber::fmt()
        .with_max_level(Level::WARN)
        .with_writer(io::stderr)
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .init();
}
