//! `--failed-file`: the lines that were not written, in the form that the input had.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempPath;

use super::input::Input;
use crate::console;

/// The reading thread and the sender thread both save lines.
pub(super) struct FailedFile {
    path: PathBuf,
    ending: Vec<u8>,
    state: Mutex<State>,
}

struct State {
    writer: BufWriter<File>,
    /// Where the lines go while `path` is being read as an input.
    successor: Option<TempPath>,
    /// A line that is too long for memory, until its end has come.
    excess: Option<File>,
    lines: u64,
    /// The first failure. Nothing is saved after it.
    health: io::Result<()>,
}

impl FailedFile {
    pub(super) fn create(path: &Path, inputs: &[Input], ending: &[u8]) -> Result<Self> {
        let (path, file, successor) = open(path, inputs)
            .with_context(|| format!("cannot use --failed-file {}", path.display()))?;
        let writer = BufWriter::new(file);
        let state = State { writer, successor, excess: None, lines: 0, health: Ok(()) };
        Ok(Self { path, ending: ending.to_vec(), state: Mutex::new(state) })
    }

    pub(super) fn save(&self, line: &[u8]) {
        // In one piece, so that a process that is killed leaves whole lines.
        let line = [line, &self.ending].concat();
        self.attempt(|state| state.writer.write_all(&line).map(|()| state.lines += 1));
    }

    pub(super) fn save_excess(&self, part: &[u8], is_last: bool) {
        self.attempt(|state| {
            let create = || tempfile::tempfile_in(folder_of(&self.path));
            let mut excess = state.excess.take().map_or_else(create, Ok)?;
            excess.write_all(part)?;
            if !is_last {
                state.excess = Some(excess);
                return Ok(());
            }
            excess.write_all(&self.ending)?;
            excess.rewind()?;
            io::copy(&mut excess, &mut state.writer).map(|_| state.lines += 1)
        });
    }

    /// Forgets a line whose end will not come.
    pub(super) fn drop_excess(&self) {
        self.state().excess = None;
    }

    /// Forgets every line.
    pub(super) fn clear(&self) {
        self.attempt(|state| {
            state.lines = 0;
            state.writer.rewind()?;
            state.writer.get_ref().set_len(0)
        });
    }

    /// Fails if any line so far could not be saved.
    pub(super) fn flush(&self) -> Result<()> {
        self.attempt(|state| state.writer.flush());
        if let Err(error) = &self.state().health {
            bail!("cannot save the failed lines in {}: {error}", self.path.display());
        }
        Ok(())
    }

    /// A file that was an input is replaced only if all of the input was read.
    pub(super) fn finish(&self, is_all_read: bool) -> Result<()> {
        self.attempt(|state| state.writer.flush().and_then(|()| state.writer.get_ref().sync_all()));
        self.flush()?;
        let mut state = self.state();
        let mut path = self.path.clone();
        match state.successor.take() {
            Some(successor) if is_all_read => successor.persist(&path)?,
            Some(successor) => {
                let old = path.display();
                console::note(format_args!("{old} is unchanged, since some input was not read"));
                if state.lines > 0 {
                    path = successor.keep()?;
                }
            }
            None => {}
        }
        if state.lines > 0 {
            let (lines, path) = (state.lines, path.display());
            console::note(format_args!("{lines} lines are saved in {path}, for another run"));
        }
        Ok(())
    }

    fn attempt(&self, change: impl FnOnce(&mut State) -> io::Result<()>) {
        let mut state = self.state();
        if state.health.is_ok() {
            state.health = change(&mut state);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn open(path: &Path, inputs: &[Input]) -> Result<(PathBuf, File, Option<TempPath>)> {
    if let Ok(existing) = fs::metadata(path) {
        ensure!(existing.is_file(), "it is not a regular file");
        if inputs.iter().any(|input| input.is_same_file(&existing)) {
            let path = path.canonicalize()?;
            let successor = tempfile::Builder::new()
                .prefix("kuring-failed-")
                .permissions(existing.permissions())
                .tempfile_in(folder_of(&path))?;
            let (file, successor) = successor.into_parts();
            return Ok((path, file, Some(successor)));
        }
        ensure!(
            existing.len() == 0,
            "it is not empty, and its lines would be lost; give it as the input to send them, or \
             name another file"
        );
    }
    Ok((path.to_owned(), File::create(path)?, None))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
