//! Separators that the Java tools take as regular expressions.

use anyhow::{Context, Result};
use regex::bytes::{Regex, RegexBuilder};

/// As in Java, classes such as `\s` are ASCII.
pub(crate) fn pattern(text: &str) -> Result<Regex> {
    let regex = RegexBuilder::new(text).unicode(false).build().ok();
    regex.filter(|regex| !regex.is_match(b"")).with_context(|| {
        format!(
            "it must be a regular expression that matches some text; for that very text, give {}",
            regex::escape(text)
        )
    })
}
