//! The files that lines come from, and places in them.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

#[derive(Clone)]
pub(super) enum Input {
    Standard,
    File(PathBuf),
}

impl Input {
    /// Fails if the file cannot be read. It is not kept open, since there may be thousands.
    pub(super) fn checked(path: PathBuf) -> Result<Self> {
        if path.as_os_str() == "-" {
            return Ok(Self::Standard);
        }
        let input = Self::File(path.clone());
        let metadata = fs::metadata(path).with_context(|| input.unreadable())?;
        ensure!(!metadata.is_dir(), "{input} is a directory; name the files in it");
        // To open and close a named pipe would end its writer.
        if metadata.is_file() {
            input.open()?;
        }
        Ok(input)
    }

    pub(super) fn open(&self) -> Result<Box<dyn Read>> {
        Ok(match self {
            Self::Standard => Box::new(io::stdin().lock()),
            Self::File(path) => Box::new(File::open(path).with_context(|| self.unreadable())?),
        })
    }

    pub(super) fn unreadable(&self) -> String {
        format!("cannot read {self}")
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Standard => f.write_str("standard input"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

/// A line of one of the inputs. It travels as its record's token.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) input: usize,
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

    pub(super) fn describe(self, inputs: &[Input]) -> String {
        format!("{}, line {}", inputs[self.input], self.line)
    }
}
