//! Settings in Java's properties format.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};
use kuring_core::base::text::quoted;
use kuring_core::config::{Config, KEYS_MAX, invalid, is_secret};
use kuring_core::types::error::{Error, ErrorKind, Failure};

use super::Builder;

const PROPERTIES_BYTES_MAX: usize = 1 << 20;

/// Settings in Java's properties format.
impl Builder {
    /// Gives every setting in a file, as if by [`set`](Self::set): they replace earlier values,
    /// and later ones replace them. If the file has `bootstrap.servers`, start from
    /// [`Builder::new`].
    ///
    /// # Errors
    /// [`Config`](ErrorKind::Config) if the file cannot be read or is larger than 1 MiB; or, naming
    /// the line, if a setting is not UTF-8, is unknown or refused, or has a bad value. What depends
    /// on other settings is left to [`build`](Self::build): conflicts, references to config
    /// providers, and the values for TLS and SASL.
    pub fn properties_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let (source, bytes) = read_file(path.as_ref())?;
        self.load(&source, &bytes)
    }

    /// Like [`properties_file`](Self::properties_file), for the text of such a file.
    ///
    /// ```
    /// # use kuring::{Acks, Producer};
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// let text = format!("bootstrap.servers={}\nlinger.ms=20", cluster.bootstrap());
    /// let producer = Producer::builder("").properties(text)?.acks(Acks::All).build()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As for `properties_file`.
    pub fn properties(self, text: impl AsRef<str>) -> Result<Self, Error> {
        self.load("the properties text", text.as_ref().as_bytes())
    }

    /// For the `kuring` command, and no part of the API: hands each key and value of a file to
    /// `take`, and whether the value ends in a space that is not escaped. Its error gets the line.
    /// librdkafka's files have no escapes.
    #[doc(hidden)]
    pub fn read_properties<E: Display>(
        path: &Path,
        has_escapes: bool,
        take: impl FnMut(&str, &str, bool) -> Result<(), E>,
    ) -> Result<(), Error> {
        let (source, bytes) = read_file(path)?;
        for_each_entry(&source, &bytes, has_escapes, take)
    }

    fn load(mut self, source: &str, bytes: &[u8]) -> Result<Self, Error> {
        for_each_entry(source, bytes, true, |key, value, _| {
            Config::check_early(key, value).map(|()| self.settings.push((key.into(), value.into())))
        })?;
        Ok(self)
    }
}

/// The file's name for messages, and its bytes.
pub(super) fn read_file(path: &Path) -> Result<(String, Vec<u8>), Error> {
    let (source, mut bytes) = (quoted(&path.to_string_lossy()), Vec::new());
    File::open(path)
        .and_then(|file| file.take(PROPERTIES_BYTES_MAX as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            Failure::new(ErrorKind::Config, format!("{source} cannot be read: {error}"))
                .with_source(error)
        })?;
    check_size(&source, &bytes)?;
    Ok((source, bytes))
}

/// The value of one key in a file whose keys need not be settings.
pub(super) fn value_in(path: &Path, key: &str) -> Result<String, String> {
    let (source, bytes) = read_file(path).map_err(|error| error.to_string())?;
    let entries = read_entries(&bytes, true)
        .map_err(|(line, problem)| format!("{source}, line {line}: {problem}"))?;
    let entry = entries.into_iter().find(|entry| entry.key == key);
    entry.map(|entry| entry.value).ok_or_else(|| "the file has no such key".to_owned())
}

fn check_size(source: &str, bytes: &[u8]) -> Result<(), Error> {
    if bytes.len() > PROPERTIES_BYTES_MAX {
        return Err(invalid(format!(
            "{source} is larger than the 1 MiB that settings may take; is it the right file?"
        )));
    }
    Ok(())
}

fn for_each_entry<E: Display>(
    source: &str,
    bytes: &[u8],
    has_escapes: bool,
    mut take: impl FnMut(&str, &str, bool) -> Result<(), E>,
) -> Result<(), Error> {
    check_size(source, bytes)?;
    let at = |line, problem: &dyn Display| invalid(format!("{source}, line {line}: {problem}"));
    let entries = read_entries(bytes, has_escapes).map_err(|(line, problem)| at(line, &problem))?;
    if let Some(entry) = entries.get(KEYS_MAX) {
        return Err(at(entry.line, &format_args!("a file may have at most {KEYS_MAX} keys")));
    }
    // A line that is no setting may be the rest of a secret that lacks a backslash. Then that is the
    // mistake to name, and the line must not be shown.
    let cut_secret = |Entry { line, key, value, .. }: &Entry| {
        let error = Config::check(key, value).err()?;
        (is_secret(key)).then(|| at(*line, &error))
    };
    entries.iter().enumerate().try_for_each(|(index, Entry { line, key, value, is_padded })| {
        take(key, value, *is_padded).map_err(|error| {
            entries[..index].last().and_then(cut_secret).unwrap_or_else(|| at(*line, &error))
        })
    })
}

struct Entry {
    line: usize,
    key: String,
    value: String,
    is_padded: bool,
}

/// The last entry for each key, in the order of the text; or a line number and what is wrong there.
fn read_entries(bytes: &[u8], has_escapes: bool) -> Result<Vec<Entry>, (usize, &'static str)> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    // One kind of line end, so that our line numbers are the parser's. It needs the last one, or
    // it drops a last line that ends in a backslash.
    let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    let text = if has_escapes { text } else { text.replace('\\', "\\\\") };
    let lines: Vec<&str> = text.lines().collect();
    // A comment may hold any bytes, as it may in Java. NULs are the sign of UTF-16 with no mark.
    let has_nul = text.contains('\0');
    let is_garbled = |part: &str| {
        (is_malformed && part.contains('\u{FFFD}')) || (has_nul && part.contains('\0'))
    };

    let mut entries = Vec::new();
    for parsed in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        match parsed.map(|parsed| (parsed.line_number(), parsed.consume_content())) {
            Ok((line, LineContent::KVPair(key, value))) => {
                if is_garbled(&key) || is_garbled(&value) {
                    let problem = "this is not UTF-8 text; save the file as UTF-8, or write each \
                                   character outside ASCII as \\uXXXX";
                    return Err((line, problem));
                }
                let unpadded = lines.get(line - 1).and_then(|text| text.strip_suffix([' ', '\t']));
                let is_padded =
                    !value.is_empty() && unpadded.is_some_and(|text| !text.ends_with('\\'));
                entries.push(Entry { line, key, value, is_padded });
            }
            Ok((_, LineContent::Comment(_))) => {}
            Err(error) => {
                // Unlike Java the parser reads escapes in comments, and so trips on `# C:\users`.
                let line = error.line_number().unwrap_or(1);
                if !lines[line - 1].trim_start().starts_with(['#', '!']) {
                    let problem = "a \\u escape is not the four hex digits of a character; write \
                                   the character itself, or \\\\ for a backslash";
                    return Err((line, problem));
                }
            }
        }
    }
    let mut later_keys = HashSet::new();
    entries.reverse();
    entries.retain(|entry| later_keys.insert(entry.key.clone()));
    entries.reverse();
    Ok(entries)
}
