//! Makes the built-in mechanism that `sasl.mechanism` names.

use std::sync::Arc;

use kuring_core::config::{Config, MechanismName, invalid};
use kuring_core::types::error::{Cause, Error, ErrorKind, Failure};
use sha2::{Sha256, Sha512};

use super::oauthbearer::OAuthBearer;
use super::plain::Plain;
use super::scram::Scram;
use super::{Mechanism, TokenProvider, cloud};
use crate::security::revealed;

pub(super) fn mechanism(
    config: &Config,
    provider: Option<Box<dyn TokenProvider>>,
) -> Result<Arc<dyn Mechanism>, Error> {
    let settings = &config.security.sasl;
    settings.check().map_err(invalid)?;
    let [user, password] =
        [&settings.username, &settings.password].map(|s| revealed(s).unwrap_or_default());
    let is_token = settings.is_delegation_token;
    let misconfigured = |cause: Cause| cause.into_failure(ErrorKind::Config);
    Ok(match settings.mechanism {
        MechanismName::Plain => Arc::new(Plain::new(user, password)),
        MechanismName::ScramSha256 => Arc::new(Scram::<Sha256>::new(user, password, is_token)),
        MechanismName::ScramSha512 => Arc::new(Scram::<Sha512>::new(user, password, is_token)),
        MechanismName::OAuthBearer => {
            let provider = choose_provider(config, provider).map_err(misconfigured)?;
            Arc::new(OAuthBearer::new(provider, settings.extensions.clone()).map_err(|error| {
                Failure::new(ErrorKind::System, format!("cannot start the token thread: {error}"))
                    .with_source(error)
            })?)
        }
        MechanismName::Gssapi => cloud::gssapi(settings).map_err(misconfigured)?,
        MechanismName::AwsMskIam => cloud::aws_msk_iam(settings).map_err(misconfigured)?,
        MechanismName::Other(_) => unreachable!("the check refuses it"),
    })
}

fn choose_provider(
    config: &Config,
    given: Option<Box<dyn TokenProvider>>,
) -> Result<Box<dyn TokenProvider>, Cause> {
    let settings = &config.security.sasl;
    match (given, &settings.token_url) {
        (Some(provider), None) => Ok(provider),
        (None, _) if settings.has_handler("IAMOAuthBearerLoginCallbackHandler") => {
            cloud::msk_token_provider(config)
        }
        #[cfg(feature = "oidc")]
        (None, Some(url)) => Ok(Box::new(super::endpoint::Endpoint::new(url, settings)?)),
        #[cfg(not(feature = "oidc"))]
        (None, Some(_)) => {
            Err(crate::security::lacks("sasl.oauthbearer.token.endpoint.url", "oidc").into())
        }
        _ => Err(Cause::new(
            "sasl.mechanism=OAUTHBEARER needs either sasl.oauthbearer.token.endpoint.url or \
             Builder::token_provider, and not both",
        )),
    }
}
