//! The small files that logins read: JAAS files, tokens, keys and templates.

use std::fs::File;
use std::io::Read;

use encoding_rs::UTF_8;
use kuring_core::base::text::quoted;
use kuring_core::types::error::Cause;

const LEN_MAX: usize = 1 << 20;

/// A file, and the setting that names it.
pub(super) struct TextFile {
    key: &'static str,
    path: String,
}

impl TextFile {
    pub(super) fn new(key: &'static str, path: &str) -> Self {
        Self { key, path: path.to_owned() }
    }

    /// The text as it is now, without a byte order mark. UTF-16 is read if it has one.
    pub(super) fn read(&self) -> Result<String, Cause> {
        let mut bytes = Vec::new();
        File::open(&self.path)
            .and_then(|file| file.take(LEN_MAX as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| self.problem(format!("cannot be read: {error}")).with_source(error))?;
        if bytes.len() > LEN_MAX {
            return Err(self.problem("is larger than 1 MiB; is it the right file?"));
        }
        Ok(UTF_8.decode(&bytes).0.into_owned())
    }

    /// A cause that reads "the file "path" of KEY `predicate`".
    pub(super) fn problem(&self, predicate: impl std::fmt::Display) -> Cause {
        // A key or a token that was given in place of its path must not be shown.
        let is_secret = self.path.contains("-----BEGIN") || self.path.starts_with("eyJ");
        let path = if is_secret { "(not a path)".to_owned() } else { quoted(&self.path) };
        Cause::new(format_args!("the file {path} of {} {predicate}", self.key))
    }
}

/// The path in a `file:` URL. As in Java's token URL, it is taken as written.
pub(super) fn path_in_url(url: &str) -> Option<&str> {
    let (_, rest) =
        url.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"))?;
    let after_host = |host| rest.strip_prefix(host).filter(|path| path.starts_with('/'));
    Some(after_host("//localhost").or(after_host("//")).unwrap_or(rest))
}
