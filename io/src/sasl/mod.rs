//! SASL mechanisms of your own.
//!
//! A [`Mechanism`] makes and checks the messages of a login, and the producer carries them to the
//! broker. The built-in mechanisms are written on the same traits. `docs/logins.md` describes them.

// The mechanisms are in this crate because they need secrets, randomness and threads. They touch no
// broker's connection, and use `net` only for the TLS of a token endpoint.
#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "sasl")]
mod built_in;
#[cfg(feature = "sasl")]
mod cloud;
#[cfg(any(feature = "aws", feature = "kerberos"))]
mod credential_cache;
#[cfg(feature = "sasl")]
mod jaas_file;
#[cfg(feature = "kerberos")]
mod kerberos;
mod login_thread;
mod mechanism;
#[cfg(feature = "sasl")]
mod oauth;
#[cfg(feature = "sasl")]
mod oauthbearer;
#[cfg(feature = "sasl")]
mod plain;
#[cfg(feature = "sasl")]
mod scram;
#[cfg(feature = "sasl")]
mod text_file;
pub(crate) mod token;

use std::sync::Arc;

use kuring_core::config::{Config, MechanismName, invalid};
use kuring_core::sender::Authenticator;
use kuring_core::types::error::Error;

pub use mechanism::{Exchange, Mechanism, Step};
pub(crate) use token::{BearerToken, TokenProvider};

use crate::sys::SenderWaker;
use crate::sys::threads::Threads;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The program's own code for logging in.
pub(crate) struct Hooks {
    pub(crate) mechanism: Option<Arc<dyn Mechanism>>,
    pub(crate) token_provider: Option<Box<dyn TokenProvider>>,
}

/// What logs the connections in, if the settings ask for SASL.
pub(crate) fn authenticator(
    config: &Config,
    hooks: Hooks,
    threads: &Threads,
    waker: &SenderWaker,
) -> Result<Option<Box<dyn Authenticator>>, Error> {
    let name = config.security.uses_sasl.then_some(&config.security.sasl.mechanism);
    let takes_tokens = name == Some(&MechanismName::OAuthBearer) && hooks.mechanism.is_none();
    if hooks.token_provider.is_some() && !takes_tokens {
        return Err(invalid(
            "a token provider needs the built-in sasl.mechanism=OAUTHBEARER, and \
             security.protocol=SASL_SSL or SASL_PLAINTEXT",
        ));
    }
    let mechanism = match (hooks.mechanism, name) {
        (None, None) => return Ok(None),
        (Some(own), Some(name)) if own.name().eq_ignore_ascii_case(name.as_str()) => own,
        (Some(_), _) => {
            return Err(invalid(
                "Builder::sasl_mechanism needs security.protocol=SASL_SSL or SASL_PLAINTEXT, and \
                 no sasl.mechanism but its own name",
            ));
        }
        #[cfg(feature = "sasl")]
        (None, Some(_)) => built_in::mechanism(config, hooks.token_provider, threads)?,
        #[cfg(not(feature = "sasl"))]
        (None, Some(_)) => {
            return Err(invalid(crate::security::lacks("this security.protocol", "sasl")));
        }
    };
    Ok(Some(Box::new(login_thread::LoginThreads::new(mechanism, threads.clone(), waker.clone()))))
}
