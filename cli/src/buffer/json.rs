//! Records as JSON that loses no byte, and cannot steer a terminal.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::contents::Entry;

pub(super) fn of_entry(Entry { topic, partition, state, token, record }: &Entry<'_>) -> Value {
    let headers = record.headers().map(|it| json!({ "key": it.key(), "value": field(it.value()) }));
    json!({
        "topic": topic,
        "partition": partition,
        "state": state.name(),
        "token": token,
        "timestamp": record.timestamp(),
        "key": field(record.key()),
        "value": field(record.value()),
        "headers": Value::from_iter(headers),
    })
}

/// One line. JSON itself escapes only the controls below the space. The others that this escapes can
/// occur only within strings, where an escape means the same.
pub(super) fn text(value: &Value) -> String {
    let mut text = String::new();
    for c in value.to_string().chars() {
        let moves_text = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || moves_text {
            let _ = write!(text, "\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

fn field(bytes: Option<&[u8]>) -> Value {
    bytes.map_or(Value::Null, |bytes| match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => json!({ "base64": BASE64_STANDARD.encode(bytes) }),
    })
}
