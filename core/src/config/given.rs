//! The keys and values that the user gave: checking that each is known, and applying it to a `Config`.

use std::collections::BTreeMap;

use super::names::{implies_librdkafka, unprefixed};
use super::table::{self, ALIASES, DefaultValue, REFUSED, Setting, covers};
use super::{Config, invalid};
use crate::base::text::quoted;
use crate::types::error::Error;

/// The last value of each key. Every key is known, and none is refused.
pub(super) struct Given<'a> {
    values: BTreeMap<&'a str, &'a str>,
    is_for_librdkafka: bool,
}

impl<'a> Given<'a> {
    pub(super) fn new(
        settings: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Error> {
        let trimmed = |(key, value): (&'a str, &'a str)| (key.trim(), value.trim());
        let mut settings: Vec<_> = settings.into_iter().map(trimmed).collect();
        let is_for_librdkafka = settings.iter().any(|(key, _)| implies_librdkafka(key));
        settings.iter_mut().for_each(|(key, _)| *key = unprefixed(key));
        let mut values: BTreeMap<_, _> = settings.iter().copied().collect();
        // In the order given, so that a secret's key is refused before stray lines of the secret
        // are shown as unknown keys.
        settings.iter().try_for_each(|(key, _)| check_key(key, values[key]))?;
        // Left empty, these say nothing, and so cannot contradict their aliases.
        values.retain(|key, value| {
            !(value.is_empty() && ["bootstrap.servers", "partitioner.class"].contains(key))
        });
        Ok(Self { values, is_for_librdkafka })
    }

    /// Whether this very key was given.
    pub(super) fn has_key(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    /// Whether a setting was given, by its own key or by an alias.
    pub(super) fn has(&self, setting: &str) -> bool {
        self.has_key(setting)
            || ALIASES.iter().any(|alias| alias.of == setting && self.has_key(alias.key))
    }

    /// The first key that starts with `prefix` and has a value.
    pub(super) fn first_with_prefix(&self, prefix: &str) -> Option<&str> {
        let mut keys = self.values.iter().filter(|(_, value)| !value.is_empty());
        keys.find(|(key, _)| key.starts_with(prefix)).map(|(key, _)| *key)
    }

    /// Whether some key shows that the settings were written for librdkafka.
    pub(super) fn is_for_librdkafka(&self) -> bool {
        self.is_for_librdkafka
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let warning = |key: &&str| {
            let ignored = table::ignored().find(|ignored| covers(ignored.keys, key))?;
            Some(format!("the setting {} is ignored: {}", shown(key), ignored.why))
        };
        let has_no_effect = |key: &&&str| table::effective_keys().all(|known| known != **key);
        self.values.keys().filter(has_no_effect).filter_map(warning).collect()
    }

    pub(super) fn over_defaults(&self) -> Result<Config, Error> {
        table::settings().try_fold(Config::default(), |config, setting| self.apply(setting, config))
    }

    /// A setting's names agree if they have the same effect, however their values are spelled.
    fn apply(&self, setting: &Setting, before: Config) -> Result<Config, Error> {
        let applied = |key: &str, value: &str, apply: table::Apply| {
            let mut after = before.clone();
            let written = match covers(table::SECRETS, setting.key) {
                true => key.to_owned(),
                false => format!("{key}={}", quoted(value)),
            };
            match apply(&mut after, value) {
                Ok(()) => Ok((after, written)),
                Err(problem) => Err(invalid(format!("{written}: {problem}"))),
            }
        };
        let aliases = ALIASES.iter().filter(|alias| alias.of == setting.key);
        let mut effects = std::iter::once((setting.key, setting.apply))
            .chain(aliases.map(|alias| (alias.key, alias.apply.unwrap_or(setting.apply))))
            .filter_map(|(key, apply)| Some(applied(key, self.values.get(key)?, apply)));

        let (after, written) = match (effects.next(), setting.default) {
            (Some(effect), _) => effect?,
            (None, DefaultValue::Value(value)) => applied(setting.key, value, setting.apply)?,
            (None, DefaultValue::Described(_)) => return Ok(before),
        };
        for effect in effects {
            let (otherwise, also_written) = effect?;
            if otherwise != after {
                return Err(invalid(format!(
                    "{written} and {also_written} are one setting under two names, and they \
                     disagree; remove one"
                )));
            }
        }
        Ok(after)
    }
}

/// Refuses a key that is unknown or unsupported, and suggests the nearest known one. A key that takes
/// effect or is ignored is never refused, whatever pattern of the refused keys covers it.
fn check_key(key: &str, value: &str) -> Result<(), Error> {
    if table::effective_keys().any(|known| known == key)
        || table::ignored().any(|ignored| covers(ignored.keys, key))
    {
        return Ok(());
    }
    if let Some(refused) = REFUSED.iter().find(|refused| covers(refused.keys, key)) {
        let unless = match refused.unless {
            Some(harmless) if harmless.eq_ignore_ascii_case(value) => return Ok(()),
            Some("") => " unless it is empty".to_owned(),
            Some(harmless) => format!(" unless it is {harmless}"),
            None => String::new(),
        };
        let guess = nearest(key).filter(|near| strsim::damerau_levenshtein(near, key) <= 2);
        let guess = guess.filter(|near| *near != key).map(|near| format!("; did you mean {near}?"));
        let (why, guess) = (refused.why, guess.unwrap_or_default());
        return Err(invalid(format!("{} is refused{unless}: {why}{guess}", shown(key))));
    }
    Err(invalid(match nearest(key) {
        Some(nearest) => format!("unknown setting {}; did you mean {nearest}?", shown(key)),
        None => {
            format!("unknown setting {}; docs/settings.md lists those of this version", shown(key))
        }
    }))
}

/// A key for a message, without the value if `key=value` was given as the key.
fn shown(key: &str) -> String {
    match key.split_once('=') {
        Some((key, _)) => quoted(&format!("{key}=...")),
        None => quoted(key),
    }
}

fn nearest(key: &str) -> Option<&'static str> {
    const SIMILAR_ENOUGH: f64 = 0.6;
    const COMPARED_CHARACTERS: usize = 64;
    let typed = key.chars().take(COMPARED_CHARACTERS).collect::<String>().to_lowercase();
    let others = table::ignored().map(|ignored| ignored.keys);
    let others = others.chain(REFUSED.iter().map(|refused| refused.keys)).flatten().copied();
    // Of equal scores the last wins, so the keys that take effect come last.
    let known = others.filter(|key| !key.ends_with('*')).chain(table::effective_keys());
    let scored = known.map(|known| {
        let begins_it = typed.len() > 2 && known.starts_with(&typed);
        let score = strsim::normalized_damerau_levenshtein(&typed, known);
        (if begins_it { score.midpoint(1.0).max(SIMILAR_ENOUGH) } else { score }, known)
    });
    let (score, nearest) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score >= SIMILAR_ENOUGH).then_some(nearest)
}
