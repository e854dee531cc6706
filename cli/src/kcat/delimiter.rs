//! The escapes of `-D` and `-K`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};

#[derive(Clone)]
pub(super) struct Delimiter(pub(super) Vec<u8>);

impl Delimiter {
    /// As in kcat, a backslash that starts no escape stands for itself.
    pub(super) fn parse(argument: OsString) -> Result<Self> {
        let (mut bytes, mut rest) = (Vec::new(), argument.as_bytes());
        loop {
            let (byte, len) = match rest {
                [] => return Ok(Self(bytes)),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b'r', ..] => (b'\r', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', b'x', after @ ..] => {
                    // kcat reads all the digits, and keeps the last two.
                    let len = after.iter().take_while(|c| c.is_ascii_hexdigit()).count();
                    let digits = str::from_utf8(&after[len.saturating_sub(2)..len])?;
                    let byte = u8::from_str_radix(digits, 16).ok();
                    (byte.context("\\x needs hex digits after it, as in \\x1e")?, 2 + len)
                }
                [byte, ..] => (*byte, 1),
            };
            bytes.push(byte);
            rest = &rest[len..];
        }
    }
}
