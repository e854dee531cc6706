//! The sender's journal: a list of entries in the buffer file, whose meaning is the sender's affair.
//!
//! It lies in one of two halves. One word says which, how long it is and what its checksum is, so a
//! change is written where that word does not reach, and takes effect with one store.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::Arc;

use crc_fast::Digest;

use super::format::{self, JOURNAL_WORD_AT};
use super::mapped::{MappedFile, RunId};

/// The right to write the journal. A file has one, and stays open at least until it is dropped.
pub(crate) struct Journal {
    file: Arc<MappedFile>,
    end: End,
}

#[derive(Clone, Copy)]
struct End {
    half: usize,
    len: usize,
    digest: Digest,
}

/// The entries do not fit, and the journal is as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct JournalFull;

impl Journal {
    /// `written` is what the file has in that half. Call this once for a file.
    pub(super) fn new(file: Arc<MappedFile>, half: usize, written: &[u8]) -> Self {
        let mut digest = format::new_digest();
        digest.update(written);
        file.hold();
        Self { file, end: End { half, len: written.len(), digest } }
    }

    /// The bytes that its entries take, which is 4 more for each than its length.
    pub(crate) fn len(&self) -> usize {
        self.end.len
    }

    /// How many times the file has been opened, this time included.
    pub(crate) fn session(&self) -> u64 {
        self.file.status.session
    }

    pub(crate) fn capacity(&self) -> usize {
        self.file.geometry().journal_len
    }

    /// Whether the run is still in the file.
    pub(crate) fn holds(&self, run: RunId) -> bool {
        self.file.has_run(run)
    }

    /// Adds an entry, which survives the process once this returns.
    pub(crate) fn append(&mut self, entry: &[u8]) -> Result<(), JournalFull> {
        self.extend(self.end, [entry])
    }

    /// Puts these entries in the place of all that it has, at one stroke.
    pub(crate) fn replace(
        &mut self,
        entries: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<(), JournalFull> {
        self.extend(End { half: 1 - self.end.half, len: 0, digest: format::new_digest() }, entries)
    }

    fn extend(
        &mut self,
        mut end: End,
        entries: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<(), JournalFull> {
        let half = self.file.geometry().journal_half(end.half);
        for entry in entries {
            let (entry, start) = (entry.as_ref(), half.start + end.len);
            if 4 + entry.len() > half.end - start {
                return Err(JournalFull);
            }
            // SAFETY: only the file's one journal uses the halves, and it is borrowed mutably.
            let framed = unsafe { self.file.tables.bytes_mut(start..start + 4 + entry.len()) };
            framed[..4].copy_from_slice(&(entry.len() as u32).to_le_bytes());
            framed[4..].copy_from_slice(entry);
            end.digest.update(framed);
            end.len += framed.len();
        }
        let word = format::journal_word(end.half, end.len, end.digest.finalize() as u32);
        self.file.store(self.file.head_word(JOURNAL_WORD_AT), word);
        self.end = end;
        Ok(())
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.file.release();
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").field("len", &self.end.len).finish_non_exhaustive()
    }
}
