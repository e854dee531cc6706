//! What the settings say of the security protocol and of SASL, and the rules between them.

use std::fmt;

use super::{LoginModule, OAuth, Tls, invalid};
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
    pub kerberos: super::Kerberos,
    pub login_handler: Option<String>,
    pub client_handler: Option<String>,
    pub login_class: Option<String>,
    pub username: Option<Secret>,
    pub password: Option<Secret>,
    pub is_delegation_token: bool,
    pub jaas_path: Option<String>,
    /// Java's system properties, which no key sets.
    pub system_properties: Vec<(String, Secret)>,
    pub oauth: OAuth,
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

/// The `-DNAME=VALUE` among a JVM's options, which spaces separate.
pub fn system_properties(options: &str) -> Vec<(String, Secret)> {
    // Compose and systemd files often leave quotes in the variable.
    const QUOTES: [char; 2] = ['"', '\''];
    let property = |option: &str| {
        let (name, value) = option.trim_matches(QUOTES).strip_prefix("-D")?.split_once('=')?;
        Some((name.to_owned(), Secret::new(value.trim_matches(QUOTES))))
    };
    options.split_whitespace().filter_map(property).collect()
}

/// Sets a user or a password that may have been given already, under another key.
pub(super) fn fill_credential(field: &mut Option<Secret>, text: &str) -> Result<(), String> {
    // PLAIN separates the user from the password with a NUL.
    if text.contains('\0') {
        return Err("expected no NUL character".into());
    }
    if !text.is_empty() && field.get_or_insert_with(|| Secret::new(text)).reveal() != text {
        return Err("sasl.jaas.config gives another value for the same thing; remove one".into());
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
    /// Takes the login modules. Where several name a user, Java picks a name and a password in the
    /// order of their hashes. Here the mechanism's own module gives both, or else the first.
    pub fn use_modules(&mut self, modules: Vec<LoginModule>) -> Result<(), String> {
        let is_plain = self.mechanism == MechanismName::Plain;
        let own = if is_plain { "PlainLoginModule" } else { "ScramLoginModule" };
        let rank = |module: &&LoginModule| (module.option("username").is_none(), !module.is(own));
        if let Some(module) = modules.iter().min_by_key(rank) {
            let option = |key| module.option(key).unwrap_or_default();
            fill_credential(&mut self.username, option("username"))?;
            fill_credential(&mut self.password, option("password"))?;
            self.is_delegation_token = option("tokenauth").eq_ignore_ascii_case("true");
        }
        self.modules = modules;
        Ok(())
    }

    /// The value of one of Java's system properties. Of two, the later wins.
    pub fn system_property(&self, name: &str) -> Option<&str> {
        let found = self.system_properties.iter().rfind(|(given, _)| given == name);
        found.map(|(_, value)| value.reveal())
    }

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
        let names = MechanismName::BUILT_IN.map(|name| name.as_str().to_owned()).join(", ");
        match &self.mechanism {
            Gssapi if !self.modules.is_empty() && self.module("Krb5LoginModule").is_none() => {
                Err(format!(
                    "sasl.mechanism is GSSAPI, as it is by default, but the login module is not \
                     Kerberos's; give one of {names}"
                ))
            }
            Plain | ScramSha256 | ScramSha512 if !has_login => {
                Err("this sasl.mechanism needs a user and a password; give sasl.username and \
                     sasl.password, or sasl.jaas.config, or a JAAS file in \
                     java.security.auth.login.config"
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
