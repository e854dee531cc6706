//! Serializers and interceptors.

mod formats;
mod interceptors;
mod serializers;

use crate::support::{Driver, Rig, Stored};

/// Nothing here depends on the driver.
fn rig() -> Rig {
    Rig::on_one_broker(Driver::POLL, 1)
}

/// Each record of the log as `key=value`, followed by each of its headers in the same way.
fn log_as_text(rig: &Rig) -> Vec<String> {
    let text =
        |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or(b"null")).into_owned();
    let line = |stored: Stored| {
        let headers = stored.headers().map(|(key, value)| format!(" {key}={}", text(value)));
        format!("{}={}{}", text(stored.key()), text(stored.value()), headers.collect::<String>())
    };
    rig.read().into_iter().map(line).collect()
}
