//! The reader properties, from `--reader-config` and `--reader-property`.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use kuring::Builder;

use crate::console;

const KEYS: [&str; 8] = [
    "parse.key",
    "key.separator",
    "parse.headers",
    "headers.delimiter",
    "headers.separator",
    "headers.key.separator",
    "null.marker",
    "ignore.error",
];
/// A key that is this few edits from one of those is taken for a misspelling of it.
const EDITS_MAX: usize = 2;

pub(super) struct ReaderProperties {
    /// As in the Java tool, this beats `--topic`, but only if it is on the command line.
    pub(super) topic: Option<String>,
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
            topic: None,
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
        properties.topic = None;
        given.iter().try_for_each(|(key, value)| properties.set(key, value, false))?;
        properties.check_distinct()?;
        Ok(properties)
    }

    fn set(&mut self, key: &str, value: &str, is_padded: bool) -> Result<()> {
        let switch = || {
            let parsed = value.trim().to_lowercase().parse();
            parsed.unwrap_or_else(|_| {
                console::note(format_args!("{key}={value:?} is not true, so it counts as false"));
                false
            })
        };
        // Java takes the space as part of the value, and nobody can see whether that was meant.
        let padding = format!("{key}={value:?} ends in a space");
        let separator = || {
            if is_padded {
                console::note(format_args!("{padding}, which is part of it, as in Java"));
            }
            value.to_owned()
        };
        match key.trim() {
            "topic" => self.topic = Some(value.to_owned()),
            "parse.key" => self.parse_key = switch(),
            "key.separator" => self.key_separator = separator(),
            "parse.headers" => self.parse_headers = switch(),
            "headers.delimiter" => self.headers_delimiter = separator(),
            "headers.separator" => self.headers_separator = separator(),
            "headers.key.separator" => self.headers_key_separator = separator(),
            // A separator that is not found stops the run, but a marker that is not found is sent.
            "null.marker" => {
                ensure!(!is_padded, "{padding}; remove it, or write \\u0020 if it is meant");
                self.null_marker = Some(value.to_owned());
            }
            "ignore.error" => self.ignore_error = switch(),
            other => pass_over(other)?,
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

/// Scripts give the console consumer's properties, and producer settings, to a reader that ignores them.
fn pass_over(key: &str) -> Result<()> {
    let distance = |known: &&str| strsim::damerau_levenshtein(&key.to_lowercase(), known);
    if let Some(meant) =
        KEYS.into_iter().min_by_key(distance).filter(|it| distance(it) <= EDITS_MAX)
    {
        bail!("unknown reader property {key:?}; did you mean {meant}?");
    }
    console::note(format_args!(
        "{key:?} is not a reader property, and is ignored, as kafka-console-producer ignores it; \
         producer settings go in --command-property"
    ));
    Ok(())
}
