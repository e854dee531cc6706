//! The entries of `--payload-file`.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::console;
use crate::separator::Pattern;

const FILE_LEN_MAX: u64 = 1 << 30;

/// There is at least one.
pub(super) struct Entries {
    text: String,
    places: Vec<Range<u32>>,
}

impl Entries {
    pub(super) fn read(path: &Path, delimiter: &str) -> Result<Self> {
        let text =
            read_text(path).with_context(|| format!("cannot use --payload-file {path:?}"))?;
        let places = split(&text, delimiter)
            .with_context(|| format!("cannot use --payload-delimiter {delimiter:?}"))?;
        ensure!(!places.is_empty(), "--payload-file {path:?} has no entries");
        let empty = places.iter().filter(|place| place.is_empty()).count();
        if empty > 0 {
            console::note(format_args!(
                "{empty} entries of {path:?} are blank, and make empty values"
            ));
        }
        Ok(Self { text, places })
    }

    pub(super) fn count(&self) -> usize {
        self.places.len()
    }

    pub(super) fn average_len(&self) -> usize {
        self.text.len() / self.count()
    }

    #[inline]
    pub(super) fn nth(&self, index: usize) -> &[u8] {
        let Range { start, end } = self.places[index];
        &self.text.as_bytes()[start as usize..end as usize]
    }
}

fn read_text(path: &Path) -> Result<String> {
    let too_long = "it is over 1 GiB, and would have to be held in memory; give a sample of it";
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() <= FILE_LEN_MAX, too_long);
    // A pipe has no length to tell.
    let text = io::read_to_string(file.take(FILE_LEN_MAX + 1))?;
    ensure!(text.len() as u64 <= FILE_LEN_MAX, too_long);
    Ok(text)
}

/// As in the Java tool, a delimiter at either end of the text makes no entry.
fn split(text: &str, delimiter: &str) -> Result<Vec<Range<u32>>> {
    let is_newline = matches!(delimiter, "\n" | r"\n");
    let delimiter = Pattern::new(if is_newline { r"\r?\n" } else { delimiter })?;
    let first = text.len() - text.trim_start_matches('\u{feff}').len();
    let (mut places, mut start) = (Vec::new(), first);
    for found in delimiter.find_in(text.as_bytes()) {
        let found = found?;
        if found.start > first {
            places.push(start as u32..found.start as u32);
        }
        start = found.end.max(first);
    }
    if start < text.len() {
        places.push(start as u32..text.len() as u32);
    }
    Ok(places)
}
