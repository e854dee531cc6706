//! The work of Strimzi's `JaasClientOauthLoginCallbackHandler`, from its `oauth.*` options.

use std::env;
use std::time::Duration;

use kuring_core::config::{Sasl, Secret};
use kuring_core::types::error::Cause;

use super::module;
use super::stored::Stored;
use crate::sasl::TokenProvider;
use crate::sasl::text_file::TextFile;

struct Options<'a>(&'a Sasl);

pub(super) fn provider(settings: &Sasl) -> Result<Box<dyn TokenProvider>, Cause> {
    let options = Options(settings);
    let lifetime_max = options.seconds("oauth.max.token.expiry.seconds")?;
    match options.stored("oauth.access.token", "oauth.access.token.location") {
        Some(token) => token.into_provider(lifetime_max),
        #[cfg(feature = "oidc")]
        None => options.endpoint(lifetime_max)?.into_provider(),
        #[cfg(not(feature = "oidc"))]
        None => Err(crate::security::lacks("oauth.token.endpoint.uri", "oidc").into()),
    }
}

impl Options<'_> {
    /// As in Strimzi, a system property or a variable such as `OAUTH_CLIENT_ID` beats the module.
    fn get(&self, key: &str) -> Option<String> {
        (self.0.system_property(key).map(str::to_owned))
            .or_else(|| env::var(key.to_ascii_uppercase().replace('.', "_")).ok())
            .or_else(|| env::var(key).ok())
            .or_else(|| module(self.0)?.option(key).map(str::to_owned))
    }

    fn stored(&self, key: &str, path_key: &'static str) -> Option<Stored> {
        let file = self.get(path_key).map(|path| Stored::File(TextFile::new(path_key, &path)));
        file.or_else(|| Some(Stored::Given(Secret::new(self.get(key)?))))
    }

    /// A number below 1 stands for none.
    fn seconds(&self, key: &str) -> Result<Option<Duration>, Cause> {
        let Some(text) = self.get(key) else { return Ok(None) };
        let count: i32 =
            text.trim().parse().map_err(|_| format!("{key} must be a whole number"))?;
        Ok(u64::try_from(count).ok().filter(|count| *count > 0).map(Duration::from_secs))
    }
}

#[cfg(feature = "oidc")]
mod requests {
    use super::*;
    use crate::net::tls::jvm_stores;
    use crate::sasl::oauth::assertion::Assertion;
    use crate::sasl::oauth::endpoint::Endpoint;
    use crate::sasl::oauth::grant::{CLIENT_ASSERTION_TYPE, Grant};
    use crate::sasl::oauth::https::Trust;
    use crate::sasl::oauth::proxy::Proxy;

    const URL_KEY: &str = "oauth.token.endpoint.uri";
    const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

    impl Options<'_> {
        pub(super) fn endpoint(&self, lifetime_max: Option<Duration>) -> Result<Endpoint, Cause> {
            let url = Endpoint::parse_url(URL_KEY, &self.required(URL_KEY)?)?;
            let timeout = |key| self.seconds(key).map(|given| given.unwrap_or(DEFAULT_TIMEOUT));
            let accepts = self.get("oauth.include.accept.header").unwrap_or_default();
            let is_off = |word: &&str| accepts.eq_ignore_ascii_case(word);
            Ok(Endpoint {
                key: URL_KEY,
                proxy: Proxy::of_properties(self.0, url.scheme_str().unwrap_or_default()),
                url,
                follows_redirects: true,
                grant: Some(self.grant()?),
                trust: self.trust(),
                connect_timeout: timeout("oauth.connect.timeout.seconds")?,
                read_timeout: timeout("oauth.read.timeout.seconds")?,
                sends_accept: !["false", "no", "n", "0"].iter().any(is_off),
                lifetime_max,
            })
        }

        fn grant(&self) -> Result<Grant, Cause> {
            let id = self.required("oauth.client.id")?;
            let secret = self.get("oauth.client.secret");
            let client_grant = self.get("oauth.client.credentials.grant.type");
            let client_grant = Grant::new(client_grant.as_deref().unwrap_or("client_credentials"));
            let refresh = self.stored("oauth.refresh.token", "oauth.refresh.token.location");
            let assertion =
                self.stored("oauth.client.assertion", "oauth.client.assertion.location");
            let grant = if let Some(token) = refresh {
                let grant = Grant::new("refresh_token")
                    .proof("refresh_token", Assertion::Stored(token))
                    .field("client_id", Some(&id));
                secret.iter().fold(grant, |grant, secret| grant.basic(&id, secret))
            } else if let Some(user) = self.get("oauth.password.grant.username") {
                Grant::new("password")
                    .field("username", Some(user))
                    .field("password", Some(self.required("oauth.password.grant.password")?))
                    .basic(&id, &secret.unwrap_or_default())
            } else if let Some(secret) = secret {
                client_grant.basic(&id, &secret)
            } else if let Some(assertion) = assertion {
                let kind = self.get("oauth.client.assertion.type");
                let kind = kind.as_deref().unwrap_or(CLIENT_ASSERTION_TYPE);
                client_grant
                    .field("client_id", Some(&id))
                    .proof("client_assertion", Assertion::Stored(assertion))
                    .field("client_assertion_type", Some(kind))
            } else {
                return Err(Cause::new(
                    "Strimzi's handler needs oauth.client.secret, oauth.client.assertion, \
                     oauth.refresh.token or oauth.password.grant.username in sasl.jaas.config",
                ));
            };
            let (scope, audience) = (self.get("oauth.scope"), self.get("oauth.audience"));
            Ok(grant.field("scope", scope).field("audience", audience))
        }

        fn trust(&self) -> Trust {
            let given = |key: &str| Some((key.to_owned(), self.get(&format!("oauth.{key}"))?));
            let mut trust = Trust { source: "the oauth.ssl.* options", ..Trust::default() };
            if let Some(text) = given("ssl.truststore.certificates") {
                trust.settings.push(text);
            } else if given("ssl.truststore.location").is_some() {
                let parts = ["location", "password", "type"].iter();
                trust
                    .settings
                    .extend(parts.filter_map(|it| given(&format!("ssl.truststore.{it}"))));
            } else {
                trust.truststore = jvm_stores::truststore(self.0);
                trust.keystore = jvm_stores::keystore(self.0);
            }
            let name_check = given("ssl.endpoint.identification.algorithm");
            trust.settings.extend(name_check.filter(|(_, algorithm)| algorithm.is_empty()));
            trust
        }

        fn required(&self, key: &str) -> Result<String, Cause> {
            let missing = || format!("Strimzi's handler needs {key} in sasl.jaas.config").into();
            self.get(key).ok_or_else(missing)
        }
    }
}
