//! What the settings say of OAuth tokens: where they come from, and when they are renewed.

use std::time::Duration;

use super::Secret;
use crate::base::time::Backoff;

/// The `sasl.oauthbearer.*` and `sasl.login.*` settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct OAuth {
    pub token_url: Option<Secret>,
    pub retriever_class: Option<String>,
    pub is_oidc_method: bool,
    pub is_jwt_bearer_grant: bool,
    pub metadata_service: Option<MetadataService>,
    pub client_id: Option<Secret>,
    pub client_secret: Option<Secret>,
    pub scope: Option<String>,
    pub encodes_credentials: bool,
    pub assertion: Assertion,
    pub extensions: Option<Secret>,
    pub makes_unsecured_tokens: bool,
    pub librdkafka_config: Option<Secret>,
    pub ca_path: Option<String>,
    pub ca_pem: Option<Secret>,
    pub connect_timeout: Option<Duration>,
    pub read_timeout: Option<Duration>,
    pub retry_backoff: Backoff,
    pub refresh: Refresh,
}

/// The value of `sasl.oauthbearer.metadata.authentication.type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are the setting's values")]
pub enum MetadataService {
    AzureImds,
    AwsIam,
}

/// The `sasl.oauthbearer.assertion.*` settings. An *assertion* is a JWT that the client signs, and
/// trades for a token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Assertion {
    pub path: Option<String>,
    pub is_es256: bool,
    pub key_path: Option<String>,
    pub key_pem: Option<Secret>,
    pub passphrase: Option<Secret>,
    pub issuer: Option<String>,
    pub subject: Option<String>,
    pub audience: Option<String>,
    pub valid_for_secs: u32,
    pub backdated_secs: u32,
    pub has_id: bool,
    pub java_template_path: Option<String>,
    pub librdkafka_template_path: Option<String>,
}

/// The `sasl.login.refresh.*` settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Refresh {
    pub factor_per_mille: u16,
    pub jitter_per_mille: u16,
    pub min_period_secs: u16,
    pub buffer_secs: u16,
}

impl Refresh {
    const DEFAULT: Self =
        Self { factor_per_mille: 800, jitter_per_mille: 50, min_period_secs: 60, buffer_secs: 300 };

    /// How long after its issue a token is renewed. `random` is from 0 to 1.
    pub fn delay(self, lifetime: Duration, random: f64) -> Duration {
        /// Java allows all of the lifetime and more, which leaves a time with no token.
        const SHARE_MAX: f64 = 0.95;
        if self == Self::DEFAULT {
            // This is before any connection logs in again, which it does from three quarters of the
            // lifetime on. Java's connections wait longer, and so can its tokens.
            return lifetime.mul_f64(0.65 + 0.05 * random);
        }
        let share = f64::from(self.factor_per_mille) + f64::from(self.jitter_per_mille) * random;
        let delay = lifetime.mul_f64((share / 1e3).min(SHARE_MAX));
        let [least, buffer] =
            [self.min_period_secs, self.buffer_secs].map(|secs| Duration::from_secs(secs.into()));
        if least + buffer > lifetime { delay } else { delay.clamp(least, lifetime - buffer) }
    }
}
