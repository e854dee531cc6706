//! Parsers for the kinds of value that settings take. An error says what was expected.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

pub(super) fn number<T>(text: &str, range: RangeInclusive<T>) -> Result<T, String>
where
    T: FromStr + PartialOrd + Display,
{
    let expected = || format!("expected a whole number from {} to {}", range.start(), range.end());
    text.parse().ok().filter(|number| range.contains(number)).ok_or_else(expected)
}

pub(super) fn millis(text: &str, least: u64) -> Result<Duration, String> {
    number(text, least..=i64::MAX as u64).map(Duration::from_millis)
}

pub(super) fn fractional_millis(text: &str) -> Result<Duration, String> {
    let millis = text.parse::<f64>().ok().filter(|millis| (0.0..=i32::MAX.into()).contains(millis));
    let expected = || format!("expected milliseconds from 0 to {}, such as 5 or 0.25", i32::MAX);
    millis.map(|millis| Duration::from_nanos((millis * 1e6).round() as u64)).ok_or_else(expected)
}

pub(super) fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    chosen.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        format!("expected {}", names.join(" or "))
    })
}

pub(super) fn boolean(text: &str) -> Result<bool, String> {
    choice(text, &[("true", true), ("false", false)])
}

/// For a feature that this version lacks, where ignoring the setting would change what is sent.
pub(super) fn only(text: &str, supported: &str) -> Result<(), String> {
    choice(text, &[(supported, ())])
        .map_err(|_| format!("this version of kuring supports only {supported}"))
}
