//! What a key stands for, for callers that gather or print settings themselves.

use super::table::{self, ALIASES, SECRETS, TOPIC_LEVEL, covers};

/// The setting's own key, under whichever name it is given. A key that stands for several
/// settings, or for none, comes back as it is.
pub fn setting_of(key: &str) -> &str {
    let key = unprefixed(key);
    let mut aliases = ALIASES.iter().filter(|alias| alias.key == key);
    match (aliases.next(), aliases.next()) {
        (Some(alias), None) => alias.of,
        _ => key,
    }
}

/// The value, or a word in its place. That of an ignored key may be a secret too.
pub fn shown_value<'a>(key: &str, value: &'a str) -> &'a str {
    let key = setting_of(key);
    if covers(SECRETS, key) {
        "(hidden)"
    } else if table::effective_keys().any(|known| known == key) {
        value
    } else {
        "(ignored)"
    }
}

pub(super) fn unprefixed(key: &str) -> &str {
    key.strip_prefix("topic.").filter(|rest| TOPIC_LEVEL.contains(rest)).unwrap_or(key)
}
