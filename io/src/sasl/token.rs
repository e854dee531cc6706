//! The tokens of SASL OAUTHBEARER, and where they come from.

use std::error::Error;
use std::time::Duration;

use kuring_core::config::Secret;

/// Gets tokens for `sasl.mechanism=OAUTHBEARER`. A closure can be one; see
/// [`Builder::token_provider`](crate::Builder::token_provider).
pub trait TokenProvider: Send + 'static {
    /// Gets a new token. It runs on a thread of its own and may block, but should give up in time:
    /// nothing interrupts it.
    ///
    /// It is called at the start, when two thirds of a token's lifetime have passed (or as
    /// `sasl.login.refresh.*` say), and after a broker has refused a token.
    ///
    /// # Errors
    /// An error or a panic is tried again, after `sasl.login.retry.backoff.ms`, while the last
    /// token is used until it expires. The error's text is logged, so keep secrets out of it.
    /// A call that fails for lack of a token has the error as its [`source`](Error::source).
    fn token(&mut self) -> Result<BearerToken, Box<dyn Error + Send + Sync>>;
}

impl<F> TokenProvider for F
where
    F: FnMut() -> Result<BearerToken, Box<dyn Error + Send + Sync>> + Send + 'static,
{
    fn token(&mut self) -> Result<BearerToken, Box<dyn Error + Send + Sync>> {
        self()
    }
}

/// What a [`TokenProvider`] gives. `Debug` shows no value.
///
/// ```
/// # use std::time::Duration;
/// # use kuring::{BearerToken, Producer};
/// let builder = Producer::builder("localhost:9093")
///     .set("security.protocol", "SASL_SSL")
///     .set("sasl.mechanism", "OAUTHBEARER")
///     .token_provider(|| {
///         let token = std::fs::read_to_string("/var/run/secrets/kafka/token")?;
///         Ok(BearerToken::new(token.trim(), Duration::from_secs(60)))
///     });
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[cfg_attr(not(feature = "sasl"), allow(dead_code))]
pub struct BearerToken {
    pub(super) value: Secret,
    pub(super) lifetime: Duration,
    pub(super) extensions: Vec<(String, Secret)>,
}

impl BearerToken {
    /// A token that is good for `lifetime` from now.
    pub fn new(value: impl Into<String>, lifetime: Duration) -> Self {
        Self { value: Secret::new(value), lifetime, extensions: Vec::new() }
    }

    /// Adds a SASL extension, which replaces any of the same key from the settings. The key must be
    /// ASCII letters and the value printable ASCII, or the token is not used.
    pub fn extension(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.push((key.into(), Secret::new(value)));
        self
    }
}
