//! Makes the built-in mechanism that `sasl.mechanism` names.

use std::sync::Arc;

use kuring_core::config::{Config, MechanismName, invalid};
use kuring_core::types::error::{Cause, Error, ErrorKind, Failure};
use sha2::{Sha256, Sha512};

use super::oauthbearer::OAuthBearer;
use super::plain::Plain;
use super::scram::Scram;
use super::{Mechanism, TokenProvider, cloud, jaas_file, oauth};
use crate::security::revealed;
use crate::sys::threads::Threads;

pub(super) fn mechanism(
    config: &Config,
    provider: Option<Box<dyn TokenProvider>>,
    threads: &Threads,
) -> Result<Arc<dyn Mechanism>, Error> {
    let misconfigured = |cause: Cause| cause.into_failure(ErrorKind::Config);
    let mut config = config.clone();
    jaas_file::load(&mut config.security.sasl).map_err(misconfigured)?;
    let (config, settings) = (&config, &config.security.sasl);
    settings.check().map_err(invalid)?;
    let [user, password] =
        [&settings.username, &settings.password].map(|s| revealed(s).unwrap_or_default());
    let is_token = settings.is_delegation_token;
    Ok(match settings.mechanism {
        MechanismName::Plain => Arc::new(Plain::new(user, password)),
        MechanismName::ScramSha256 => Arc::new(Scram::<Sha256>::new(user, password, is_token)),
        MechanismName::ScramSha512 => Arc::new(Scram::<Sha512>::new(user, password, is_token)),
        MechanismName::OAuthBearer => {
            let extensions = oauth::extensions(settings).map_err(misconfigured)?;
            let provider = oauth::provider(config, provider).map_err(misconfigured)?;
            let started = OAuthBearer::new(provider, extensions, &settings.oauth, threads);
            Arc::new(started.map_err(|error| {
                Failure::new(ErrorKind::System, format!("cannot start the token thread: {error}"))
                    .with_source(error)
            })?)
        }
        MechanismName::Gssapi => cloud::gssapi(settings, threads).map_err(misconfigured)?,
        MechanismName::AwsMskIam => cloud::aws_msk_iam(settings).map_err(misconfigured)?,
        MechanismName::Other(_) => unreachable!("the check refuses it"),
    })
}
