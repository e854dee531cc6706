//! Text in the form that C reads: ending in NUL, and with none inside.

use std::ffi::{CString, c_char};
use std::fmt::{self, Write};

const CUT: &[u8] = b"...";

pub(crate) fn c_string(text: &dyn fmt::Display) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

/// Writes `text` into `buffer` without allocating. If it does not fit, it is cut and ends in dots.
pub(crate) fn write_into(buffer: &mut [u8], text: &dyn fmt::Display) -> *const c_char {
    let room = buffer.len() - CUT.len() - 1;
    let mut cursor = Cursor { room: &mut buffer[..room], len: 0 };
    let ending = if write!(cursor, "{text}").is_ok() { &[] } else { CUT };
    let len = cursor.len;
    buffer[len..][..ending.len()].copy_from_slice(ending);
    buffer[len + ending.len()] = 0;
    buffer.as_ptr().cast()
}

struct Cursor<'a> {
    room: &'a mut [u8],
    len: usize,
}

impl Cursor<'_> {
    /// Takes as many whole characters as fit, and fails if that is not all.
    fn push(&mut self, text: &str) -> fmt::Result {
        let longest = text.len().min(self.room.len() - self.len);
        let len = (0..=longest).rfind(|len| text.is_char_boundary(*len)).unwrap_or(0);
        self.room[self.len..][..len].copy_from_slice(&text.as_bytes()[..len]);
        self.len += len;
        if len == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

impl Write for Cursor<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut parts = text.split('\0');
        self.push(parts.next().unwrap_or_default())?;
        parts.try_for_each(|part| self.push("\\0").and_then(|()| self.push(part)))
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn text_is_cut_between_characters_and_holds_no_nul() {
        for (text, expected) in [
            ("", c""),
            ("abcd", c"abcd"),
            ("abcde", c"abcd..."),
            ("abcé", c"abc..."),
            ("a\0b", c"a\\0b"),
        ] {
            let mut buffer = [b'x'; 8];
            write_into(&mut buffer, &text);
            assert_eq!(CStr::from_bytes_until_nul(&buffer), Ok(expected));
        }
    }
}
