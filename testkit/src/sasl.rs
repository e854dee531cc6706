use std::fmt;
use std::time::Duration;

use crate::Error;

/// A value of `sasl.mechanism`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SaslMechanism {
    /// `PLAIN`.
    Plain,
    /// `SCRAM-SHA-256`.
    ScramSha256,
    /// `SCRAM-SHA-512`.
    ScramSha512,
    /// `OAUTHBEARER`.
    OAuthBearer,
}

impl SaslMechanism {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }
}

/// Shows Kafka's name for the mechanism.
impl fmt::Display for SaslMechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The SASL logins that a cluster accepts. A client must log in before any request but ApiVersions.
///
/// ```
/// use kuring_testkit::{Cluster, SaslConfig, SaslMechanism};
///
/// let sasl = SaslConfig::new(SaslMechanism::ScramSha512).user("app", "app-secret");
/// let cluster = Cluster::builder().sasl(sasl).start()?;
/// assert!(cluster.client_settings().contains(&("sasl.mechanism", "SCRAM-SHA-512".into())));
/// # Ok::<(), kuring_testkit::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SaslConfig {
    /// Never empty.
    pub(crate) mechanisms: Vec<SaslMechanism>,
    /// Names and passwords.
    pub(crate) users: Vec<(String, String)>,
    pub(crate) tokens: Vec<String>,
    pub(crate) session_lifetime: Option<Duration>,
}

impl SaslConfig {
    /// Offers this mechanism. It needs a [`user`](Self::user), or for `OAUTHBEARER` a
    /// [`token`](Self::token).
    pub fn new(mechanism: SaslMechanism) -> Self {
        let mechanisms = vec![mechanism];
        Self { mechanisms, users: Vec::new(), tokens: Vec::new(), session_lifetime: None }
    }

    /// Offers this mechanism too.
    pub fn mechanism(mut self, mechanism: SaslMechanism) -> Self {
        if !self.mechanisms.contains(&mechanism) {
            self.mechanisms.push(mechanism);
        }
        self
    }

    /// Adds a user, who can log in with `PLAIN` and SCRAM.
    pub fn user(mut self, name: &str, password: &str) -> Self {
        self.users.push((name.to_owned(), password.to_owned()));
        self
    }

    /// Adds a token that `OAUTHBEARER` accepts. The brokers compare it as text and do not read it,
    /// so it need not be a JWT, and it never expires.
    pub fn token(mut self, token: &str) -> Self {
        self.tokens.push(token.to_owned());
        self
    }

    /// Kafka's `connections.max.reauth.ms`. A client must log in again on each connection within
    /// this time, or the broker closes the connection at its next request. By default a session
    /// never ends, and on Kafka 2.1 it cannot.
    ///
    /// Like Kafka, a broker closes a connection that logs in again twice within one second, so
    /// choose a lifetime well above that.
    pub fn session_lifetime(mut self, lifetime: Duration) -> Self {
        self.session_lifetime = Some(lifetime);
        self
    }

    /// Refuses settings with which a login could never succeed.
    pub(crate) fn check(&self) -> Result<(), Error> {
        for &mechanism in &self.mechanisms {
            let (is_missing, what) = match mechanism {
                SaslMechanism::OAuthBearer => (self.tokens.is_empty(), "token"),
                _ => (self.users.is_empty(), "user"),
            };
            if is_missing {
                return Err(Error::new(format!(
                    "no client could log in with {mechanism}; call `SaslConfig::{what}`"
                )));
            }
        }
        for (index, (name, password)) in self.users.iter().enumerate() {
            if name.is_empty() || password.is_empty() {
                return Err(Error::new(format!(
                    "the SASL user {name:?} needs both a name and a password"
                )));
            }
            if self.users[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::new(format!("the SASL user {name:?} is given twice")));
            }
        }
        if self.session_lifetime.is_some_and(|lifetime| lifetime < Duration::from_millis(1)) {
            return Err(Error::new(
                "a SASL session must last at least 1 ms; without `session_lifetime` it never ends",
            ));
        }
        Ok(())
    }
}
