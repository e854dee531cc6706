//! Reading what a config provider's reference stands for: a variable, a key of a properties file, or
//! a file of a directory. No message shows what was read.

use std::env::{self, VarError};
use std::path::{Path, PathBuf};

use kuring_core::base::text::quoted;
use kuring_core::config::{Provider, Reference};
use regex_lite::Regex;

use super::properties::{read_file, value_in};

pub(super) fn resolve(reference: &Reference<'_>) -> Result<String, String> {
    let Reference { provider, path, name, allowed } = *reference;
    match provider {
        Provider::Environment => variable(name, allowed),
        Provider::File => value_in(&permitted(path, allowed)?, name),
        Provider::Directory => content(&permitted(path, allowed)?, name),
    }
}

fn variable(name: &str, allowlist: Option<&str>) -> Result<String, String> {
    if let Some(pattern) = allowlist {
        // As in Java, the pattern must match the whole name.
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        let whole = whole.map_err(|error| {
            format!("allowlist.pattern cannot be used: {error}; list the names, as in A|B_.*")
        })?;
        if !whole.is_match(name) {
            return Err("the provider's allowlist.pattern does not match the variable".into());
        }
    }
    env::var(name).map_err(|error| match error {
        VarError::NotPresent => "the variable is not set".into(),
        VarError::NotUnicode(_) => "the variable's value is not UTF-8".into(),
    })
}

/// As in Java, links and `..` are followed before the path is compared with those that are allowed.
fn permitted(path: &str, allowed_paths: Option<&str>) -> Result<PathBuf, String> {
    let Some(allowed_paths) = allowed_paths.filter(|paths| !paths.is_empty()) else {
        return Ok(path.into());
    };
    let real = |path: &str| {
        let unreadable = |error| format!("{} cannot be read: {error}", quoted(path));
        Path::new(path).canonicalize().map_err(unreadable)
    };
    let root = |root: &str| match Path::new(root).is_absolute() {
        true => real(root).map_err(|problem| format!("in allowed.paths, {problem}")),
        false => Err(format!("in allowed.paths, {} is not an absolute path", quoted(root))),
    };
    let listed = allowed_paths.split(',').map(str::trim).filter(|root| !root.is_empty());
    let (roots, path) = (listed.map(root).collect::<Result<Vec<_>, _>>()?, real(path)?);
    match roots.iter().any(|root| path.starts_with(root)) {
        true => Ok(path),
        false => Err("the path is outside the provider's allowed.paths".into()),
    }
}

/// An editor or `echo` ends a file with a line break, which is no part of the secret in it.
fn content(directory: &Path, name: &str) -> Result<String, String> {
    let path = directory.join(name);
    if name.contains('/') || !path.is_file() {
        return Err("there is no such directory, or it has no such file directly in it".into());
    }
    let (source, bytes) = read_file(&path).map_err(|error| error.to_string())?;
    let text = str::from_utf8(&bytes).map_err(|_| format!("{source} is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}
