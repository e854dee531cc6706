//! TLS and SASL, as far as this build has them.

mod bearer_token;
#[cfg(feature = "sasl")]
mod sasl;
#[cfg(feature = "tls")]
mod tls;

use kuring_core::config::{Mechanism, Security, invalid};
use kuring_core::sender::Authenticator;

pub use bearer_token::{BearerToken, TokenProvider};

use crate::Error;
use crate::driver::{Driver, SenderWaker};

/// Puts TLS over the driver, if the settings ask for it.
pub(crate) fn secure(
    driver: Box<dyn Driver>,
    settings: &Security,
) -> Result<Box<dyn Driver>, Error> {
    if !settings.uses_tls {
        return Ok(driver);
    }
    #[cfg(feature = "tls")]
    return Ok(Box::new(tls::TlsDriver::new(driver, &settings.tls).map_err(invalid)?));
    #[cfg(not(feature = "tls"))]
    Err(invalid(lacks("this security.protocol", "tls")))
}

/// The credentials to log in with, if the settings ask for SASL.
#[cfg_attr(not(feature = "sasl"), expect(unused_variables))]
pub(crate) fn authenticator(
    settings: &Security,
    provider: Option<Box<dyn TokenProvider>>,
    alarm: &SenderWaker,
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
    return sasl::authenticator(mechanism, &settings.sasl, provider, alarm).map(Some);
    #[cfg(not(feature = "sasl"))]
    Err(invalid(lacks("this security.protocol", "sasl")))
}

#[cfg(any(feature = "sasl", feature = "tls"))]
fn revealed(secret: &Option<kuring_core::config::Secret>) -> Option<&str> {
    secret.as_ref().map(|secret| secret.reveal())
}

#[cfg(not(all(feature = "keystores", feature = "oidc")))]
fn lacks(what: &str, feature: &str) -> String {
    format!("{what} needs kuring's cargo feature `{feature}`, which this build lacks")
}
