//! The part of a line that holds its headers, such as `h1:v1,h2:v2`.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use kuring::Header;

use super::format::{NullMarker, Separator};
use crate::separator::Pattern;

pub(super) struct HeaderFormat {
    /// Alone among the separators, Java takes this one as a regular expression.
    separator: Pattern,
    /// Text that it has matched, to write headers back with.
    separator_seen: OnceLock<Vec<u8>>,
    key_separator: Separator,
    null_marker: NullMarker,
}

impl HeaderFormat {
    pub(super) fn new(
        pattern: &str,
        key_separator: Separator,
        null_marker: NullMarker,
    ) -> Result<Self> {
        let separator = Pattern::new(pattern)
            .with_context(|| format!("cannot use headers.separator={pattern:?}"))?;
        Ok(Self { separator, separator_seen: OnceLock::new(), key_separator, null_marker })
    }

    pub(super) fn read<'a>(&self, text: &'a [u8]) -> Result<Vec<Header<'a>>> {
        let Some(text) = self.null_marker.read(text) else { return Ok(Vec::new()) };
        // As Java's `split` does, this drops the empty pairs at the end, and an empty match at the start.
        let (mut pairs, mut start) = (Vec::new(), 0);
        for found in self.separator.find_in(text) {
            let found = found?;
            if found.end > 0 {
                pairs.push(&text[start..found.start]);
                start = found.end;
                self.separator_seen.get_or_init(|| text[found].to_vec());
            }
        }
        pairs.push(&text[start..]);
        if pairs.len() > 1 {
            while pairs.pop_if(|pair| pair.is_empty()).is_some() {}
        }
        pairs.into_iter().map(|pair| self.read_one(pair)).collect()
    }

    fn read_one<'a>(&self, pair: &'a [u8]) -> Result<Header<'a>> {
        let text = |key| str::from_utf8(key).context("a header's key is not UTF-8, as it must be");
        let (Some(key), value) = self.key_separator.split(pair)? else {
            return Ok(Header::null(text(pair)?));
        };
        ensure!(
            self.null_marker.read(key).is_some(),
            "a header's key is the null.marker, and a key cannot be null"
        );
        let key = text(key)?;
        Ok(self.null_marker.read(value).map_or(Header::null(key), |value| Header::new(key, value)))
    }

    pub(super) fn write<'a>(&self, headers: impl Iterator<Item = Header<'a>>) -> Vec<u8> {
        let separator = self.separator_seen.get().map_or(&[][..], Vec::as_slice);
        let pairs: Vec<_> = headers.map(|header| self.write_one(header)).collect();
        let text = pairs.join(separator);
        // A separator alone is no headers, and one after the last header changes nothing.
        match self.null_marker.write(None) {
            marker if pairs.is_empty() => marker.unwrap_or(separator).to_vec(),
            Some(marker) if marker == text => [marker, separator].concat(),
            _ => text,
        }
    }

    fn write_one(&self, header: Header<'_>) -> Vec<u8> {
        let key = header.key().as_bytes();
        match (self.null_marker.read(key), self.null_marker.write(header.value())) {
            (Some(key), Some(value)) => [key, self.key_separator.bytes(), value].concat(),
            _ => key.to_vec(),
        }
    }
}
