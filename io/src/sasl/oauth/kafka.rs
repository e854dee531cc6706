//! The token request that the `sasl.oauthbearer.*` keys describe, as Kafka's
//! `OAuthBearerLoginCallbackHandler` and librdkafka make it.

use std::env;
use std::time::Duration;

use kuring_core::config::{MetadataService, Sasl};
use kuring_core::types::error::Cause;

use super::assertion::Assertion;
use super::endpoint::Endpoint;
use super::grant::{CLIENT_ASSERTION_TYPE, Grant, encoded};
use super::https::Trust;
use super::proxy::Proxy;
use super::{URL_KEY, is_class, module, options};
use crate::net::tls::jvm_stores;
use crate::security::revealed;

/// librdkafka's. Java waits without end.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
const AZURE_IMDS_URL: &str = "http://169.254.169.254/metadata/identity/oauth2/token";

pub(super) fn endpoint(settings: &Sasl) -> Result<Endpoint, Cause> {
    let oauth = &settings.oauth;
    let url = revealed(&oauth.token_url);
    let (url, grant) = match oauth.metadata_service {
        Some(MetadataService::AzureImds) => (azure_url(url, settings)?, None),
        _ => (url.unwrap_or_default().to_owned(), Some(grant(settings)?)),
    };
    let url = Endpoint::parse_url(URL_KEY, &url)?;
    // Java asks an endpoint only with a handler, and librdkafka only with `method=oidc`. The secret
    // goes no way that the client whose settings these are would not send it. Azure's metadata
    // service is on this machine's link, where no proxy can reach it.
    let (is_for_java, scheme) =
        (settings.login_handler.is_some(), url.scheme_str().unwrap_or_default());
    let of_variables = || Proxy::of_variables(|name| env::var(name).ok(), scheme);
    let proxy = Proxy::of_properties(settings, scheme)
        .or_else(|| oauth.is_oidc_method.then(of_variables)?)
        .filter(|_| grant.is_some());
    Ok(Endpoint {
        key: URL_KEY,
        url,
        proxy,
        follows_redirects: is_for_java && grant.is_some(),
        grant,
        trust: trust(settings),
        connect_timeout: oauth.connect_timeout.unwrap_or(DEFAULT_TIMEOUT),
        read_timeout: oauth.read_timeout.unwrap_or(DEFAULT_TIMEOUT),
        sends_accept: true,
        lifetime_max: None,
    })
}

fn grant(settings: &Sasl) -> Result<Grant, Cause> {
    let oauth = &settings.oauth;
    let option = |key| module(settings)?.option(key).map(str::trim).filter(|it| !it.is_empty());
    let id = revealed(&oauth.client_id).or(option("clientId"));
    let secret = revealed(&oauth.client_secret).or(option("clientSecret"));
    let scope = oauth.scope.as_deref().or(option("scope"));

    let retriever = oauth.retriever_class.as_deref().unwrap_or_default();
    if oauth.is_jwt_bearer_grant || is_class(retriever, "JwtBearerJwtRetriever") {
        return Ok(Grant::new("urn:ietf:params:oauth:grant-type:jwt-bearer")
            .proof("assertion", Assertion::new(&oauth.assertion)?)
            .field("scope", scope));
    }
    // Java prefers an assertion to a secret. librdkafka has none in this grant.
    let has_assertion = oauth.assertion.path.is_some() || oauth.assertion.issuer.is_some();
    if has_assertion && !(oauth.is_oidc_method && secret.is_some()) {
        return Ok(Grant::new("client_credentials")
            .field("client_assertion_type", Some(CLIENT_ASSERTION_TYPE))
            .proof("client_assertion", Assertion::new(&oauth.assertion)?)
            .field("client_id", id)
            .field("scope", scope));
    }
    let (Some(id), Some(secret)) = (id, secret) else {
        return Err(Cause::new(
            "sasl.oauthbearer.token.endpoint.url needs sasl.oauthbearer.client.credentials.client.id \
             and .client.secret, or clientId and clientSecret in sasl.jaas.config, or \
             sasl.oauthbearer.assertion.file or .assertion.claim.iss",
        ));
    };
    let grant = Grant::new("client_credentials");
    Ok(match oauth.encodes_credentials {
        true => grant.basic(&encoded(id), &encoded(secret)).field("scope", scope),
        // People count on this: they write the scope encoded, or add `&audience=...` to it.
        false => grant.basic(id, secret).field_as_written("scope", scope),
    })
}

fn azure_url(given: Option<&str>, settings: &Sasl) -> Result<String, Cause> {
    let pairs = revealed(&settings.oauth.librdkafka_config).unwrap_or_default().split(',');
    let mut queries = pairs.filter_map(|pair| pair.trim().strip_prefix("query="));
    match (given, queries.find(|query| !query.is_empty())) {
        (Some(url), None) => Ok(url.to_owned()),
        (url, Some(query)) => {
            let url = url.unwrap_or(AZURE_IMDS_URL);
            Ok(format!("{url}{}{query}", if url.contains('?') { '&' } else { '?' }))
        }
        (None, None) => Err(Cause::new(
            "sasl.oauthbearer.metadata.authentication.type=azure_imds needs \
             sasl.oauthbearer.config=query=api-version=...&resource=...",
        )),
    }
}

/// The brokers' `ssl.*` keys play no part, in Java or in librdkafka.
fn trust(settings: &Sasl) -> Trust {
    // Java takes only the stores from these options, and always checks the endpoint's name.
    const STORES: [&str; 3] = ["ssl.truststore.", "ssl.keystore.", "ssl.key.password"];
    let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
    let of_module =
        options(settings).filter(|(key, _)| STORES.iter().any(|it| key.starts_with(it)));
    let mut given: Vec<_> = of_module.map(owned).collect();
    let has_truststore = given.iter().any(|(key, _)| {
        ["ssl.truststore.location", "ssl.truststore.certificates"].contains(&key.as_str())
    });
    let mut truststore = None;
    let source = match (settings.oauth.ca_path.as_deref(), revealed(&settings.oauth.ca_pem)) {
        (None, None) if has_truststore => "the ssl.* options of sasl.jaas.config",
        (None, None) => {
            truststore = jvm_stores::truststore(settings);
            "https.ca.location, or the ssl.* options of sasl.jaas.config"
        }
        (path, text) => {
            given.extend(path.map(|path| owned(("ssl.ca.location", path))));
            given.extend(text.map(|text| owned(("ssl.ca.pem", text))));
            "https.ca.location or https.ca.pem"
        }
    };
    Trust { source, settings: given, truststore, keystore: None }
}
