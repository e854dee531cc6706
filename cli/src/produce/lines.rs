//! Splitting a stream of bytes into lines, in bounded memory.
//!
//! A line ends at LF, CRLF or a lone CR, as it does for kafka-console-producer. `BufRead`'s own
//! splitting knows neither that nor a limit on a line's length.

use std::io::{self, BufRead, BufReader, Read};

const READ_LEN: usize = 256 << 10;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Line<'a> {
    /// Without its ending.
    Whole(&'a [u8]),
    /// It was passed over, and not kept.
    TooLong { len: u64 },
}

pub(super) struct Lines<R> {
    reader: BufReader<R>,
    len_max: u64,
    /// The line so far, if it spans reads and is not too long.
    gathered: Vec<u8>,
    /// How much of the reader's buffer the last line was lent from.
    lent_len: usize,
    /// A line is given out at its CR, without waiting to see whether an LF follows.
    is_after_cr: bool,
    /// A terminal would wait for more if it were read again.
    has_ended: bool,
}

impl<R: Read> Lines<R> {
    pub(super) fn new(reader: R, len_max: u64) -> Self {
        Self {
            reader: BufReader::with_capacity(READ_LEN, reader),
            len_max,
            gathered: Vec::new(),
            lent_len: 0,
            is_after_cr: false,
            has_ended: false,
        }
    }

    /// Returns as soon as a line's ending has been read.
    #[inline]
    pub(super) fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        self.reader.consume(std::mem::take(&mut self.lent_len));
        self.gathered.clear();
        let mut len = 0;
        while !self.has_ended {
            let chunk = match self.reader.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                chunk => chunk?,
            };
            self.has_ended = chunk.is_empty();
            if std::mem::take(&mut self.is_after_cr) && chunk.first() == Some(&b'\n') {
                self.reader.consume(1);
                continue;
            }
            let ending = memchr::memchr2(b'\n', b'\r', chunk);
            let piece_len = ending.unwrap_or(chunk.len());
            let spans_reads = len > 0 || ending.is_none();
            len += piece_len as u64;
            if spans_reads && len <= self.len_max {
                self.gathered.extend_from_slice(&chunk[..piece_len]);
            }
            if ending.is_some() {
                self.is_after_cr = chunk[piece_len] == b'\r';
                self.lent_len = piece_len + 1;
                let in_place = &self.reader.buffer()[..piece_len];
                return Ok(Some(
                    self.line(len, if spans_reads { &self.gathered } else { in_place }),
                ));
            }
            self.reader.consume(piece_len);
        }
        Ok((len > 0).then(|| self.line(len, &self.gathered)))
    }

    fn line<'a>(&self, len: u64, bytes: &'a [u8]) -> Line<'a> {
        if len > self.len_max { Line::TooLong { len } } else { Line::Whole(bytes) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives out its bytes a few at a time, as a pipe may.
    struct Trickle<'a>(&'a [u8], fastrand::Rng);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            match self.1.usize(..12) {
                0 => Err(io::ErrorKind::Interrupted.into()),
                len => self.0.read(&mut buffer[..len]),
            }
        }
    }

    #[test]
    fn lines_are_the_same_wherever_reads_end() {
        const LEN_MAX: usize = 4;
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let len = random.usize(..40);
            let text: String =
                (0..len).filter_map(|_| random.choice(*b"abcde\r\n")).map(char::from).collect();
            let mut lines = Lines::new(Trickle(text.as_bytes(), random), LEN_MAX as u64);
            for expected in text.replace("\r\n", "\n").replace('\r', "\n").lines() {
                let expected = match expected.len() {
                    ..=LEN_MAX => Line::Whole(expected.as_bytes()),
                    len => Line::TooLong { len: len as u64 },
                };
                assert_eq!(lines.next().unwrap(), Some(expected), "{text:?}");
            }
            assert_eq!(lines.next().unwrap(), None, "{text:?}");
        }
    }

    #[test]
    fn a_line_that_is_too_long_is_not_kept() {
        const LEN: u64 = 50 << 20;
        let mut lines = Lines::new(io::repeat(b'x').take(LEN).chain(&b"\nnext"[..]), 1 << 20);
        assert_eq!(lines.next().unwrap(), Some(Line::TooLong { len: LEN }));
        assert!(lines.gathered.capacity() <= 2 << 20);
        assert_eq!(lines.next().unwrap(), Some(Line::Whole(b"next")));
    }
}
