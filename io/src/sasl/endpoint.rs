//! Tokens from an OAuth endpoint, by the client-credentials grant of RFC 6749.

use std::error::Error;
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use kuring_core::config::Sasl;
use kuring_core::types::error::Cause;
use serde_json::Value;
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{BearerToken, TokenProvider};
use crate::net::tls;
use crate::security::revealed;

const KEY: &str = "sasl.oauthbearer.token.endpoint.url";
const TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_LEN_MAX: u64 = 1 << 20;
/// The lifetime of a token that has no `exp` claim, in an answer that has no `expires_in`.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(60);

pub(super) struct Endpoint {
    url: Uri,
    authorization: String,
    scope: Option<String>,
    ca_path: Option<String>,
}

impl Endpoint {
    pub(super) fn new(url: &str, settings: &Sasl) -> Result<Self, Cause> {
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

    /// Makes an HTTP client. Each request gets a new one, so that renewed CA certificates are read.
    /// It follows no redirect and uses no proxy, so the secret goes only where the settings say.
    fn agent(&self) -> Result<Agent, Cause> {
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
                let what =
                    format!("{KEY} cannot be reached: {error}; check it, and https.ca.location");
                Cause::new(what).with_source(error)
            })?;
        let body = answer.body_mut().with_config().limit(ANSWER_LEN_MAX).read_to_vec();
        let body = body.map_err(|error| {
            Cause::new(format!("{KEY} gave no whole answer: {error}")).with_source(error)
        })?;
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        match json["access_token"].as_str() {
            Some(token) if answer.status().is_success() => {
                Ok(BearerToken::new(token, lifetime(token, &json)))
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

/// Some servers write `expires_in` as a string, and some leave it out.
fn lifetime(token: &str, json: &Value) -> Duration {
    let seconds = &json["expires_in"];
    let seconds = seconds.as_u64().or_else(|| seconds.as_str()?.parse().ok());
    seconds.map(Duration::from_secs).or_else(|| time_left(token)).unwrap_or(ASSUMED_LIFETIME)
}

/// The time until a JWT's `exp` claim, which Java goes by. A token that seems to have expired is
/// left for the broker to judge, since this machine's clock may be ahead.
fn time_left(token: &str) -> Option<Duration> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let expiry = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    Duration::try_from_secs_f64(expiry).ok()?.checked_sub(UNIX_EPOCH.elapsed().ok()?)
}
