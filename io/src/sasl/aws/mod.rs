//! Amazon MSK's IAM access control, as the mechanism AWS_MSK_IAM and as tokens for OAUTHBEARER.
//!
//! Both send the broker a presigned request for the action `kafka-cluster:Connect`. `credentials`
//! finds the keys, `region` reads a host's name, and `signing` makes the request.

mod credentials;
mod region;
mod signing;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use kuring_core::config::{Config, Sasl};
use kuring_core::types::error::Cause;
use serde_json::Value;

use self::credentials::CredentialSource;
use self::signing::Signer;
use super::credential_cache::{CredentialCache, Fetched};
use super::{BearerToken, BoxError, Exchange, Mechanism, Step, TokenProvider};

/// How long keys with no expiry are kept. Another program may rewrite the file that has them.
const LASTING_KEYS_REREAD: Duration = Duration::from_secs(60);

/// The mechanism AWS_MSK_IAM.
#[derive(Clone)]
pub(super) struct MskIam {
    source: Arc<CredentialSource>,
    keys: Arc<CredentialCache<Credentials>>,
}

impl MskIam {
    pub(super) fn new(settings: &Sasl) -> Self {
        let source = CredentialSource::new(settings, "IAMLoginModule");
        Self { source: Arc::new(source), keys: Arc::new(CredentialCache::new()) }
    }

    fn payload(&self, host: &str) -> Result<Vec<u8>, BoxError> {
        let region = match region::of_endpoint(host).or_else(|| region::mentioned_in(host)) {
            Some(region) => region,
            None => self.source.configured_region()?,
        };
        let keys = self.keys.get(|_| {
            let credential = self.source.fetch(&region)?;
            let (renew_after, lifetime) = match time_left(&credential) {
                Some(left) => (left * 2 / 3, left),
                None => (LASTING_KEYS_REREAD, signing::LIFETIME),
            };
            Ok(Fetched { credential, renew_after, lifetime })
        })?;
        let signer = Signer { keys, region: &region, time: SystemTime::now() };
        self.source.unlogged(|| signer.payload(host))
    }
}

impl Mechanism for MskIam {
    fn name(&self) -> &str {
        "AWS_MSK_IAM"
    }

    fn start(&self, host: &str, _: u16) -> Result<Box<dyn Exchange>, BoxError> {
        Ok(Box::new(IamExchange { payload: Some(self.payload(host)?), keys: self.keys.clone() }))
    }
}

/// One login. It holds the payload until that is sent.
struct IamExchange {
    payload: Option<Vec<u8>>,
    keys: Arc<CredentialCache<Credentials>>,
}

impl Exchange for IamExchange {
    fn answer(&mut self, message: &[u8]) -> Result<Step, BoxError> {
        if let Some(payload) = self.payload.take() {
            return Ok(Step::Send(payload));
        }
        let answer: Value = serde_json::from_slice(message).unwrap_or_default();
        if answer["version"] != signing::VERSION {
            let problem = "its answer is not that of Amazon MSK; check bootstrap.servers";
            return Err(Cause::new(problem).into());
        }
        Ok(Step::Done)
    }

    fn refused(&mut self) {
        self.keys.refused();
    }
}

/// The tokens of AWS's `IAMOAuthBearerLoginCallbackHandler`. They are for a region, not a broker.
pub(super) struct MskTokens {
    source: CredentialSource,
    /// The region in the name of a bootstrap server.
    region: Option<String>,
}

impl MskTokens {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            source: CredentialSource::new(&config.security.sasl, "OAuthBearerLoginModule"),
            region: config.bootstrap.iter().find_map(|server| region::of_endpoint(server.host())),
        }
    }
}

impl TokenProvider for MskTokens {
    fn token(&mut self) -> Result<BearerToken, BoxError> {
        let region = self.region.clone().map_or_else(|| self.source.configured_region(), Ok)?;
        let keys = self.source.fetch(&region)?;
        // A token is no good once its keys have expired. Keys that seem to have expired already are
        // left for the broker to judge.
        let left = time_left(&keys).filter(|left| !left.is_zero());
        let lifetime = left.map_or(signing::LIFETIME, |left| left.min(signing::LIFETIME));
        let signer = Signer { keys, region: &region, time: SystemTime::now() };
        Ok(BearerToken::new(self.source.unlogged(|| signer.token())?, lifetime))
    }
}

fn time_left(keys: &Credentials) -> Option<Duration> {
    keys.expiry().map(|expiry| expiry.duration_since(SystemTime::now()).unwrap_or_default())
}
