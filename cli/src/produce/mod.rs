//! `kuring produce`: each line of the input becomes a record.

mod flags;
mod format;
mod input;
mod lines;

use std::fmt::Display;
use std::process::ExitCode;

use anyhow::{Context, Result};
use kuring::{ErrorKind, Outcome};

pub(crate) use self::flags::Flags;
use self::format::Format;
use self::input::{Input, Place};
use self::lines::{Line, Lines};
use crate::console;
use crate::run::Run;

/// The library's default for `max.request.size`.
const REQUEST_SIZE_DEFAULT: u64 = 1 << 20;
/// An outage fails lines by the hundred thousand.
const FAILURES_NAMED_MAX: u64 = 10;
const BYTE_ORDER_MARKS: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    let format = Format::from_reader_properties(&flags.reader_properties)?;
    let inputs = flags.files.iter().cloned().map(Input::checked).collect::<Result<Vec<_>>>()?;
    let target = flags.target();
    let run = Run::start(&target, &flags.topic, name_failures(inputs.clone()))?;
    let line_len_max =
        target.given("max.request.size").map_or(Ok(REQUEST_SIZE_DEFAULT), str::parse)?;

    let mut feed = Feed { run, inputs: &inputs, format, line_len_max, is_sync: flags.sync };
    let sending = (0..inputs.len()).try_for_each(|input| feed.send_input(input));
    Ok(feed.run.finish(sending))
}

struct Feed<'a> {
    run: Run,
    inputs: &'a [Input],
    format: Format,
    line_len_max: u64,
    is_sync: bool,
}

impl Feed<'_> {
    fn send_input(&mut self, index: usize) -> Result<()> {
        let input = &self.inputs[index];
        let mut lines = Lines::new(input.open()?, self.line_len_max);
        let mut place = Place { input: index, line: 0 };
        while let Some(line) = lines.next().with_context(|| input.unreadable())? {
            place.line += 1;
            if let Err(error) = self.send_line(place, line) {
                self.run.count_unsent(1);
                let place = place.describe(self.inputs);
                return Err(error.context(format!("stopped at {place}, and sent nothing further")));
            }
        }
        Ok(())
    }

    /// An error means that the lines after this one would fare no better.
    #[inline]
    fn send_line(&mut self, place: Place, line: Line<'_>) -> Result<()> {
        self.run.check_cluster()?;
        let bytes = match line {
            Line::Whole(bytes) => bytes,
            Line::TooLong { len } => {
                let limit = self.line_len_max;
                let why = format!(
                    "the line has {len} bytes, and max.request.size allows {limit}; raise it or \
                     split the line"
                );
                self.refuse(place, why);
                return Ok(());
            }
        };
        if place.line == 1 && BYTE_ORDER_MARKS.iter().any(|mark| bytes.starts_with(mark)) {
            console::note(format_args!(
                "{} starts with a byte-order mark, which is sent like any other bytes; if it is \
                 text, save it as UTF-8 without one",
                self.inputs[place.input]
            ));
        }
        match self.run.send(self.format.record(bytes)?, place.token()) {
            Ok(()) if self.is_sync => self.run.settle(),
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::RecordTooLarge => self.refuse(place, error),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn refuse(&mut self, place: Place, why: impl Display) {
        self.run.count_unsent(1);
        console::note(format_args!("{}: {why}", place.describe(self.inputs)));
    }
}

/// A listener that names the first lines that were sent and failed.
fn name_failures(inputs: Vec<Input>) -> impl FnMut(u64, &Outcome<'_>) + Send {
    let mut failures = 0;
    move |token, outcome| {
        let Err(error) = outcome.result() else { return };
        if failures < FAILURES_NAMED_MAX {
            console::note(format_args!("{}: {error}", Place::from_token(token).describe(&inputs)));
        } else if failures == FAILURES_NAMED_MAX {
            console::note("more lines have failed; they are counted, but not named");
        }
        failures += 1;
    }
}
