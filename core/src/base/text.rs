//! Making text that came from outside safe to show.

/// Text from a user or a broker, made safe for one line of a log: quoted, escaped and cut short.
pub fn quoted(text: &str) -> String {
    const CHARACTERS_MAX: usize = 300;
    match text.char_indices().nth(CHARACTERS_MAX) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
