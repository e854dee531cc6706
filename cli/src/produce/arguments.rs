//! The command line as kafka-console-producer reads it, rewritten so that clap means the same by it.

use std::ffi::OsString;
use std::path::Path;

use crate::console;

/// The Java tool takes a flag behind one hyphen too, and whatever follows a flag that needs a value
/// is that value. `command` is `kuring produce`, and `words` are those after its name.
pub(crate) fn rewritten(
    command: &clap::Command,
    mut words: impl Iterator<Item = OsString>,
) -> Vec<OsString> {
    let mut rewritten: Vec<OsString> = Vec::new();
    while let Some(word) = words.next() {
        let text = word.to_str().unwrap_or_default();
        if text == "--" {
            rewritten.push(word);
            rewritten.extend(&mut words);
        } else if let Some((flag, spelling)) = find_flag(command, text) {
            let mut word = OsString::from(format!("--{spelling}"));
            let needs_value = flag.get_num_args().is_some_and(|count| count.min_values() > 0);
            if let Some(value) =
                (needs_value && !spelling.contains('=')).then(|| words.next()).flatten()
            {
                word.push("=");
                word.push(value);
            }
            rewritten.push(word);
        } else if let Some(advice) = word.to_str().and_then(|text| stray(text, rewritten.last())) {
            console::note(advice);
        } else {
            rewritten.push(word);
        }
    }
    rewritten
}

/// The flag that a word names, and the word without its hyphens.
fn find_flag<'a>(command: &'a clap::Command, word: &'a str) -> Option<(&'a clap::Arg, &'a str)> {
    let spelling = word.strip_prefix("--").or(word.strip_prefix('-'))?;
    let name = spelling.split('=').next()?;
    let is_named = |flag: &&clap::Arg| {
        flag.get_long()
            .into_iter()
            .chain(flag.get_all_aliases().unwrap_or_default())
            .any(|it| it == name)
    };
    Some((command.get_arguments().find(is_named)?, spelling))
}

/// The Java tool ignores every word that belongs to no flag. Here such a word names a file, unless it
/// is one of the usual slips. The warning leaves out a setting's value, which may be a secret.
fn stray(word: &str, previous: Option<&OsString>) -> Option<String> {
    if Path::new(word).exists() || word.starts_with('-') {
        return None;
    }
    let ignored = "is ignored, as kafka-console-producer ignores it";
    let is_switch = ["true", "false"].iter().any(|it| word.eq_ignore_ascii_case(it));
    if word.trim().is_empty() || word == "\\" {
        Some(format!("the word {word:?} {ignored}; look for a stray backslash"))
    } else if is_switch && previous.is_some_and(|flag| flag == "--sync") {
        Some(format!("--sync takes no value, so {word} {ignored}"))
    } else {
        let is_key = |key: &str| {
            key == "acks" || key == "retries" || key.contains('.') && !key.contains('/')
        };
        let (key, _) = word.split_once('=').filter(|(key, _)| is_key(key))?;
        let follows_property = previous?.to_str()?.split('=').next()?.ends_with("property");
        follows_property.then(|| format!("{key:?} {ignored}; give each property a flag of its own"))
    }
}
