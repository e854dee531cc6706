//! Logging in.

use super::DefaultValue::{Described, Value};
use super::Setting;
use crate::config::parse::{boolean, choice, if_given, secret};
use crate::config::security::check_extension;
use crate::config::{Config, MechanismName, Sasl, Secret, jaas};

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "sasl.mechanism",
        default: Value("GSSAPI"),
        apply: mechanism,
        help: "`PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER`, `GSSAPI` or \
               `AWS_MSK_IAM`. `Builder::sasl_mechanism` adds any other.",
    },
    Setting {
        key: "sasl.jaas.config",
        default: Described("none"),
        apply: login_module,
        help: "One of Kafka's login modules, with the options `username`, `password` and \
               `tokenauth`, or `clientId`, `clientSecret`, `scope` and `extension_*`.",
    },
    Setting {
        key: "sasl.username",
        default: Described("none"),
        apply: |c, v| fill(&mut c.security.sasl.username, credential(v)?),
        help: "librdkafka's, for PLAIN and SCRAM.",
    },
    Setting {
        key: "sasl.password",
        default: Described("none"),
        apply: |c, v| fill(&mut c.security.sasl.password, credential(v)?),
        help: "Likewise. Spaces around it are dropped; `sasl.jaas.config` can quote them.",
    },
    Setting {
        key: "sasl.oauthbearer.token.endpoint.url",
        default: Described("none"),
        apply: token_url,
        help: "Where to trade the client's id and secret for tokens. It needs the cargo feature \
               `oidc`. Without it, tokens come from `Builder::token_provider`.",
    },
    Setting {
        key: "sasl.oauthbearer.client.credentials.client.id",
        default: Described("none"),
        apply: |c, v| fill(&mut c.security.sasl.client_id, secret(v)?),
        help: "The client's id at that endpoint.",
    },
    Setting {
        key: "sasl.oauthbearer.client.credentials.client.secret",
        default: Described("none"),
        apply: |c, v| fill(&mut c.security.sasl.client_secret, secret(v)?),
        help: "Its secret.",
    },
    Setting {
        key: "sasl.oauthbearer.scope",
        default: Described("none"),
        apply: |c, v| fill(&mut c.security.sasl.scope, if_given(v)?),
        help: "The scope to ask that endpoint for.",
    },
    Setting {
        key: "sasl.oauthbearer.extensions",
        default: Described("none"),
        apply: |c, v| {
            v.split(',').filter(|pair| !pair.trim().is_empty()).try_for_each(|pair| {
                let (key, value) = pair.split_once('=').ok_or("expected KEY=VALUE,KEY=VALUE")?;
                extend(&mut c.security.sasl, key.trim(), value.trim())
            })
        },
        help: "librdkafka's: `KEY=VALUE` pairs with commas between, sent with every token.",
    },
    Setting {
        key: "https.ca.location",
        default: Described("the system's roots"),
        apply: |c, v| {
            if_given(v).map(|v| c.security.sasl.token_ca_path = v.filter(|path| path != "probe"))
        },
        help: "librdkafka's: as `ssl.ca.location`, for the token endpoint.",
    },
    Setting {
        key: "sasl.oauthbearer.method",
        default: Described("none"),
        apply: |_, v| choice(v, &[("oidc", ()), ("default", ())]),
        help: "librdkafka's `oidc` or `default`. The endpoint is used whenever it is given.",
    },
    Setting {
        key: "sasl.login.callback.handler.class",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| c.security.sasl.login_handler = v),
        help: "The Java class that gets the credentials. kuring does the work of those it knows.",
    },
    Setting {
        key: "sasl.client.callback.handler.class",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| c.security.sasl.client_handler = v),
        help: "Likewise.",
    },
    Setting {
        key: "sasl.login.class",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| c.security.sasl.login_class = v),
        help: "No effect: it is the Java class that runs the login module.",
    },
];

fn mechanism(config: &mut Config, text: &str) -> Result<(), String> {
    const NAME_LEN_MAX: usize = 64;
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if text.len() > NAME_LEN_MAX || !text.bytes().all(is_allowed) {
        return Err("expected a mechanism's name, such as PLAIN or SCRAM-SHA-512".into());
    }
    let mut known = MechanismName::BUILT_IN.into_iter();
    config.security.sasl.mechanism = match known.find(|it| it.as_str().eq_ignore_ascii_case(text)) {
        Some(known) => known,
        None if text.is_empty() => MechanismName::default(),
        None => MechanismName::Other(text.to_owned()),
    };
    Ok(())
}

fn login_module(config: &mut Config, text: &str) -> Result<(), String> {
    let sasl = &mut config.security.sasl;
    if text.is_empty() {
        return Ok(());
    }
    let module = jaas::parse(text)?;
    sasl.modules = vec![module.clone()];
    module.options().try_for_each(|(key, value)| match (key, key.strip_prefix("extension_")) {
        (_, Some(name)) => extend(sasl, name, value),
        ("username", _) => fill(&mut sasl.username, credential(value)?),
        ("password", _) => fill(&mut sasl.password, credential(value)?),
        ("tokenauth", _) => boolean(value).map(|is_token| sasl.is_delegation_token = is_token),
        ("clientId", _) => fill(&mut sasl.client_id, secret(value)?),
        ("clientSecret", _) => fill(&mut sasl.client_secret, secret(value)?),
        ("scope", _) => fill(&mut sasl.scope, if_given(value)?),
        // A Java login module passes over the options that it does not know.
        _ => Ok(()),
    })
}

/// PLAIN separates the user from the password with a NUL.
fn credential(text: &str) -> Result<Option<Secret>, String> {
    if text.contains('\0') { Err("expected no NUL character".into()) } else { secret(text) }
}

fn fill<T: PartialEq>(field: &mut Option<T>, value: Option<T>) -> Result<(), String> {
    if field.is_some() && value.is_some() && *field != value {
        return Err("sasl.jaas.config gives another value for the same thing; remove one".into());
    }
    *field = field.take().or(value);
    Ok(())
}

fn extend(sasl: &mut Sasl, key: &str, value: &str) -> Result<(), String> {
    check_extension(key, value)?;
    sasl.extensions.retain(|(earlier, _)| earlier != key);
    sasl.extensions.push((key.to_owned(), Secret::new(value)));
    Ok(())
}

fn token_url(config: &mut Config, text: &str) -> Result<(), String> {
    let is_http = text.split_once("://").is_some_and(|(scheme, rest)| {
        let has_user = rest.split('/').next().is_some_and(|host| host.contains('@'));
        ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) && !has_user
    });
    if !is_http && !text.is_empty() {
        return Err(
            "expected an https:// or http:// URL with no user in it; for any other source \
                    of tokens use Builder::token_provider"
                .into(),
        );
    }
    if_given(text).map(|url| config.security.sasl.token_url = url)
}
