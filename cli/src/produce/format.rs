//! How a line becomes a record.

use anyhow::{Context, Result, bail, ensure};
use kuring::Record;
use memchr::memmem::Finder;

pub(super) struct Format {
    /// `None` if the whole line is the value.
    key_separator: Option<Finder<'static>>,
}

impl Format {
    pub(super) fn from_reader_properties(properties: &[(String, String)]) -> Result<Self> {
        let (mut has_key, mut separator) = (false, "\t");
        for (key, value) in properties {
            match key.as_str() {
                "parse.key" => {
                    let parsed = value.trim().to_lowercase().parse().ok();
                    has_key = parsed
                        .with_context(|| format!("parse.key={value:?}: expected true or false"))?;
                }
                "key.separator" => separator = value,
                _ => bail!(
                    "unknown reader property {key:?}; there are parse.key and key.separator, and \
                     producer settings go in --command-property"
                ),
            }
        }
        ensure!(!separator.is_empty(), "key.separator is empty; give the text that follows a key");
        Ok(Self { key_separator: has_key.then(|| Finder::new(separator).into_owned()) })
    }

    #[inline]
    pub(super) fn record<'a>(&self, line: &'a [u8]) -> Result<Record<'a>> {
        let Some(separator) = &self.key_separator else { return Ok(Record::new(line)) };
        let key_len = separator.find(line).with_context(|| {
            format!(
                "the line has no key separator {:?}; set --reader-property key.separator=TEXT",
                String::from_utf8_lossy(separator.needle())
            )
        })?;
        Ok(Record::new(&line[key_len + separator.needle().len()..]).key(&line[..key_len]))
    }
}
