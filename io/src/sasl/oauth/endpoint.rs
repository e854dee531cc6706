//! Asks an OAuth token endpoint for a token, over HTTP.

use std::time::Duration;

use kuring_core::base::text::quoted;
use kuring_core::types::error::Cause;
use serde_json::Value;
use ureq::Agent;
use ureq::config::AutoHeaderValue;
use ureq::http::{StatusCode, Uri};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};

use super::grant::Grant;
use super::https::{TlsConnector, Trust};
use super::{Outage, jwt};
use crate::sasl::{BearerToken, BoxError, TokenProvider};

const ANSWER_LEN_MAX: u64 = 1 << 20;

pub(super) struct Endpoint {
    /// The setting that has the URL. Messages show it, since the URL may hold a secret.
    pub(super) key: &'static str,
    pub(super) url: Uri,
    /// `None` for Azure's instance metadata service, which knows who is asking.
    pub(super) grant: Option<Grant>,
    pub(super) trust: Trust,
    pub(super) connect_timeout: Duration,
    pub(super) read_timeout: Duration,
    pub(super) sends_accept: bool,
    pub(super) lifetime_max: Option<Duration>,
}

impl Endpoint {
    /// As in librdkafka, no scheme means `http`. A user in the URL is dropped, as Java drops it.
    pub(super) fn parse_url(key: &str, text: &str) -> Result<Uri, Cause> {
        let split = text.split_once("://").filter(|(scheme, _)| !scheme.contains(['/', '?']));
        let (scheme, rest) = split.unwrap_or(("http", text));
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let host = authority.rsplit('@').next().unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        // `https:/host` is a slip, and must not send the secret in clear to a host named `https`.
        let is_http = ["http", "https"].contains(&&*scheme) && !host.ends_with(':');
        let url = format!("{scheme}://{host}{path}").parse::<Uri>().ok();
        let url = url.filter(|url| is_http && url.host().is_some_and(|host| !host.is_empty()));
        let url = url.ok_or_else(|| {
            format!("{key}: expected https://HOST/PATH, http://HOST/PATH or file:///PATH")
        })?;
        if split.is_none() {
            tracing::warn!("{key} has no scheme, so the credentials go in clear, over http");
        }
        Ok(url)
    }

    /// It fails now if a file that a request needs cannot be used.
    pub(super) fn into_provider(self) -> Result<Box<dyn TokenProvider>, Cause> {
        self.agent()?;
        self.grant.as_ref().map(Grant::form).transpose()?;
        Ok(Box::new(self))
    }

    /// Makes an HTTP client. Each request gets a new one, so that renewed certificates are read.
    /// It follows no redirect and uses no proxy, so the secret goes only where the settings say.
    fn agent(&self) -> Result<Agent, Cause> {
        let is_secure = self.url.scheme_str() == Some("https");
        let tls = TlsConnector(is_secure.then(|| self.trust.load()).transpose()?);
        let accept =
            if self.sends_accept { "application/json".into() } else { AutoHeaderValue::None };
        let config = Agent::config_builder()
            .timeout_connect(Some(self.connect_timeout))
            .timeout_recv_response(Some(self.read_timeout))
            .timeout_recv_body(Some(self.read_timeout))
            .timeout_global(Some(self.connect_timeout + 2 * self.read_timeout))
            .accept(accept)
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None);
        let connector = ().chain(TcpConnector::default()).chain(tls);
        Ok(Agent::with_parts(config.build(), connector, DefaultResolver::default()))
    }

    fn unanswered(&self, what: &str, error: ureq::Error) -> BoxError {
        let Self { key, trust, .. } = self;
        let is_tls = match &error {
            ureq::Error::Io(error) => error.get_ref().is_some_and(|it| it.is::<rustls::Error>()),
            error => matches!(error, ureq::Error::Rustls(_)),
        };
        let advice = if is_tls { format!("; check {}", trust.source) } else { String::new() };
        let is_outage = !is_tls && !matches!(error, ureq::Error::BodyExceedsLimit(_));
        failure(Cause::new(format!("{key} {what}: {error}{advice}")).with_source(error), is_outage)
    }

    fn refused(&self, status: StatusCode, json: &Value) -> BoxError {
        // Only the error's code is shown, since its description may repeat the secret.
        let code = json["error"].as_str().or(json["errorCode"].as_str());
        let cause = Cause::new(format!(
            "{} answered {status} with {}; check it, the client's credentials, and the scope",
            self.key,
            code.map_or("no access_token".to_owned(), quoted)
        ));
        let is_busy =
            [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        failure(cause, is_busy || status.is_server_error())
    }
}

impl TokenProvider for Endpoint {
    fn token(&mut self) -> Result<BearerToken, BoxError> {
        let agent = self.agent()?;
        let answer = match &self.grant {
            None => agent.get(&self.url).header("Metadata", "true").call(),
            Some(grant) => {
                let request = agent.post(&self.url).header("Cache-Control", "no-cache");
                (grant.authorization.iter())
                    .fold(request, |request, value| request.header("Authorization", value))
                    .content_type("application/x-www-form-urlencoded")
                    .send(grant.form()?)
            }
        };
        let mut answer = answer.map_err(|error| self.unanswered("cannot be reached", error))?;
        let body = answer.body_mut().with_config().limit(ANSWER_LEN_MAX).read_to_vec();
        let body = body.map_err(|error| self.unanswered("gave no whole answer", error))?;
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let field = |name| json[name].as_str().map(str::trim).filter(|token| !token.is_empty());
        let token = field("access_token").or(field("id_token"));
        let Some(token) = token.filter(|_| answer.status().is_success()) else {
            return Err(self.refused(answer.status(), &json));
        };
        // Some servers write `expires_in` as a string, some as 0 for no limit, and some not at all.
        let seconds = &json["expires_in"];
        let seconds = seconds.as_u64().or_else(|| seconds.as_str()?.parse().ok());
        let stated = seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        let stated = stated.into_iter().chain(self.lifetime_max).min();
        Ok(BearerToken::new(token, jwt::lifetime(token, stated)))
    }
}

fn failure(cause: Cause, is_outage: bool) -> BoxError {
    if is_outage { Box::new(Outage(cause)) } else { Box::new(cause) }
}
