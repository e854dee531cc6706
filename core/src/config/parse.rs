//! Parsers for the kinds of value that settings take. An error says what was expected.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use super::Secret;

/// The largest value of a setting whose type in Java is `int`.
pub(super) const INT_MAX: usize = i32::MAX as usize;

pub(super) fn number<T>(text: &str, range: RangeInclusive<T>) -> Result<T, String>
where
    T: FromStr + PartialOrd + Display,
{
    let expected = || format!("expected a whole number from {} to {}", range.start(), range.end());
    // librdkafka also takes hexadecimal, and the `30000.0` that its bindings make of a float.
    let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    let hex = hex.and_then(|hex| u64::from_str_radix(hex, 16).ok()).map(|hex| hex.to_string());
    let digits = hex.as_deref().or(text.strip_suffix(".0")).unwrap_or(text);
    digits.parse().ok().filter(|number| range.contains(number)).ok_or_else(expected)
}

pub(super) fn millis(text: &str, least: u64) -> Result<Duration, String> {
    number(text, least..=i64::MAX as u64).map(Duration::from_millis)
}

pub(super) fn int_millis(text: &str, least: u64) -> Result<Duration, String> {
    number(text, least..=INT_MAX as u64).map(Duration::from_millis)
}

/// Like the Java client, it takes more than [`INT_MAX`] as that.
pub(super) fn fractional_millis(text: &str) -> Result<Duration, String> {
    let millis = text.parse::<f64>().ok().filter(|millis| (0.0..f64::INFINITY).contains(millis));
    let millis = millis.ok_or("expected milliseconds from 0 up, such as 5 or 0.25")?;
    Ok(Duration::from_nanos((millis.min(INT_MAX as f64) * 1e6).round() as u64))
}

pub(super) fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    chosen.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        format!("expected {}", names.join(" or "))
    })
}

/// With librdkafka's short forms, which the error does not offer.
pub(super) fn boolean(text: &str) -> Result<bool, String> {
    choice(text, &[("t", true), ("1", true), ("f", false), ("0", false)])
        .or_else(|_| choice(text, &[("true", true), ("false", false)]))
}

/// Empty text stands for none.
pub(super) fn if_given(text: &str) -> Result<Option<String>, String> {
    Ok((!text.is_empty()).then(|| text.to_owned()))
}

pub(super) fn secret(text: &str) -> Result<Option<Secret>, String> {
    Ok(if_given(text)?.map(Secret::new))
}
