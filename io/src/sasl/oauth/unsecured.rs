//! Tokens with no signature, which a broker takes until it is given a validator. Java makes them
//! from the login module's `unsecuredLogin*` options, and librdkafka from `sasl.oauthbearer.config`.

use std::time::Duration;

use kuring_core::config::Sasl;
use kuring_core::types::error::Cause;
use serde_json::{Number, Value};

use super::jwt::{self, Claims};
use super::{check_extension, options};
use crate::sasl::{BearerToken, BoxError, TokenProvider};
use crate::security::revealed;

const DEFAULT_LIFETIME: Duration = Duration::from_secs(3600);

pub(super) struct Unsecured {
    claims: Claims,
    lifetime: Duration,
    extensions: Vec<(String, String)>,
}

impl Unsecured {
    /// `None` if the settings do not ask for such tokens.
    pub(super) fn from_settings(settings: &Sasl) -> Result<Option<Self>, Cause> {
        let is_default_handler = settings.login_handler.is_none()
            || settings.has_handler("OAuthBearerUnsecuredLoginCallbackHandler");
        let (made, source) = if settings.oauth.makes_unsecured_tokens {
            if settings.oauth.is_oidc_method {
                return Err(Cause::new(
                    "enable.sasl.oauthbearer.unsecure.jwt=true and sasl.oauthbearer.method=oidc \
                     name two sources of tokens; remove one",
                ));
            }
            let text = revealed(&settings.oauth.librdkafka_config).unwrap_or_default();
            (Self::as_librdkafka(text), "sasl.oauthbearer.config")
        } else if is_default_handler
            && options(settings).any(|(key, _)| key.starts_with("unsecuredLogin"))
        {
            (Self::as_java(settings), "the login module")
        } else {
            return Ok(None);
        };
        made.map(Some).map_err(|problem| format!("{source}: {problem}").into())
    }

    fn new() -> Self {
        Self { claims: Claims::new(), lifetime: DEFAULT_LIFETIME, extensions: Vec::new() }
    }

    fn as_java(settings: &Sasl) -> Result<Self, &'static str> {
        let (mut made, mut principal_claim) = (Self::new(), "sub");
        for (key, value) in options(settings) {
            let Some(key) = key.strip_prefix("unsecuredLogin") else { continue };
            let (kind, name) = key.split_once('_').unwrap_or((key, ""));
            let claim = match (kind, name) {
                ("PrincipalClaimName", "") if !value.trim().is_empty() => {
                    principal_claim = value.trim();
                    continue;
                }
                ("LifetimeSeconds", "") => {
                    made.lifetime = seconds(value)
                        .ok_or("unsecuredLoginLifetimeSeconds must be a whole number from 1 up")?;
                    continue;
                }
                (_, "") => continue,
                ("StringClaim", _) => Value::from(value),
                ("NumberClaim", _) => (value.trim().parse().ok().and_then(Number::from_f64))
                    .ok_or("an unsecuredLoginNumberClaim_* is not a number")?
                    .into(),
                // The first character is the separator.
                ("ListClaim", _) => match value.chars().next() {
                    Some(first) if value.len() > first.len_utf8() => {
                        value.split(first).skip(1).collect()
                    }
                    _ => Value::Array(Vec::new()),
                },
                _ => continue,
            };
            if ["iat", "exp"].contains(&name) {
                return Err(
                    "the claims iat and exp cannot be set; use unsecuredLoginLifetimeSeconds",
                );
            }
            made.claims.insert(name.to_owned(), claim);
        }
        let principal = made.claims.get(principal_claim).and_then(Value::as_str);
        if principal.is_none_or(|name| name.trim().is_empty()) {
            return Err(
                "an unsecured token needs a user; give unsecuredLoginStringClaim_sub, or the \
                        claim that unsecuredLoginPrincipalClaimName names",
            );
        }
        Ok(made)
    }

    fn as_librdkafka(text: &str) -> Result<Self, &'static str> {
        const FORM: &str = "expected principal=USER, and perhaps principalClaimName, scope, \
                            scopeClaimName, lifeSeconds and extension_NAME, with spaces between";
        let mut made = Self::new();
        let (mut principal_claim, mut scope_claim) = ("sub", "scope");
        let (mut principal, mut scopes) = ("", Vec::new());
        for pair in text.split_whitespace() {
            match pair.split_once('=').ok_or(FORM)? {
                ("principalClaimName", name) => principal_claim = name,
                ("scopeClaimName", name) => scope_claim = name,
                ("principal", name) => principal = name,
                ("scope", list) => scopes = list.split(',').filter(|it| !it.is_empty()).collect(),
                ("lifeSeconds", count) => {
                    made.lifetime =
                        seconds(count).ok_or("lifeSeconds must be a whole number from 1 up")?
                }
                (key, value) => {
                    let key = key.strip_prefix("extension_").ok_or(FORM)?;
                    check_extension(key, value)?;
                    made.extensions.push((key.to_owned(), value.to_owned()));
                }
            }
        }
        if principal.is_empty() {
            return Err(FORM);
        }
        made.claims.insert(principal_claim.to_owned(), principal.into());
        if !scopes.is_empty() {
            made.claims.insert(scope_claim.to_owned(), scopes.into());
        }
        Ok(made)
    }
}

impl TokenProvider for Unsecured {
    fn token(&mut self) -> Result<BearerToken, BoxError> {
        let (now, mut claims) = (jwt::unix_time(), self.claims.clone());
        for (name, time) in [("iat", now), ("exp", now + self.lifetime)] {
            claims.insert(name.to_owned(), (time.as_millis() as f64 / 1e3).into());
        }
        let header = Claims::from_iter([("alg".to_owned(), "none".into())]);
        let token = BearerToken::new(jwt::unsigned(header, claims) + ".", self.lifetime);
        Ok(self.extensions.iter().fold(token, |token, (key, value)| token.extension(key, value)))
    }
}

fn seconds(text: &str) -> Option<Duration> {
    let count = text.trim().parse::<u64>().ok().filter(|count| *count > 0)?;
    Some(Duration::from_secs(count.min(u32::MAX.into())))
}
