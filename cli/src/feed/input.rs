//! The files that lines come from, and places in them.

use std::fmt;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;

/// The largest pipe that Linux gives any user. Its writer is woken less often than with 64 KiB.
pub(super) const PIPE_LEN: usize = 1 << 20;

pub(super) struct Input {
    /// `None` for standard input.
    path: Option<PathBuf>,
    metadata: Metadata,
}

impl Input {
    /// Fails if the file cannot be read. It is not kept open, since there may be thousands.
    pub(super) fn checked(path: &Path) -> Result<Self> {
        let path = (path.as_os_str() != "-").then(|| path.to_owned());
        let metadata = path.as_ref().map_or_else(|| standard_input()?.metadata(), fs::metadata);
        let input = Self { metadata: metadata.with_context(|| unreadable(&path))?, path };
        ensure!(!input.metadata.is_dir(), "{input} is a directory; name the files in it");
        // To open and close a named pipe would end its writer.
        if input.metadata.is_file() {
            input.open()?;
        }
        Ok(input)
    }

    pub(super) fn open(&self) -> Result<Source> {
        // Without the flag, opening a named pipe waits for its writer and does not hear Ctrl-C.
        let flags = OFlags::NONBLOCK.bits().cast_signed();
        let open = |path| File::options().read(true).custom_flags(flags).open(path);
        let file = self.path.as_ref().map_or_else(standard_input, open);
        let file = file.with_context(|| self.unreadable())?;
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&file, PIPE_LEN);
        Ok(Source { is_stream: self.len().is_none(), is_terminal: file.is_terminal(), file })
    }

    /// `None` for a pipe or a terminal.
    pub(super) fn len(&self) -> Option<u64> {
        self.metadata.is_file().then_some(self.metadata.len())
    }

    pub(super) fn is_typed(&self) -> bool {
        self.path.is_none() && io::stdin().is_terminal()
    }

    pub(super) fn is_same_file(&self, other: &Metadata) -> bool {
        (self.metadata.dev(), self.metadata.ino()) == (other.dev(), other.ino())
    }

    pub(super) fn unreadable(&self) -> String {
        unreadable(&self.path)
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        name(&self.path).fmt(f)
    }
}

fn name(path: &Option<PathBuf>) -> impl fmt::Display {
    path.as_deref().unwrap_or(Path::new("standard input")).display()
}

fn unreadable(path: &Option<PathBuf>) -> String {
    format!("cannot read {}", name(path))
}

/// `Stdin` has a buffer of its own, which `poll` would not see.
fn standard_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// An input that is open.
pub(super) struct Source {
    file: File,
    /// What is read from it cannot be read again, and it may never end.
    pub(super) is_stream: bool,
    pub(super) is_terminal: bool,
}

impl Source {
    /// `None` if nothing has come after `wait`, or a signal came first.
    pub(super) fn read(&mut self, space: &mut [u8], wait: Duration) -> io::Result<Option<usize>> {
        let mut read = || -> io::Result<_> {
            let wait = Timespec::try_from(wait).ok();
            let mut files = [PollFd::new(&self.file, PollFlags::IN)];
            let is_ready = !self.is_stream || poll(&mut files, wait.as_ref())? > 0;
            is_ready.then(|| self.file.read(space)).transpose()
        };
        read().or_else(|error| match error.kind() {
            ErrorKind::Interrupted | ErrorKind::WouldBlock => Ok(None),
            _ => Err(error),
        })
    }
}

/// A line of one of the inputs. It travels as its record's token.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) input: usize,
    /// From 1, or 0 for an input that is not split into lines.
    pub(super) line: u64,
}

impl Place {
    /// This leaves room for more inputs than a command line can name.
    const LINE_BITS: u32 = 44;
    const LINE_MASK: u64 = (1 << Self::LINE_BITS) - 1;

    pub(super) fn from_token(token: u64) -> Self {
        Self { input: (token >> Self::LINE_BITS) as usize, line: token & Self::LINE_MASK }
    }

    pub(super) fn token(self) -> u64 {
        (self.input as u64) << Self::LINE_BITS | self.line & Self::LINE_MASK
    }

    pub(super) fn advance(&mut self) {
        self.line += u64::from(self.line > 0);
    }

    pub(super) fn describe(self, inputs: &[Input]) -> String {
        match self.line {
            0 => inputs[self.input].to_string(),
            line => format!("{}, line {line}", inputs[self.input]),
        }
    }
}
