//! Tokens from an OAuth endpoint, by the client-credentials grant of RFC 6749.

use std::error::Error;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kuring_core::config::Sasl;
use serde_json::Value;
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::security::{revealed, tls};
use crate::{BearerToken, TokenProvider};

const KEY: &str = "sasl.oauthbearer.token.endpoint.url";
const TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_LEN_MAX: u64 = 1 << 20;
/// For an answer with no `expires_in`.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(60);

pub(super) struct Endpoint {
    url: Uri,
    authorization: String,
    scope: Option<String>,
    ca_path: Option<String>,
}

impl Endpoint {
    pub(super) fn new(url: &str, settings: &Sasl) -> Result<Self, String> {
        let [id, secret] =
            [&settings.client_id, &settings.client_secret].map(|s| revealed(s).unwrap_or_default());
        let endpoint = Self {
            url: url.parse().map_err(|error| format!("{KEY}: {error}"))?,
            authorization: format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}"))),
            scope: settings.scope.clone(),
            ca_path: settings.token_ca_path.clone(),
        };
        endpoint.agent().map(|_| endpoint)
    }

    /// One for each request, so that renewed authorities are read. It follows no redirect and uses
    /// no proxy, so the secret goes only where the settings say.
    fn agent(&self) -> Result<Agent, String> {
        let is_secure = self.url.scheme_str() == Some("https");
        let roots = is_secure.then(|| tls::roots_at("https.ca.location", self.ca_path.as_deref()));
        let roots = roots.transpose()?.unwrap_or_default();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::from(
                roots.iter().map(|der| Certificate::from_der(der).to_owned()),
            ))
            .unversioned_rustls_crypto_provider(
                rustls::crypto::aws_lc_rs::default_provider().into(),
            );
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None);
        Ok(config.build().into())
    }
}

impl TokenProvider for Endpoint {
    fn token(&mut self) -> Result<BearerToken, Box<dyn Error + Send + Sync>> {
        let scope = self.scope.as_deref().map(|scope| ("scope", scope));
        let request = self.agent()?.post(&self.url).header("Authorization", &self.authorization);
        let mut answer = request
            .header("Accept", "application/json")
            .send_form([("grant_type", "client_credentials")].into_iter().chain(scope))
            .map_err(|error| {
                format!("{KEY} cannot be reached: {error}; check it, and https.ca.location")
            })?;
        let body = answer.body_mut().with_config().limit(ANSWER_LEN_MAX).read_to_vec();
        let body = body.map_err(|error| format!("{KEY} gave no whole answer: {error}"))?;
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        match json["access_token"].as_str() {
            Some(token) if answer.status().is_success() => {
                Ok(BearerToken::new(token, lifetime(&json)))
            }
            // Only the error's code is shown, since its description may repeat the secret.
            _ => Err(format!(
                "{KEY} answered {} with {}; check it, the client's id and secret, and the scope",
                answer.status(),
                json["error"].as_str().unwrap_or("no access_token")
            )
            .into()),
        }
    }
}

/// Some servers write the number as a string.
fn lifetime(json: &Value) -> Duration {
    let seconds = &json["expires_in"];
    let seconds = seconds.as_u64().or_else(|| seconds.as_str()?.parse().ok());
    seconds.map_or(ASSUMED_LIFETIME, Duration::from_secs)
}
