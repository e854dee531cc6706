//! Works out from the settings where the tokens of OAUTHBEARER come from.
//!
//! In Java a callback handler class gets them. This module does the work of the handlers that it
//! knows: Kafka's two, and Strimzi's. For any other, a token provider or a `file:` URL serves.

#[cfg(feature = "oidc")]
mod assertion;
#[cfg(feature = "oidc")]
mod endpoint;
#[cfg(feature = "oidc")]
mod forwarding;
#[cfg(feature = "oidc")]
mod grant;
#[cfg(feature = "oidc")]
mod https;
mod jwt;
#[cfg(feature = "oidc")]
mod kafka;
#[cfg(feature = "oidc")]
mod proxy;
#[cfg(feature = "oidc")]
mod redirect;
mod stored;
mod strimzi;
mod unsecured;

use std::fmt;

use kuring_core::base::text::quoted;
use kuring_core::config::{Config, LoginModule, MetadataService, Sasl, Secret};
use kuring_core::types::error::Cause;

use self::stored::Stored;
use super::text_file::{TextFile, path_in_url};
use super::{TokenProvider, cloud};
use crate::security::revealed;

const URL_KEY: &str = "sasl.oauthbearer.token.endpoint.url";
const OTHER_SOURCES: &str = "keep a token in a file and set \
                             sasl.oauthbearer.token.endpoint.url=file:///PATH, or in a program \
                             use Builder::token_provider";

/// A failure of a token endpoint that is likely to pass.
#[derive(Debug)]
#[cfg_attr(not(feature = "oidc"), allow(dead_code))]
pub(super) struct Outage(pub(super) Cause);

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Outage {}

/// The source of tokens. `given` is the program's own.
pub(super) fn provider(
    config: &Config,
    given: Option<Box<dyn TokenProvider>>,
) -> Result<Box<dyn TokenProvider>, Cause> {
    let settings = &config.security.sasl;
    let (url, service) = (revealed(&settings.oauth.token_url), settings.oauth.metadata_service);
    let foreign_class = foreign_class(settings);
    if let Some(given) = given {
        // A class that the provider stands in for may have read the URL itself.
        return match url.is_some() && foreign_class.is_none() && service.is_none() {
            true => Err(format!("give {URL_KEY} or Builder::token_provider, and not both").into()),
            false => Ok(given),
        };
    }
    if let Some(unsecured) = unsecured::Unsecured::from_settings(settings)? {
        return Ok(Box::new(unsecured));
    }
    if let Some(path) = url.and_then(path_in_url) {
        return Stored::File(TextFile::new(URL_KEY, path)).into_provider(None);
    }
    if settings.has_handler("JaasClientOauthLoginCallbackHandler") {
        return strimzi::provider(settings);
    }
    if cloud::has_msk_handler(settings) {
        return cloud::msk_token_provider(config);
    }
    let cannot_run = |class| format!("kuring cannot run the Java class {}", quoted(class));
    let what = match (url, service, foreign_class) {
        (_, Some(MetadataService::AwsIam), _) => {
            "sasl.oauthbearer.metadata.authentication.type=aws_iam makes no tokens itself".into()
        }
        (None, None, None) => format!("sasl.mechanism=OAUTHBEARER needs {URL_KEY}"),
        (None, None, Some(class)) => cannot_run(class),
        (_, _, None) => return endpoint(settings),
        (_, _, Some(class)) => match endpoint(settings) {
            Ok(endpoint) => {
                tracing::warn!("{}, so it asks {URL_KEY} as Kafka's own does", cannot_run(class));
                return Ok(endpoint);
            }
            Err(why) => format!("{}, and without it {why}", cannot_run(class)),
        },
    };
    Err(format!("{what}; to use tokens from elsewhere, {OTHER_SOURCES}").into())
}

#[cfg(feature = "oidc")]
fn endpoint(settings: &Sasl) -> Result<Box<dyn TokenProvider>, Cause> {
    kafka::endpoint(settings)?.into_provider()
}

#[cfg(not(feature = "oidc"))]
fn endpoint(_: &Sasl) -> Result<Box<dyn TokenProvider>, Cause> {
    Err(crate::security::lacks(URL_KEY, "oidc").into())
}

/// The class that would get the tokens in Java, unless it is Kafka's own.
fn foreign_class(settings: &Sasl) -> Option<&str> {
    const OF_KAFKA: [&str; 6] = [
        "OAuthBearerLoginCallbackHandler",
        "OAuthBearerUnsecuredLoginCallbackHandler",
        "DefaultJwtRetriever",
        "ClientCredentialsJwtRetriever",
        "JwtBearerJwtRetriever",
        "FileJwtRetriever",
    ];
    let classes = settings.login_handler.iter().chain(&settings.oauth.retriever_class);
    classes.map(String::as_str).find(|class| !OF_KAFKA.iter().any(|name| is_class(class, name)))
}

fn is_class(class: &str, simple_name: &str) -> bool {
    class.rsplit('.').next() == Some(simple_name)
}

/// The login module whose options a handler is given.
fn module(settings: &Sasl) -> Option<&LoginModule> {
    settings.module("OAuthBearerLoginModule").or(settings.modules.first())
}

fn options(settings: &Sasl) -> impl Iterator<Item = (&str, &str)> {
    module(settings).into_iter().flat_map(LoginModule::options)
}

/// The SASL extensions that go with every token. Of two with one key, the later wins.
pub(super) fn extensions(settings: &Sasl) -> Result<Vec<(String, Secret)>, Cause> {
    const PREFIXES: [&str; 3] = ["extension_", "unsecuredLoginExtension_", "oauth.sasl.extension."];
    let mut extensions = Vec::new();
    let mut add = |source: &str, key: &str, value: &str| {
        check_extension(key, value).map_err(|problem| format!("{source}: {problem}"))?;
        extensions.push((key.to_owned(), Secret::new(value)));
        Ok::<_, Cause>(())
    };
    for (key, value) in options(settings) {
        if let Some(key) = PREFIXES.iter().find_map(|prefix| key.strip_prefix(prefix)) {
            add("the login module", key, value)?;
        }
    }
    // In librdkafka a backslash keeps a comma in a value. No valid value has a NUL.
    let list = revealed(&settings.oauth.extensions).unwrap_or_default().replace("\\,", "\0");
    for pair in list.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        add("sasl.oauthbearer.extensions", key.trim(), &value.trim().replace('\0', ","))?;
    }
    Ok(extensions)
}

/// RFC 7628: nothing in an extension may pass for a separator, or for the token.
pub(super) fn check_extension(key: &str, value: &str) -> Result<(), &'static str> {
    if key.is_empty() || key == "auth" || !key.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return Err("an extension's key must be ASCII letters, and not `auth`");
    }
    let is_allowed = |byte: u8| byte.is_ascii_graphic() || b" \t\r\n".contains(&byte);
    if value.is_empty() || !value.bytes().all(is_allowed) {
        return Err("an extension's value must be printable ASCII, and not empty");
    }
    Ok(())
}
