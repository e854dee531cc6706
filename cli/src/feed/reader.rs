//! Reading the inputs, and deciding how far to read after a stop or a Ctrl-C.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use indicatif::ProgressBar;

use super::input::{PIPE_LEN, Place, Source};
use super::lines::Lines;
use super::sink::Sink;
use super::{Ending, Format};
use crate::console;

/// How often a run whose input is quiet looks for Ctrl-C and for failures.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// How long a run that has stopped reads on, only to count the lines that it did not write.
const COUNTING_MAX: Duration = Duration::from_secs(1);

pub(super) struct Reader<'a, F> {
    pub(super) sink: Sink<'a, F>,
    bar: &'a ProgressBar,
    read_since_interrupt: usize,
}

impl<'a, F: Format> Reader<'a, F> {
    pub(super) fn new(sink: Sink<'a, F>, bar: &'a ProgressBar) -> Self {
        Self { sink, bar, read_since_interrupt: 0 }
    }

    /// Returns whether every input was read to its end.
    pub(super) fn read_all(&mut self) -> bool {
        let mut is_all_read = true;
        for index in 0..self.sink.inputs.len() {
            is_all_read &= self.read_input(index).unwrap_or_else(|error| {
                self.sink.stop(error);
                false
            });
            // Later files are still saved after a pipe that was left unfinished.
            if self.sink.records_left == 0 || !is_all_read && self.sink.failed_file.is_none() {
                is_all_read = false;
                break;
            }
        }
        self.sink.catch_up();
        if !is_all_read && self.sink.records_left > 0 {
            console::note("the input was not read to its end; the rest is in none of the totals");
        }
        is_all_read
    }

    fn read_input(&mut self, index: usize) -> Result<bool> {
        let (input, ending) = (&self.sink.inputs[index], &self.sink.plan.ending);
        self.sink.place = Place { input: index, line: (!matches!(ending, Ending::Never)).into() };
        let mut source = input.open()?;
        let mut lines = Lines::new(ending.clone(), self.sink.run.request_size_max());
        loop {
            let read = self.read(&mut source, lines.space());
            let Ok(Some(len)) = read else {
                self.abandon(&source, &lines);
                return read.map(|_| false).with_context(|| input.unreadable());
            };
            lines.fill(len);
            self.bar.inc(len as u64);
            while let pieces @ [_, ..] = &lines.take()[..] {
                self.sink.take_all(pieces);
                if self.sink.records_left == 0 {
                    return Ok(false);
                }
            }
            if len == 0 {
                return Ok(true);
            }
        }
    }

    /// `None` if the source is to be read no further.
    fn read(&mut self, source: &mut Source, space: &mut [u8]) -> std::io::Result<Option<usize>> {
        loop {
            self.sink.catch_up();
            if self.is_interrupted() && source.is_stream {
                return self.read_what_is_there(source, space);
            }
            if self.is_interrupted() {
                self.sink.stop(anyhow!("interrupted"));
            }
            if !self.may_read_on(source) {
                return Ok(None);
            }
            match source.read(space, WATCH_INTERVAL)? {
                // The same Ctrl-C has ended the pipe's writer, perhaps within a line.
                Some(0) if source.is_stream && self.is_interrupted() => {}
                Some(len) => return Ok(Some(len)),
                None => {
                    if let Err(error) = self.sink.check_cluster() {
                        self.sink.stop(error);
                    }
                }
            }
        }
    }

    /// What a pipe holds at Ctrl-C would be lost with the pipe, so it is taken too.
    fn read_what_is_there(
        &mut self,
        source: &mut Source,
        space: &mut [u8],
    ) -> std::io::Result<Option<usize>> {
        if self.read_since_interrupt < PIPE_LEN
            && let Some(len @ 1..) = source.read(space, Duration::ZERO)?
        {
            self.read_since_interrupt += len;
            return Ok(Some(len));
        }
        self.sink.stop(anyhow!("interrupted"));
        Ok(None)
    }

    fn may_read_on(&self, source: &Source) -> bool {
        let Some(stopped_at) = self.sink.stopped_at else { return true };
        let is_saving = self.sink.failed_file.as_ref().is_some_and(|file| file.flush().is_ok());
        let is_counting = !self.is_interrupted() && stopped_at.elapsed() < COUNTING_MAX;
        !source.is_terminal && (is_saving || is_counting)
    }

    fn abandon(&self, source: &Source, lines: &Lines) {
        if let (true, len @ 1..) = (source.is_stream, lines.unfinished_len()) {
            let place = self.sink.place.describe(self.sink.inputs);
            console::note(format_args!("{place} is unfinished, so its {len} bytes are left out"));
        }
        if let Some(file) = &self.sink.failed_file {
            file.drop_excess();
        }
    }

    fn is_interrupted(&self) -> bool {
        self.sink.run.interrupt().is_raised()
    }
}
