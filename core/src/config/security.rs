//! What the settings say of TLS and SASL, and the rules between them.

use std::fmt;

use super::given::Given;
use super::invalid;
use crate::types::error::Error;

/// The tables in `table/` describe each field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Security {
    pub uses_tls: bool,
    pub uses_sasl: bool,
    pub tls: Tls,
    pub sasl: Sasl,
}

/// The `ssl.*` settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Tls {
    pub truststore: Store,
    pub ca_path: Option<String>,
    pub ca_pem: Option<Secret>,
    pub keystore: Store,
    pub chain_path: Option<String>,
    pub chain_pem: Option<Secret>,
    pub key_path: Option<String>,
    pub key_pem: Option<Secret>,
    pub key_password: Option<Secret>,
    pub checks_names: bool,
    pub allows_1_2: bool,
    pub allows_1_3: bool,
    pub cipher_suites: Vec<String>,
}

/// A truststore or a keystore.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Store {
    pub path: Option<String>,
    pub password: Option<Secret>,
    pub is_pem: bool,
}

/// The `sasl.*` settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Sasl {
    pub mechanism: Option<Mechanism>,
    pub username: Option<Secret>,
    pub password: Option<Secret>,
    pub is_delegation_token: bool,
    pub token_url: Option<String>,
    pub token_ca_path: Option<String>,
    pub client_id: Option<Secret>,
    pub client_secret: Option<Secret>,
    pub scope: Option<String>,
    pub extensions: Vec<(String, Secret)>,
}

/// The value of `sasl.mechanism`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are the values of sasl.mechanism")]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
    OAuthBearer,
}

impl Mechanism {
    pub(super) const ALL: [Self; 4] =
        [Self::Plain, Self::ScramSha256, Self::ScramSha512, Self::OAuthBearer];

    /// As a broker spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }
}

/// Text that `Debug` does not show.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// Hides `text`.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The text itself.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

/// RFC 7628: nothing in an extension may pass for a separator, or for the token.
pub fn check_extension(key: &str, value: &str) -> Result<(), &'static str> {
    if key.is_empty() || key == "auth" || !key.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return Err("an extension's key must be ASCII letters, and not `auth`");
    }
    let is_allowed = |byte: u8| byte.is_ascii_graphic() || b" \t\r\n".contains(&byte);
    if value.is_empty() || !value.bytes().all(is_allowed) {
        return Err("an extension's value must be printable ASCII, and not empty");
    }
    Ok(())
}

impl Security {
    pub(super) fn check(&self, given: &Given<'_>, warnings: &mut Vec<String>) -> Result<(), Error> {
        for (is_used, prefix, protocols) in [
            (self.uses_tls, "ssl.", "SSL or SASL_SSL"),
            (self.uses_sasl, "sasl.", "SASL_SSL or SASL_PLAINTEXT"),
        ] {
            let Some(key) = given.first_with_prefix(prefix).filter(|_| !is_used) else { continue };
            let problem = format!("{key} has no effect unless security.protocol is {protocols}");
            // Whoever has not named a protocol has probably forgotten to, and would send in clear.
            if !given.has("security.protocol") {
                return Err(invalid(format!("{problem}; set that, or remove the key")));
            }
            warnings.push(problem);
        }
        if self.uses_tls {
            self.tls.check().map_err(invalid)?;
        }
        if self.uses_sasl {
            self.sasl.check().map_err(invalid)?;
        }
        Ok(())
    }
}

impl Tls {
    fn check(&self) -> Result<(), &'static str> {
        let count = |given: &[bool]| given.iter().filter(|is_given| **is_given).count();
        let has_store = self.keystore.path.is_some();
        let chains = count(&[has_store, self.chain_path.is_some(), self.chain_pem.is_some()]);
        let keys = count(&[has_store, self.key_path.is_some(), self.key_pem.is_some()]);
        let roots = [self.truststore.path.is_some(), self.ca_path.is_some(), self.ca_pem.is_some()];
        if count(&roots) > 1 {
            Err("give only one of ssl.truststore.location, ssl.truststore.certificates and \
                 ssl.ca.location")
        } else if chains > 1 || keys > 1 {
            Err("the client's certificate or key is given twice; keep ssl.keystore.location, or \
                 ssl.certificate.location and ssl.key.location, or \
                 ssl.keystore.certificate.chain and ssl.keystore.key")
        } else if chains < keys {
            Err("the client's key has no certificate; give ssl.certificate.location or \
                 ssl.keystore.certificate.chain")
        } else if keys < chains {
            Err("the client's certificate has no key; give ssl.key.location or ssl.keystore.key")
        } else if !(self.allows_1_2 || self.allows_1_3) {
            Err("ssl.protocol=TLSv1.2 rules out all of ssl.enabled.protocols; remove one of them")
        } else {
            Ok(())
        }
    }
}

impl Sasl {
    fn check(&self) -> Result<(), &'static str> {
        let has_login = self.username.is_some() && self.password.is_some();
        let has_client = self.client_id.is_some() && self.client_secret.is_some();
        match self.mechanism {
            None => Err("sasl.mechanism is required, since kuring lacks Java's default, GSSAPI; \
                         give PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"),
            Some(Mechanism::OAuthBearer) if self.token_url.is_some() && !has_client => {
                Err("sasl.oauthbearer.token.endpoint.url needs \
                     sasl.oauthbearer.client.credentials.client.id and .client.secret, or clientId \
                     and clientSecret in sasl.jaas.config")
            }
            Some(Mechanism::OAuthBearer) => Ok(()),
            Some(_) if has_login => Ok(()),
            Some(_) => Err("this sasl.mechanism needs a user and a password; give sasl.username \
                            and sasl.password, or sasl.jaas.config"),
        }
    }
}
