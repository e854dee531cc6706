//! How a piece of kcat's input becomes a record.

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use kuring::{FailedRecord, Header, Record};
use memchr::memmem::Finder;

use super::flags::Flags;
use crate::feed::Format;

pub(super) struct KcatFormat {
    key_delimiter: Option<Finder<'static>>,
    fixed_key: Option<&'static [u8]>,
    nulls_empty: bool,
    headers: Vec<Header<'static>>,
    partition: Option<i32>,
}

impl KcatFormat {
    pub(super) fn new(flags: &'static Flags) -> Self {
        let key_delimiter = flags.key_delimiter.as_ref().map(|delimiter| &delimiter.0);
        let key_delimiter = key_delimiter.filter(|bytes| flags.is_split() && !bytes.is_empty());
        let headers = flags.headers.iter().map(|(name, value)| {
            value.as_ref().map_or(Header::null(name), |value| Header::new(name, value))
        });
        Self {
            key_delimiter: key_delimiter.map(Finder::new),
            fixed_key: flags.key.as_deref().map(OsStrExt::as_bytes),
            nulls_empty: flags.nulls_empty,
            headers: headers.collect(),
            partition: (flags.partition >= 0).then_some(flags.partition),
        }
    }

    #[inline]
    fn key_and_value<'a>(&self, line: &'a [u8]) -> (Option<&'a [u8]>, Option<&'a [u8]>) {
        let field = |bytes: &'a [u8]| (!(self.nulls_empty && bytes.is_empty())).then_some(bytes);
        if let Some(delimiter) = &self.key_delimiter
            && let Some(at) = delimiter.find(line)
        {
            return (
                field(&line[..at]).or(self.fixed_key),
                field(&line[at + delimiter.needle().len()..]),
            );
        }
        (self.fixed_key, Some(line))
    }
}

impl Format for KcatFormat {
    const SKIPS_EMPTY_LINES: bool = true;

    #[inline]
    fn record<'a>(&'a self, line: &'a [u8]) -> Result<Record<'a>> {
        let (key, value) = self.key_and_value(line);
        let mut record = value.map_or_else(Record::tombstone, Record::new).headers(&self.headers);
        if let Some(key) = key {
            record = record.key(key);
        }
        if let Some(partition) = self.partition {
            record = record.partition(partition);
        }
        Ok(record)
    }

    fn line_of(&self, record: &FailedRecord<'_>) -> Vec<u8> {
        let (key, value) = (record.key(), record.value());
        let delimiter = self.key_delimiter.as_ref().map_or(&[][..], Finder::needle);
        let parts = [key.unwrap_or_default(), delimiter, value.unwrap_or_default()];
        // The key may have come from -k, and the line may have had no delimiter.
        let mut shorter = [&parts[2..], &parts[1..]].into_iter().map(<[_]>::concat);
        let is_same = |line: &Vec<u8>| !line.is_empty() && self.key_and_value(line) == (key, value);
        shorter.find(is_same).unwrap_or_else(|| parts.concat())
    }
}
