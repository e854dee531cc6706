//! What is said and saved when a line's record has its outcome.

use std::sync::Arc;

use kuring::{Error, Outcome};

use super::Format;
use super::failed::FailedFile;
use super::input::{Input, Place};
use crate::console;

/// An outage fails lines by the hundred thousand.
const FAILURES_NAMED_MAX: u64 = 10;

pub(super) struct Listener<F> {
    pub(super) inputs: Arc<[Input]>,
    pub(super) format: Arc<F>,
    pub(super) failed_file: Option<Arc<FailedFile>>,
    pub(super) names_written: bool,
    pub(super) failures: u64,
}

impl<F: Format> Listener<F> {
    #[inline]
    pub(super) fn hear(&mut self, place: Place, outcome: &Outcome<'_>) {
        match outcome.result() {
            Ok(written) if self.names_written => console::note(format_args!(
                "{}: written to partition {}{}",
                place.describe(&self.inputs),
                written.partition(),
                written.offset().map(|offset| format!(" at offset {offset}")).unwrap_or_default()
            )),
            Ok(_) => {}
            Err(error) => self.hear_failure(place, error, outcome),
        }
    }

    #[cold]
    fn hear_failure(&mut self, place: Place, error: &Error, outcome: &Outcome<'_>) {
        // Files that are one record each are all named, since no failed file can hold them.
        if self.failures < FAILURES_NAMED_MAX || place.line == 0 {
            console::note(format_args!("{}: {error}", place.describe(&self.inputs)));
        } else if self.failures == FAILURES_NAMED_MAX {
            console::note("more lines have failed; they are counted, but not named");
        }
        self.failures += 1;
        if let (Some(file), Some(record)) = (&self.failed_file, outcome.failed_record()) {
            file.save(&self.format.line_of(&record));
        }
    }
}
