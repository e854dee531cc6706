//! What a key stands for, for callers that gather or print settings themselves.

use super::table::{
    self, ALIASES, IGNORED_OF_LIBRDKAFKA, OTHERS_OF_LIBRDKAFKA, SECRETS, TOPIC_LEVEL, covers,
};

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

/// Whether no message may show the setting's value.
pub fn is_secret(key: &str) -> bool {
    covers(SECRETS, setting_of(key))
}

/// The value, if it is safe to print, or else a placeholder. An ignored key may hold a secret too.
pub fn shown_value<'a>(key: &str, value: &'a str) -> &'a str {
    let key = setting_of(key);
    if is_secret(key) {
        "(hidden)"
    } else if table::effective_keys().any(|known| known == key) {
        value
    } else {
        "(ignored)"
    }
}

/// Whether a key, as it was written, shows that its settings were written for librdkafka.
///
/// Java has none of these keys. Those that kuring has adopted as its own, such as `sasl.username`
/// and `ssl.ca.location`, show nothing, because its docs and errors tell every user to give them.
pub(super) fn implies_librdkafka(key: &str) -> bool {
    unprefixed(key) != key
        || ALIASES.iter().any(|alias| alias.key == key)
        || IGNORED_OF_LIBRDKAFKA.iter().any(|ignored| covers(ignored.keys, key))
        || covers(OTHERS_OF_LIBRDKAFKA, key)
}

pub(super) fn unprefixed(key: &str) -> &str {
    key.strip_prefix("topic.").filter(|rest| TOPIC_LEVEL.contains(rest)).unwrap_or(key)
}
