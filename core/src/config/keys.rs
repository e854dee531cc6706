//! Judging one key: it takes effect, is ignored, is refused, or is unknown and perhaps misspelt.
//!
//! They are tried in that order, so a key that takes effect is never caught by a pattern.

use super::invalid;
use super::references::{PROVIDER_KEYS, has_reference};
use super::table::{self, PRODUCER_PREFIXES, REFUSED, Refused, TOLERATED, covers};
use crate::base::text::quoted;
use crate::types::error::Error;

/// Refuses a key that is unknown or unsupported, and suggests the nearest known one.
pub(super) fn check_key(key: &str, value: &str) -> Result<(), Error> {
    let unknown = |nearest: Option<&str>| {
        let advice = match nearest {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => "remove it, or see docs/settings.md for those of this version".to_owned(),
        };
        Err(invalid(format!("unknown setting {}; {advice}", shown(key))))
    };
    if is_effective(key) || key.starts_with(PROVIDER_KEYS) {
        Ok(())
    } else if why_ignored(key, value).is_some() {
        misspelt_under_pattern(key).map_or(Ok(()), |meant| unknown(Some(&meant)))
    } else if let Some(refused) = REFUSED.iter().find(|refused| covers(refused.keys, key)) {
        check_refused(refused, key, value)
    } else {
        unknown(nearest(key))
    }
}

pub(super) fn is_effective(key: &str) -> bool {
    table::effective_keys().any(|known| known == key)
}

pub(super) fn why_ignored(key: &str, value: &str) -> Option<&'static str> {
    if is_effective(key) {
        return None;
    }
    let is_tolerated = |values| value.split(',').all(|entry| covers(values, entry.trim()));
    let tolerated = TOLERATED.iter().find(|it| it.key == key && is_tolerated(it.values));
    // A row that names the key says more than one whose pattern covers it.
    let named = table::ignored().find(|ignored| ignored.keys.contains(&key));
    let ignored = named.or_else(|| table::ignored().find(|ignored| covers(ignored.keys, key)));
    tolerated.map(|it| it.why).or(ignored.map(|ignored| ignored.why))
}

/// A key for a message, without the value if `key=value` was given as the key.
pub(super) fn shown(key: &str) -> String {
    match key.split_once('=') {
        Some((key, _)) => quoted(&format!("{key}=...")),
        None => quoted(key),
    }
}

/// Whether `typed` is not `known`, and is at most `typos` slips of the fingers from it.
pub(super) fn is_slip_for(typed: &str, known: &str, typos: usize) -> bool {
    typed.len().abs_diff(known.len()) <= typos
        && (1..=typos).contains(&strsim::osa_distance(typed, known))
}

fn check_refused(refused: &Refused, key: &str, value: &str) -> Result<(), Error> {
    let unless = match refused.unless {
        // A reference is checked again once it is resolved.
        Some(_) if has_reference(value) => return Ok(()),
        Some(harmless) if harmless.eq_ignore_ascii_case(value) => return Ok(()),
        Some("") => " unless it is empty".to_owned(),
        Some(harmless) => format!(" unless it is {harmless}"),
        None => String::new(),
    };
    let guess = nearest(key).filter(|near| is_slip_for(key, near, 2));
    let guess = guess.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
    Err(invalid(format!("{} is refused{unless}: {}{guess}", shown(key), refused.why)))
}

/// A pattern such as `group.*` must not hide a typing mistake in a key that is known in full.
fn misspelt_under_pattern(key: &str) -> Option<String> {
    let (prefix, key) = PRODUCER_PREFIXES
        .iter()
        .find_map(|prefix| Some((*prefix, key.strip_prefix(prefix)?)))
        .unwrap_or(("", key));
    if known_keys().any(|known| known == key) {
        return None;
    }
    let meant = known_keys().filter(|known| is_slip_for(key, known, 1)).last()?;
    Some(format!("{prefix}{meant}"))
}

/// Every key that is listed in full. Those that take effect come last.
fn known_keys() -> impl Iterator<Item = &'static str> {
    let others = table::ignored().map(|ignored| ignored.keys);
    let others = others.chain(REFUSED.iter().map(|refused| refused.keys)).flatten().copied();
    others.filter(|key| !key.ends_with('*')).chain(table::effective_keys())
}

fn nearest(key: &str) -> Option<&'static str> {
    const SIMILAR_ENOUGH: f64 = 0.6;
    const COMPARED_CHARACTERS: usize = 64;
    let typed = key.chars().take(COMPARED_CHARACTERS).collect::<String>().to_lowercase();
    let scored = known_keys().map(|known| {
        let begins_it = typed.len() > 2 && known.starts_with(&typed);
        let score = strsim::normalized_damerau_levenshtein(&typed, known);
        (if begins_it { score.midpoint(1.0).max(SIMILAR_ENOUGH) } else { score }, known)
    });
    // Of equal scores the last wins.
    let (score, nearest) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score >= SIMILAR_ENOUGH).then_some(nearest)
}
