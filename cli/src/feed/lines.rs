//! Splitting a stream of bytes into lines, in bounded memory. The caller does the reading.

use std::ops::Range;

use memchr::memmem::Finder;

const READ_LEN: usize = 256 << 10;
const PIECES_MAX: usize = 256;

/// What ends a line, besides the end of its input.
#[derive(Clone)]
pub(crate) enum Ending {
    /// LF, CRLF or a lone CR, as for kafka-console-producer.
    Newline,
    /// These bytes, of which there is at least one.
    Delimiter(Box<Finder<'static>>),
    /// Nothing: the whole input is one line.
    Never,
}

impl Ending {
    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::Newline => b"\n",
            Self::Delimiter(delimiter) => delimiter.needle(),
            Self::Never => b"",
        }
    }

    #[inline]
    fn find(&self, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Newline => memchr::memchr2(b'\n', b'\r', bytes),
            Self::Delimiter(delimiter) => delimiter.find(bytes),
            Self::Never => None,
        }
    }
}

/// None of these holds the line's ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Piece<Bytes> {
    Line(Bytes),
    /// Part of a line that is too long to keep. More of it follows.
    Excess(Bytes),
    /// The last part of such a line, and the length of all of it.
    ExcessEnd(Bytes, u64),
}

pub(super) struct Lines {
    ending: Ending,
    len_max: usize,
    buffer: Vec<u8>,
    /// `start..end` is not given out yet, and no ending begins in `start..searched`.
    start: usize,
    searched: usize,
    end: usize,
    /// How much of the present line has been given out as excess.
    excess_len: u64,
    /// A line is given out at its CR, without waiting to see whether an LF follows.
    is_after_cr: bool,
    has_ended: bool,
}

impl Lines {
    pub(super) fn new(ending: Ending, len_max: usize) -> Self {
        Self {
            ending,
            len_max,
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            end: 0,
            excess_len: 0,
            is_after_cr: false,
            has_ended: false,
        }
    }

    /// Where to read to, once [`take`](Self::take) has returned nothing.
    pub(super) fn space(&mut self) -> &mut [u8] {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.searched, self.end) =
                (0, self.searched - self.start, self.end - self.start);
        }
        if self.buffer.len() < self.end + READ_LEN {
            self.buffer.resize(self.end + READ_LEN, 0);
        }
        &mut self.buffer[self.end..][..READ_LEN]
    }

    /// Takes the result of a read, where 0 is the end of the input.
    pub(super) fn fill(&mut self, len: usize) {
        self.end += len;
        self.has_ended = len == 0;
    }

    /// How much has been read of a line whose ending has not.
    pub(super) fn unfinished_len(&self) -> u64 {
        self.excess_len + (self.end - self.start) as u64
    }

    /// The next few hundred pieces, or as many as have been read.
    pub(super) fn take(&mut self) -> Vec<Piece<&[u8]>> {
        let mut found = Vec::with_capacity(PIECES_MAX);
        found.extend(std::iter::from_fn(|| self.next()).take(PIECES_MAX));
        let with_bytes = |piece| match piece {
            Piece::Line(range) => Piece::Line(&self.buffer[range]),
            Piece::Excess(range) => Piece::Excess(&self.buffer[range]),
            Piece::ExcessEnd(range, len) => Piece::ExcessEnd(&self.buffer[range], len),
        };
        found.into_iter().map(with_bytes).collect()
    }

    #[inline]
    fn next(&mut self) -> Option<Piece<Range<usize>>> {
        if self.is_after_cr && self.start < self.end {
            self.is_after_cr = false;
            self.start += usize::from(self.buffer[self.start] == b'\n');
            self.searched = self.start;
        }
        let Some(offset) = self.ending.find(&self.buffer[self.searched..self.end]) else {
            return self.without_ending();
        };
        let at = self.searched + offset;
        self.is_after_cr = matches!(self.ending, Ending::Newline) && self.buffer[at] == b'\r';
        Some(self.end_line(at, self.ending.bytes().len()))
    }

    fn without_ending(&mut self) -> Option<Piece<Range<usize>>> {
        if self.has_ended {
            return (self.unfinished_len() > 0).then(|| self.end_line(self.end, 0));
        }
        // The last few bytes may be the first of a delimiter.
        let undecided = self.ending.bytes().len().saturating_sub(1);
        self.searched = self.end.saturating_sub(undecided).max(self.start);
        let len = self.searched - self.start;
        if len == 0 || self.excess_len == 0 && len <= self.len_max {
            return None;
        }
        self.excess_len += len as u64;
        self.start = self.searched;
        Some(Piece::Excess(self.start - len..self.start))
    }

    #[inline]
    fn end_line(&mut self, at: usize, ending_len: usize) -> Piece<Range<usize>> {
        let bytes = self.start..at;
        self.start = at + ending_len;
        self.searched = self.start;
        if self.excess_len == 0 && bytes.len() <= self.len_max {
            return Piece::Line(bytes);
        }
        let len = std::mem::take(&mut self.excess_len) + bytes.len() as u64;
        Piece::ExcessEnd(bytes, len)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, Read};

    use super::*;

    const LEN_MAX: usize = 4;

    /// Each line, and whether it was kept. The input comes a few bytes at a time, as a pipe's may.
    fn split(ending: Ending, text: &str, random: &mut fastrand::Rng) -> Vec<(String, bool)> {
        let (mut lines, mut rest) = (Lines::new(ending, LEN_MAX), text.as_bytes());
        let (mut found, mut excess) = (Vec::new(), Vec::new());
        while !lines.has_ended {
            let len = rest.read(&mut lines.space()[..random.usize(1..12)]).unwrap();
            lines.fill(len);
            for piece in lines.take() {
                match piece {
                    Piece::Line(line) => found.push((line.to_vec(), true)),
                    Piece::Excess(part) => excess.extend(part),
                    Piece::ExcessEnd(part, len) => {
                        excess.extend(part);
                        assert_eq!(excess.len() as u64, len);
                        found.push((std::mem::take(&mut excess), false));
                    }
                }
            }
        }
        found
            .into_iter()
            .map(|(line, is_kept)| (String::from_utf8(line).unwrap(), is_kept))
            .collect()
    }

    #[test]
    fn lines_are_the_same_wherever_reads_end() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let len = random.usize(..40);
            let text: String =
                (0..len).filter_map(|_| random.choice(*b"aaabb\r\n")).map(char::from).collect();
            let with_lf = text.replace("\r\n", "\n").replace('\r', "\n");
            let mut cases = vec![
                (Ending::Newline, with_lf.lines().collect::<Vec<_>>()),
                (Ending::Never, text.split_terminator('\0').collect()),
            ];
            for delimiter in ["\n", "\r\n", "aa", "aba"] {
                let ending = Ending::Delimiter(Finder::new(delimiter).into());
                cases.push((ending, text.split_terminator(delimiter).collect()));
            }
            for (ending, expected) in cases {
                let expected: Vec<_> =
                    expected.iter().map(|line| (line.to_string(), line.len() <= LEN_MAX)).collect();
                assert_eq!(split(ending, &text, &mut random), expected, "{text:?}");
            }
        }
    }

    #[test]
    fn a_line_that_is_too_long_is_not_kept() {
        const LEN: u64 = 50 << 20;
        let mut lines = Lines::new(Ending::Newline, 1 << 20);
        let mut input = io::repeat(b'x').take(LEN);
        while input.limit() > 0 {
            let len = input.read(lines.space()).unwrap();
            lines.fill(len);
            while !lines.take().is_empty() {}
        }
        lines.fill(0);
        assert_eq!(lines.take(), [Piece::ExcessEnd(&b""[..], LEN)]);
        assert!(lines.buffer.capacity() <= 3 << 20);
    }
}
