//! Where each line goes: to the producer, or once the run has stopped, among those not written.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use kuring::{Error, ErrorKind};

use super::failed::FailedFile;
use super::input::{Input, Place};
use super::lines::Piece;
use super::{Format, Plan};
use crate::console;
use crate::run::Run;

const BYTE_ORDER_MARKS: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];

pub(super) struct Sink<'a, F> {
    pub(super) run: &'a mut Run,
    pub(super) plan: &'a Plan,
    pub(super) inputs: &'a [Input],
    pub(super) format: &'a F,
    pub(super) failed_file: Option<Arc<FailedFile>>,
    /// The lines of one read, until they go to standard output.
    pub(super) echo: Option<Vec<u8>>,
    /// Of the next line.
    pub(super) place: Place,
    pub(super) records_left: u64,
    pub(super) stopped_at: Option<Instant>,
}

impl<F: Format> Sink<'_, F> {
    /// Takes the pieces, or as many as `records_left` allows.
    pub(super) fn take_all(&mut self, mut pieces: &[Piece<&[u8]>]) {
        while let Some(&first) = pieces.first().filter(|_| self.records_left > 0) {
            let taken = self.send_burst(pieces);
            if taken == 0 {
                self.take(first);
            }
            pieces = &pieces[taken.max(1)..];
        }
    }

    /// Called before each wait for input, so that a quiet pipe holds nothing up.
    pub(super) fn catch_up(&mut self) {
        let echoing = self.echo.as_mut().map_or(Ok(()), write_out);
        let saving = self.failed_file.as_ref().map_or(Ok(()), |file| file.flush());
        if let Err(error) = echoing.and(saving) {
            self.stop(error);
        }
    }

    #[inline]
    pub(super) fn check_cluster(&self) -> Result<()> {
        if self.plan.outlasts_timeouts { Ok(()) } else { self.run.check_cluster() }
    }

    /// Sends no more lines. Only the first cause is told.
    #[cold]
    pub(super) fn stop(&mut self, cause: anyhow::Error) {
        if self.stopped_at.is_none() {
            // After a signal, a close is what ends the wait for a dead cluster.
            let cause = if self.run.interrupt().is_raised() && is_closed(&cause) {
                anyhow!("interrupted")
            } else {
                cause
            };
            let place = self.place.describe(self.inputs);
            self.run.stop(&cause.context(format!("stopped at {place}, and sent nothing further")));
            // Earlier lines that fail must be saved ahead of later ones.
            self.run.abort();
            self.run.settle();
            self.stopped_at = Some(Instant::now());
        }
    }

    /// Sends the first pieces together, for as long as they are lines that need nothing else done.
    /// Returns how many it has dealt with.
    fn send_burst(&mut self, pieces: &[Piece<&[u8]>]) -> usize {
        if self.stopped_at.is_some() || self.plan.is_sync || self.place.line <= 1 {
            return 0;
        }
        let lines = pieces.iter().map_while(|piece| match *piece {
            Piece::Line([]) if F::SKIPS_EMPTY_LINES => None,
            Piece::Line(line) => Some(line),
            _ => None,
        });
        let mut lines = lines.take(self.records_left.try_into().unwrap_or(usize::MAX));
        let (format, mut place) = (self.format, self.place);
        let records = lines.clone().map_while(|line| {
            let record = format.record(line).ok()?.token(place.token());
            place.advance();
            Some(record)
        });
        let (accepted, refusal) = self.run.send_all(records, !self.plan.outlasts_timeouts);
        for line in lines.by_ref().take(accepted) {
            self.follow_up(line);
            self.pass_record();
        }
        let Some((error, line)) = refusal.zip(lines.next()) else { return accepted };
        self.handle_refusal(line, error);
        self.pass_record();
        accepted + 1
    }

    fn take(&mut self, piece: Piece<&[u8]>) {
        match piece {
            Piece::Line([]) if F::SKIPS_EMPTY_LINES => return self.place.advance(),
            Piece::Line(line) if self.stopped_at.is_some() => self.set_aside(line),
            Piece::Line(line) => {
                if let Err(error) = self.send(line) {
                    self.stop(error);
                    self.set_aside(line);
                }
            }
            Piece::Excess(part) => return self.save_excess(part, false),
            Piece::ExcessEnd(part, len) => self.refuse_excess(part, len),
        }
        self.pass_record();
    }

    #[inline]
    fn pass_record(&mut self) {
        self.records_left -= 1;
        self.place.advance();
    }

    /// An error means that the lines after this one would fare no better.
    fn send(&mut self, line: &[u8]) -> Result<()> {
        self.check_cluster()?;
        ensure!(!(self.plan.is_sync && self.run.interrupt().is_raised()), "interrupted");
        if self.place.line == 1 {
            self.point_out_byte_order_mark(line);
        }
        match self.run.send(self.format.record(line)?, self.place.token()) {
            Ok(()) => self.follow_up(line),
            Err(error) => self.handle_refusal(line, error),
        }
        Ok(())
    }

    #[cold]
    fn handle_refusal(&mut self, line: &[u8], error: Error) {
        match error.kind() {
            ErrorKind::RecordTooLarge => self.refuse(error),
            _ => self.stop(error.into()),
        }
        self.set_aside(line);
    }

    #[inline]
    fn follow_up(&mut self, line: &[u8]) {
        // An abort takes back even the records that were acknowledged.
        if let Some(file) = self.failed_file.as_ref().filter(|_| self.run.is_transactional()) {
            file.save(line);
        }
        if let Some(echo) = &mut self.echo {
            echo.extend_from_slice(line);
            echo.extend_from_slice(self.plan.ending.bytes());
        }
        if self.plan.is_sync {
            self.run.settle();
        }
    }

    #[cold]
    fn point_out_byte_order_mark(&self, line: &[u8]) {
        if BYTE_ORDER_MARKS.iter().any(|mark| line.starts_with(mark)) {
            console::note(format_args!(
                "{} starts with a byte-order mark, which is sent like any other bytes; if it is \
                 text, save it as UTF-8 without one",
                self.inputs[self.place.input]
            ));
        }
    }

    #[cold]
    fn refuse_excess(&mut self, last_part: &[u8], len: u64) {
        if self.stopped_at.is_none() {
            let limit = self.run.request_size_max();
            let what = if self.place.line == 0 { "file" } else { "line" };
            self.refuse(format_args!(
                "the {what} has {len} bytes, and max.request.size allows {limit}; raise it or \
                 split the {what}"
            ));
        }
        self.run.count_unsent(1);
        self.save_excess(last_part, true);
    }

    #[cold]
    fn refuse(&mut self, why: impl Display) {
        if self.run.is_transactional() {
            self.stop(anyhow!("{why}"));
        } else {
            console::note(format_args!("{}: {why}", self.place.describe(self.inputs)));
        }
    }

    fn set_aside(&mut self, line: &[u8]) {
        self.run.count_unsent(1);
        if let Some(file) = &self.failed_file {
            file.save(line);
        }
    }

    fn save_excess(&self, part: &[u8], is_last: bool) {
        if let Some(file) = &self.failed_file {
            file.save_excess(part, is_last);
        }
    }
}

fn write_out(echo: &mut Vec<u8>) -> Result<()> {
    let written = io::stdout().write_all(echo).and_then(|()| io::stdout().flush());
    echo.clear();
    written.context("cannot write to standard output")
}

fn is_closed(error: &anyhow::Error) -> bool {
    error.downcast_ref::<kuring::Error>().is_some_and(|error| error.kind() == ErrorKind::Closed)
}
