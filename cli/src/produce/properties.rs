//! The reader properties, from `--reader-config` and `--reader-property`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kuring::Builder;

pub(super) struct ReaderProperties {
    pub(super) parse_key: bool,
    pub(super) key_separator: String,
    pub(super) parse_headers: bool,
    pub(super) headers_delimiter: String,
    pub(super) headers_separator: String,
    pub(super) headers_key_separator: String,
    pub(super) null_marker: Option<String>,
    pub(super) ignore_error: bool,
}

impl ReaderProperties {
    pub(super) fn gather(file: Option<&Path>, given: &[(String, String)]) -> Result<Self> {
        let mut properties = Self {
            parse_key: false,
            key_separator: "\t".to_owned(),
            parse_headers: false,
            headers_delimiter: "\t".to_owned(),
            headers_separator: ",".to_owned(),
            headers_key_separator: ":".to_owned(),
            null_marker: None,
            ignore_error: false,
        };
        if let Some(path) = file {
            Builder::read_properties(path, true, |key, value, is_padded| {
                properties.set(key, value, is_padded)
            })?;
        }
        given.iter().try_for_each(|(key, value)| properties.set(key, value, false))?;
        properties.check_distinct()?;
        Ok(properties)
    }

    fn set(&mut self, key: &str, value: &str, is_padded: bool) -> Result<()> {
        let switch = || {
            let parsed = value.trim().to_lowercase().parse().ok();
            parsed.with_context(|| format!("{key}={value:?}: expected true or false"))
        };
        // Java takes the space as part of the value, and nobody can see whether that was meant.
        let text = || {
            ensure!(
                !is_padded,
                "{key}={value:?} ends in a space; remove it, or write \\u0020 if it is meant"
            );
            Ok(value.to_owned())
        };
        let separator = || {
            ensure!(!value.is_empty(), "{key} is empty; give the text that it stands for");
            text()
        };
        match key.trim() {
            "parse.key" => self.parse_key = switch()?,
            "key.separator" => self.key_separator = separator()?,
            "parse.headers" => self.parse_headers = switch()?,
            "headers.delimiter" => self.headers_delimiter = separator()?,
            "headers.separator" => self.headers_separator = separator()?,
            "headers.key.separator" => self.headers_key_separator = separator()?,
            "null.marker" => self.null_marker = Some(text()?),
            "ignore.error" => self.ignore_error = switch()?,
            _ => bail!(
                "unknown reader property {key:?}; --help lists them, and producer settings go in \
                 --command-property"
            ),
        }
        Ok(())
    }

    /// The pairs that Java's reader refuses.
    fn check_distinct(&self) -> Result<()> {
        let key = ("key.separator", Some(&self.key_separator));
        let delimiter = ("headers.delimiter", Some(&self.headers_delimiter));
        let separator = ("headers.separator", Some(&self.headers_separator));
        let colon = ("headers.key.separator", Some(&self.headers_key_separator));
        let marker = ("null.marker", self.null_marker.as_ref());
        let pairs = [(delimiter, separator), (delimiter, colon), (separator, colon)];
        let marked = [key, delimiter, separator, colon].map(|other| (marker, other));
        for ((one, value), (other, other_value)) in pairs.into_iter().chain(marked) {
            ensure!(value != other_value, "{one} and {other} are the same text; change one");
        }
        Ok(())
    }
}
