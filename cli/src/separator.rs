//! Separators that the Java tools take as regular expressions.

use std::ops::Range;

use anyhow::{Context, Result};
use fancy_regex::{BytesMode, Regex, RegexBuilder};

pub(crate) struct Pattern(Regex);

impl Pattern {
    /// As in Java, classes such as `\s` are ASCII.
    pub(crate) fn new(text: &str) -> Result<Self> {
        let regex = RegexBuilder::new(text).bytes_mode(BytesMode::Ascii).build().ok();
        let regex = regex.filter(|regex| matches!(regex.is_match(b"".as_slice()), Ok(false)));
        regex.map(Self).with_context(|| {
            format!(
                "it must be a regular expression that matches some text; for that very text, give {}",
                fancy_regex::escape(text)
            )
        })
    }

    /// Where it matches. A match may be empty, if the pattern only looks at the text around it.
    pub(crate) fn find_in(&self, text: &[u8]) -> impl Iterator<Item = Result<Range<usize>>> {
        self.0.find_iter(text).map(|found| {
            Ok(found.context("the separator takes too long to match; simplify it")?.range())
        })
    }
}
