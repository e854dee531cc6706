//! How a line becomes a record: it is headers, then a key, then the value.

use anyhow::{Result, ensure};
use kuring::{FailedRecord, Record};
use memchr::memmem::Finder;

use super::headers::HeaderFormat;
use super::properties::ReaderProperties;
use crate::feed::Format;

pub(super) struct LineFormat {
    headers: Option<(Separator, HeaderFormat)>,
    key_separator: Option<Separator>,
    null_marker: NullMarker,
}

impl LineFormat {
    pub(super) fn new(properties: &ReaderProperties) -> Result<Self> {
        let separator = |property, text| Separator::new(property, text, properties.ignore_error);
        let null_marker = NullMarker(properties.null_marker.clone().map(String::into_bytes));
        let headers = if properties.parse_headers {
            let colon = separator("headers.key.separator", &properties.headers_key_separator);
            let each = HeaderFormat::new(&properties.headers_separator, colon, null_marker.clone());
            Some((separator("headers.delimiter", &properties.headers_delimiter), each?))
        } else {
            None
        };
        let key_separator =
            properties.parse_key.then(|| separator("key.separator", &properties.key_separator));
        Ok(Self { headers, key_separator, null_marker })
    }

    #[inline(always)]
    fn key_and_value<'a>(&self, text: &'a [u8]) -> Result<Record<'a>> {
        let (key, value) = match &self.key_separator {
            Some(separator) => separator.split(text)?,
            None => (None, text),
        };
        let record = self.null_marker.read(value).map_or_else(Record::tombstone, Record::new);
        Ok(match key.and_then(|key| self.null_marker.read(key)) {
            Some(key) => record.key(key),
            None => record,
        })
    }
}

impl Format for LineFormat {
    const SKIPS_EMPTY_LINES: bool = false;

    #[inline]
    fn record<'a>(&'a self, line: &'a [u8]) -> Result<Record<'a>> {
        let Some((delimiter, each)) = &self.headers else { return self.key_and_value(line) };
        let (headers, rest) = delimiter.split(line)?;
        let headers = headers.map_or(Ok(Vec::new()), |text| each.read(text))?;
        Ok(headers.iter().fold(self.key_and_value(rest)?, |record, header| match header.value() {
            Some(value) => record.header(header.key(), value),
            None => record.null_header(header.key()),
        }))
    }

    fn line_of(&self, record: &FailedRecord<'_>) -> Vec<u8> {
        let mut line = self.null_marker.write(record.value()).unwrap_or_default().to_vec();
        // With no marker, a key is null only because its line had no separator.
        if let (Some(separator), Some(key)) =
            (&self.key_separator, self.null_marker.write(record.key()))
        {
            line = [key, separator.bytes(), &line].concat();
        }
        if let Some((delimiter, each)) = &self.headers
            && (record.headers().next().is_some()
                || !matches!(delimiter.split(&line), Ok((None, _))))
        {
            line = [&each.write(record.headers()), delimiter.bytes(), &line].concat();
        }
        line
    }
}

pub(super) struct Separator {
    property: &'static str,
    finder: Finder<'static>,
    is_optional: bool,
}

impl Separator {
    fn new(property: &'static str, text: &str, is_optional: bool) -> Self {
        Self { property, finder: Finder::new(text).into_owned(), is_optional }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.finder.needle()
    }

    /// What is before the first separator, if there is one, and the rest.
    #[inline]
    pub(super) fn split<'a>(&self, text: &'a [u8]) -> Result<(Option<&'a [u8]>, &'a [u8])> {
        if let Some(at) = self.finder.find(text) {
            return Ok((Some(&text[..at]), &text[at + self.bytes().len()..]));
        }
        ensure!(
            self.is_optional,
            "the line has no {} {:?}; set --reader-property {}=TEXT, or ignore.error=true",
            self.property.replace('.', " "),
            String::from_utf8_lossy(self.bytes()),
            self.property
        );
        Ok((None, text))
    }
}

/// The text that stands for null, if any does.
#[derive(Clone)]
pub(super) struct NullMarker(Option<Vec<u8>>);

impl NullMarker {
    #[inline]
    pub(super) fn read<'a>(&self, field: &'a [u8]) -> Option<&'a [u8]> {
        (self.0.as_deref() != Some(field)).then_some(field)
    }

    /// `None` for a null that there is no marker for.
    pub(super) fn write<'a>(&'a self, field: Option<&'a [u8]>) -> Option<&'a [u8]> {
        field.or(self.0.as_deref())
    }
}
