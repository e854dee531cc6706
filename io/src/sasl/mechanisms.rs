//! Makes the authenticator for `sasl.mechanism`. PLAIN is so short that it is here too.

use std::task::Poll;

use kuring_core::config::{Mechanism, Sasl};
use kuring_core::sender::{Authenticator, Exchange};
use kuring_core::types::error::{Cause, Error, ErrorKind, Failure};
use sha2::{Sha256, Sha512};

use super::{TokenProvider, oauthbearer, scram};
use crate::security::revealed;
use crate::sys::SenderWaker;

pub(super) fn authenticator(
    mechanism: Mechanism,
    settings: &Sasl,
    provider: Option<Box<dyn TokenProvider>>,
    waker: &SenderWaker,
) -> Result<Box<dyn Authenticator>, Error> {
    let [user, password] =
        [&settings.username, &settings.password].map(|s| revealed(s).unwrap_or_default());
    let is_token = settings.is_delegation_token;
    Ok(match mechanism {
        Mechanism::Plain => Box::new(Plain(Some(format!("\0{user}\0{password}")))),
        Mechanism::ScramSha256 => Box::new(scram::Scram::<Sha256>::new(user, password, is_token)),
        Mechanism::ScramSha512 => Box::new(scram::Scram::<Sha512>::new(user, password, is_token)),
        Mechanism::OAuthBearer => {
            let provider = choose_provider(settings, provider)
                .map_err(|cause| cause.into_failure(ErrorKind::Config))?;
            let started = oauthbearer::OAuthBearer::start(
                provider,
                settings.extensions.clone(),
                waker.clone(),
            );
            Box::new(started.map_err(|error| {
                Failure::new(ErrorKind::System, format!("cannot start the token thread: {error}"))
                    .with_source(error)
            })?)
        }
    })
}

fn choose_provider(
    settings: &Sasl,
    given: Option<Box<dyn TokenProvider>>,
) -> Result<Box<dyn TokenProvider>, Cause> {
    match (given, &settings.token_url) {
        (Some(provider), None) => Ok(provider),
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

/// PLAIN (RFC 4616). It holds its one message until that is sent.
#[derive(Clone)]
struct Plain(Option<String>);

impl Authenticator for Plain {
    fn begin(&mut self) -> Poll<Result<Box<dyn Exchange>, Cause>> {
        Poll::Ready(Ok(Box::new(self.clone())))
    }
}

impl Exchange for Plain {
    fn answer(&mut self, _: &[u8]) -> Result<Option<Vec<u8>>, String> {
        Ok(self.0.take().map(String::into_bytes))
    }
}
