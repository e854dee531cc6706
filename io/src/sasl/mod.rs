//! The SASL mechanisms: PLAIN, SCRAM and OAUTHBEARER.
//!
//! A mechanism makes and checks the messages of a login, and the core's network client carries them
//! to the broker. The mechanisms are here because they need secrets, randomness and a thread. They
//! touch no broker's connection, and use `net` only for the certificates of a token endpoint.

#[cfg(feature = "oidc")]
mod endpoint;
#[cfg(feature = "sasl")]
mod mechanisms;
#[cfg(feature = "sasl")]
mod oauthbearer;
#[cfg(feature = "sasl")]
mod scram;
mod token;

use kuring_core::config::{Mechanism, Security, invalid};
use kuring_core::sender::Authenticator;
use kuring_core::types::error::Error;

pub use token::{BearerToken, TokenProvider};

use crate::sys::SenderWaker;

/// The credentials to log in with, if the settings ask for SASL.
#[cfg_attr(not(feature = "sasl"), expect(unused_variables))]
pub(crate) fn authenticator(
    settings: &Security,
    provider: Option<Box<dyn TokenProvider>>,
    waker: &SenderWaker,
) -> Result<Option<Box<dyn Authenticator>>, Error> {
    let mechanism = settings.sasl.mechanism.filter(|_| settings.uses_sasl);
    if provider.is_some() && mechanism != Some(Mechanism::OAuthBearer) {
        return Err(invalid(
            "a token provider needs sasl.mechanism=OAUTHBEARER, and security.protocol=SASL_SSL or \
             SASL_PLAINTEXT",
        ));
    }
    let Some(mechanism) = mechanism else { return Ok(None) };
    #[cfg(feature = "sasl")]
    return mechanisms::authenticator(mechanism, &settings.sasl, provider, waker).map(Some);
    #[cfg(not(feature = "sasl"))]
    Err(invalid(crate::security::lacks("this security.protocol", "sasl")))
}
