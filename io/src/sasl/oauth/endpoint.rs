//! Asks an OAuth token endpoint for a token, over HTTP.

use std::time::Duration;

use kuring_core::base::text::quoted;
use kuring_core::types::error::Cause;
use serde_json::Value;
use ureq::config::AutoHeaderValue;
use ureq::http::{Request, Response, StatusCode, Uri, request};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    ConnectProxyConnector, Connector, SocksConnector, TcpConnector,
};
use ureq::{Agent, Body, ProxyProtocol};

use super::forwarding::{self, ForwardingConnector};
use super::grant::Grant;
use super::https::{TlsConnector, Trust};
use super::proxy::Proxy;
use super::redirect::{Hop, REQUESTS_MAX};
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
    pub(super) proxy: Option<Proxy>,
    pub(super) follows_redirects: bool,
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
        self.client(&self.url)?;
        self.grant.as_ref().map(Grant::form).transpose()?;
        Ok(Box::new(self))
    }

    fn proxy_for(&self, url: &Uri) -> Option<&Proxy> {
        self.proxy.as_ref().filter(|proxy| proxy.serves(url.host().unwrap_or_default()))
    }

    /// Makes an HTTP client, and begins its request. Each request gets a new client, so that renewed
    /// certificates are read.
    fn client(&self, url: &Uri) -> Result<(Agent, request::Builder), Cause> {
        let is_secure = url.scheme_str() == Some("https");
        let for_endpoint = is_secure.then(|| self.trust.load()).transpose()?;
        let proxy = self.proxy_for(url).map(Proxy::server).transpose()?;
        let protocol = proxy.as_ref().map(ureq::Proxy::protocol);
        let on_socket = match protocol {
            None => for_endpoint.clone(),
            // As in curl, a proxy is known by the system's roots and gets no client certificate.
            Some(ProxyProtocol::Https) => {
                Some(Trust { source: "the HTTPS proxy", ..Trust::default() }.load()?)
            }
            Some(_) => None,
        };
        let is_forwarded =
            !is_secure && matches!(protocol, Some(ProxyProtocol::Http | ProxyProtocol::Https));
        let (request, tunnel) = match proxy {
            Some(proxy) if is_forwarded => (forwarding::request(url, &proxy), None),
            proxy => (Request::builder().uri(url), proxy),
        };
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
            .proxy(tunnel);
        let connector =
            ().chain(SocksConnector::default())
                .chain(ConnectProxyConnector::default())
                .chain(TcpConnector::default())
                .chain(TlsConnector { on_socket, in_tunnel: for_endpoint })
                .chain(ForwardingConnector::new(is_forwarded.then_some(url)));
        Ok((Agent::with_parts(config.build(), connector, DefaultResolver::default()), request))
    }

    fn ask(&self, hop: &Hop) -> Result<Response<Body>, BoxError> {
        let (agent, request) = self.client(&hop.url)?;
        let answer = match &self.grant {
            None => agent.run(request.header("Metadata", "true").body(())?),
            Some(grant) if hop.has_form => {
                let request = (grant.authorization.iter().filter(|_| hop.has_authorization))
                    .fold(request, |request, value| request.header("Authorization", value))
                    .method("POST")
                    .header("Cache-Control", "no-cache")
                    .header("Content-Type", "application/x-www-form-urlencoded");
                agent.run(request.body(grant.form()?)?)
            }
            Some(_) => agent.run(request.body(())?),
        };
        answer.map_err(|error| self.unanswered(hop, "cannot be reached", error))
    }

    /// The answer that is no redirect to be followed, and the request that got it.
    fn last_answer(&self) -> Result<(Hop, Response<Body>), BoxError> {
        let mut hop = Hop::first(self.url.clone());
        for _ in 0..REQUESTS_MAX {
            let answer = self.ask(&hop)?;
            let location = answer.headers().get("Location").filter(|_| self.follows_redirects);
            match location.and_then(|it| hop.redirected(answer.status(), it.to_str().ok()?)) {
                Some(next) => hop = next,
                None => return Ok((hop, answer)),
            }
        }
        Err(Cause::new(format!("{} redirects {REQUESTS_MAX} times; check it", self.key)).into())
    }

    /// The endpoint, and the way to it, for a message.
    fn name(&self, hop: &Hop) -> String {
        let redirect = if hop.url == self.url { "" } else { ", after a redirect," };
        let proxy = self.proxy_for(&hop.url).map(|it| format!(" (through {})", it.source));
        format!("{}{}{redirect}", self.key, proxy.unwrap_or_default())
    }

    fn unanswered(&self, hop: &Hop, what: &str, error: ureq::Error) -> BoxError {
        let is_tls = match &error {
            ureq::Error::Io(error) => error.get_ref().is_some_and(|it| it.is::<rustls::Error>()),
            error => matches!(error, ureq::Error::Rustls(_)),
        };
        let advice = if is_tls { format!("; check {}", self.trust.source) } else { String::new() };
        let is_outage = !is_tls && !matches!(error, ureq::Error::BodyExceedsLimit(_));
        let cause = Cause::new(format!("{} {what}: {error}{advice}", self.name(hop)));
        failure(cause.with_source(error), is_outage)
    }

    fn refused(&self, hop: &Hop, status: StatusCode, json: &Value) -> BoxError {
        let advice = match status {
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => "check the proxy's user and password",
            _ if status.is_redirection() || !hop.has_authorization => {
                "give the URL that it redirects to"
            }
            _ => "check it, the client's credentials, and the scope",
        };
        // Only the error's code is shown, since its description may repeat the secret.
        let code = json["error"].as_str().or(json["errorCode"].as_str());
        let cause = Cause::new(format!(
            "{} answered {status} with {}; {advice}",
            self.name(hop),
            code.map_or("no access_token".to_owned(), quoted)
        ));
        let is_busy =
            [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        failure(cause, is_busy || status.is_server_error())
    }
}

impl TokenProvider for Endpoint {
    fn token(&mut self) -> Result<BearerToken, BoxError> {
        let (hop, mut answer) = self.last_answer()?;
        let body = answer.body_mut().with_config().limit(ANSWER_LEN_MAX).read_to_vec();
        let body = body.map_err(|error| self.unanswered(&hop, "gave no whole answer", error))?;
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let field = |name| json[name].as_str().map(str::trim).filter(|token| !token.is_empty());
        let token = field("access_token").or(field("id_token"));
        let Some(token) = token.filter(|_| answer.status().is_success()) else {
            return Err(self.refused(&hop, answer.status(), &json));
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
