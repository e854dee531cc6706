//! Settings that are given as environment variables.
//!
//! A prefix such as `KAFKA_` is shared with Kafka's scripts, with Kubernetes and with the
//! application's own variables. So a name that is no setting is skipped here, where an unknown key
//! in a file is an error. No message shows a variable's value as it was written, since environments
//! hold secrets.

use std::ffi::OsString;

use super::names::unprefixed;
use super::references::PROVIDER_KEYS;
use super::table::{self, REFUSED, covers};
use super::{Config, invalid};
use crate::base::text::quoted;
use crate::types::error::{Cause, Error};

/// A name with this many characters may differ from a setting's in one more, and count as misspelt.
const CHARACTERS_PER_TYPO: usize = 8;

/// A variable that gives a setting. It has no `Debug`, since the value may be a secret.
#[derive(Clone)]
#[expect(missing_debug_implementations)]
pub struct Variable {
    name: String,
    key: String,
    value: String,
}

impl Variable {
    /// The settings among the variables of `environment` whose names begin with `prefix`. It logs a
    /// warning for each other variable with that prefix, unless that is known to be someone else's.
    pub fn select(
        prefix: &str,
        environment: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Vec<Self>, Error> {
        let prefix = match prefix.trim() {
            "" => return Err(invalid("the prefix of the variables is empty; give one, as KAFKA_")),
            prefix if prefix.ends_with(['_', '.', '-']) => prefix.to_owned(),
            prefix => format!("{prefix}_"),
        };
        let mut environment: Vec<_> = environment.into_iter().collect();
        environment.sort();
        let mut selected: Vec<Self> = Vec::new();
        for (name, value) in environment {
            let Some(variable) = Self::read(&prefix, &name.to_string_lossy(), value)? else {
                continue;
            };
            let contradicts =
                |other: &&Self| other.key == variable.key && other.value != variable.value;
            if let Some(other) = selected.iter().find(contradicts) {
                return Err(invalid(format!(
                    "the variables {} and {} both give {}, and they disagree; remove one",
                    other.name, variable.name, variable.key
                )));
            }
            selected.push(variable);
        }
        Ok(selected)
    }

    /// The setting's key and value.
    pub fn setting(&self) -> (String, String) {
        (self.key.clone(), self.value.clone())
    }

    /// `error` with the variable's name wherever it quotes the value or an entry of it. If it only
    /// mentions the setting, it is told which variable gave that.
    pub fn name_in(&self, error: Error) -> Error {
        let (before, name) = (error.to_string(), format!("${}", self.name));
        let is_in_key = |c: char| c.is_ascii_alphanumeric() || c == '.' || c == '_';
        let mut words = before.split(|c| !is_in_key(c));
        if !words.any(|word| word.trim_end_matches('.') == unprefixed(&self.key)) {
            return error;
        }
        let mut text = before.replace(&quoted(&self.value), &name);
        for entry in self.value.split(',') {
            text = text.replace(&quoted(entry.trim()), &format!("an entry of {name}"));
        }
        if text == before {
            text = format!("{text} ({} is from {name})", self.key);
        }
        Cause::of(&error).reworded(text).into_failure(error.kind()).into()
    }

    fn read(prefix: &str, name: &str, value: OsString) -> Result<Option<Self>, Error> {
        let has_prefix = |(head, _): &(&str, &str)| head.eq_ignore_ascii_case(prefix);
        let Some((_, rest)) = name.split_at_checked(prefix.len()).filter(has_prefix) else {
            return Ok(None);
        };
        let (name, dotted) = (name.escape_debug().to_string(), dotted(rest.trim()));
        // A template such as `${LINGER:-}` leaves a variable empty to say that it is not set.
        if value.as_encoded_bytes().trim_ascii().is_empty() || is_someone_elses(&dotted) {
            return Ok(None);
        }
        let Some(key) = key_for(&dotted) else {
            if let Some(key) = misspelt(&dotted) {
                let meant = key.replace('.', "_").to_uppercase();
                return Err(invalid(format!(
                    "the variable {name} is no setting; did you mean {prefix}{meant}?"
                )));
            }
            tracing::warn!("the variable {name} is skipped: docs/settings.md has no such setting");
            return Ok(None);
        };
        let value = value.into_string().map_err(|_| {
            invalid(format!("the value of the variable {name} is not UTF-8; set it again as UTF-8"))
        })?;
        let variable = Self { name, key, value: value.trim().to_owned() };
        Config::check_early(&variable.key, &variable.value)
            .map_err(|error| variable.name_in(error))?;
        Ok(Some(variable))
    }
}

/// A name or a key in lower case, with a dot for each run of separators.
fn dotted(name: &str) -> String {
    let words: Vec<&str> = name.split(['_', '.', '-']).filter(|word| !word.is_empty()).collect();
    words.join(".").to_lowercase()
}

/// The key as the table spells it, whether it takes effect, is ignored or is refused.
fn key_for(name: &str) -> Option<String> {
    let patterns = || {
        let ignored = table::ignored().map(|ignored| ignored.keys);
        ignored.chain(REFUSED.iter().map(|refused| refused.keys))
    };
    let mut keys = table::effective_keys().chain(patterns().flatten().copied());
    if let Some(key) = keys.find(|key| !key.ends_with('*') && dotted(key) == name) {
        return Some(key.to_owned());
    }
    let is_known = unprefixed(name) != name
        || name.starts_with(PROVIDER_KEYS)
        // To skip one could weaken security, so it goes on to be an unknown key.
        || name.starts_with("sasl.")
        || patterns().any(|keys| covers(keys, name));
    is_known.then(|| name.to_owned())
}

/// The setting that `name` differs from by no more than a slip of the fingers.
fn misspelt(name: &str) -> Option<&'static str> {
    let close = table::effective_keys().filter_map(|key| {
        let typos_max = (key.len() / CHARACTERS_PER_TYPO).clamp(1, 2);
        let typos = (key.len().abs_diff(name.len()) <= typos_max)
            .then(|| strsim::damerau_levenshtein(&dotted(key), name))?;
        (typos <= typos_max).then_some((typos, key))
    });
    close.min().map(|(_, key)| key)
}

/// Whether a variable is read by Kafka's scripts or images, or is a link that Kubernetes or Docker
/// makes for a service whose name begins with the prefix, such as `kafka` or `kafka-ssl`.
fn is_someone_elses(name: &str) -> bool {
    // librdkafka has `debug` and `log_level` too, but here they must not pass for a sign that the
    // settings were written for it.
    const OF_KAFKA: &[&str] = &["debug", "home", "log.level", "version"];
    let words: Vec<&str> = name.split('.').collect();
    let is_link = words.windows(2).any(|pair| match pair {
        ["service", "host" | "port"] => true,
        ["port", number] => number.parse::<u16>().is_ok(),
        _ => false,
    });
    is_link || matches!(words.last(), Some(&("opts" | "port"))) || OF_KAFKA.contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_has_a_variable_of_its_own() {
        for key in table::effective_keys() {
            let name = dotted(&key.replace('.', "_").to_uppercase());
            assert!(!is_someone_elses(&name), "{key}");
            assert_eq!(key_for(&name).as_deref(), Some(key));
        }
    }
}
