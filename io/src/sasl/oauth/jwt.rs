//! The little of JSON Web Tokens (RFC 7519) that a client needs. The broker validates them.

use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Map, Value};

/// The lifetime of a token of which nothing says when it expires.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(60);

pub(super) type Claims = Map<String, Value>;

/// A JWT up to the dot before its signature.
pub(super) fn unsigned(header: Claims, claims: Claims) -> String {
    [header, claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(Value::from(it).to_string())).join(".")
}

pub(super) fn unix_time() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// How long a token is good for: until its `exp` claim or for `stated`, whichever is sooner.
pub(super) fn lifetime(token: &str, stated: Option<Duration>) -> Duration {
    time_left(token).into_iter().chain(stated).min().unwrap_or(ASSUMED_LIFETIME)
}

/// A token that seems to have expired is left for the broker to judge, since this machine's clock
/// may be ahead.
fn time_left(token: &str) -> Option<Duration> {
    let claims = token.split('.').nth(1)?.trim_end_matches('=');
    let claims = BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?;
    let expiry = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    Duration::try_from_secs_f64(expiry).ok()?.checked_sub(unix_time())
}
