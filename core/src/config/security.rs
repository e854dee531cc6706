//! What the settings say of the security protocol and of SASL, and the rules between them.

use std::fmt;

use super::{LoginModule, Tls, invalid};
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

/// The `sasl.*` settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Sasl {
    pub mechanism: MechanismName,
    pub modules: Vec<LoginModule>,
    pub login_handler: Option<String>,
    pub client_handler: Option<String>,
    pub login_class: Option<String>,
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
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are the values of sasl.mechanism")]
pub enum MechanismName {
    Plain,
    ScramSha256,
    ScramSha512,
    OAuthBearer,
    #[default]
    Gssapi,
    AwsMskIam,
    /// One that the program has to bring.
    Other(String),
}

impl MechanismName {
    /// The mechanisms that kuring has.
    pub const BUILT_IN: [Self; 6] = [
        Self::Plain,
        Self::ScramSha256,
        Self::ScramSha512,
        Self::OAuthBearer,
        Self::Gssapi,
        Self::AwsMskIam,
    ];

    /// As a broker spells it.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
            Self::OAuthBearer => "OAUTHBEARER",
            Self::Gssapi => "GSSAPI",
            Self::AwsMskIam => "AWS_MSK_IAM",
            Self::Other(name) => name,
        }
    }

    /// What to check when a broker refuses the login.
    pub(crate) fn credentials(&self) -> &'static str {
        match self {
            Self::Plain | Self::ScramSha256 | Self::ScramSha512 => {
                "sasl.username and sasl.password, or sasl.jaas.config"
            }
            Self::OAuthBearer => "the token provider, or the sasl.oauthbearer.* keys",
            Self::Gssapi => "the Kerberos principal, and sasl.kerberos.service.name",
            Self::AwsMskIam => "the AWS credentials, and their IAM policy",
            Self::Other(_) => "the mechanism's credentials",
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
    pub(super) fn check(&self) -> Result<(), Error> {
        if self.uses_tls {
            self.tls.check().map_err(invalid)?;
        }
        Ok(())
    }
}

impl Sasl {
    /// The first login module whose class has this simple name.
    pub fn module(&self, name: &str) -> Option<&LoginModule> {
        self.modules.iter().find(|module| module.is(name))
    }

    /// Whether the class of either callback handler has this simple name.
    pub fn has_handler(&self, name: &str) -> bool {
        let mut classes = self.login_handler.iter().chain(&self.client_handler);
        classes.any(|class| super::jaas::simple_name(class) == name)
    }

    /// Checks that a built-in mechanism has its credentials. A program's own needs none, so this is
    /// not a part of parsing.
    pub fn check(&self) -> Result<(), String> {
        use MechanismName::*;
        let has_login = self.username.is_some() && self.password.is_some();
        let has_client = self.client_id.is_some() && self.client_secret.is_some();
        let names = MechanismName::BUILT_IN.map(|name| name.as_str().to_owned()).join(", ");
        match &self.mechanism {
            Gssapi if !self.modules.is_empty() && self.module("Krb5LoginModule").is_none() => {
                Err(format!(
                    "sasl.mechanism is GSSAPI, as it is by default, but the login module is not \
                     Kerberos's; give one of {names}"
                ))
            }
            OAuthBearer if self.token_url.is_some() && !has_client => {
                Err("sasl.oauthbearer.token.endpoint.url needs \
                     sasl.oauthbearer.client.credentials.client.id and .client.secret, or clientId \
                     and clientSecret in sasl.jaas.config"
                    .into())
            }
            Plain | ScramSha256 | ScramSha512 if !has_login => {
                Err("this sasl.mechanism needs a user and a password; give sasl.username and \
                     sasl.password, or sasl.jaas.config"
                    .into())
            }
            Other(name) => Err(format!(
                "sasl.mechanism={name}: expected one of {names}; a program can add another with \
                 Builder::sasl_mechanism"
            )),
            _ => Ok(()),
        }
    }
}
