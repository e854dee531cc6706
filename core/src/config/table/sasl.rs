//! Logging in.

use super::DefaultValue::{Described, Value};
use super::Setting;
use crate::config::parse::if_given;
use crate::config::security::fill_credential;
use crate::config::{Config, MechanismName, jaas};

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
        help: "A login module with its options, which [logins.md](logins.md) lists.",
    },
    Setting {
        key: "java.security.auth.login.config",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| c.security.sasl.jaas_path = v),
        help: "A JAAS file, whose section `KafkaClient` serves if no other key gives a login. In \
               Java it is a system property.",
    },
    Setting {
        key: "sasl.username",
        default: Described("none"),
        apply: |c, v| fill_credential(&mut c.security.sasl.username, v),
        help: "librdkafka's, for PLAIN and SCRAM.",
    },
    Setting {
        key: "sasl.password",
        default: Described("none"),
        apply: |c, v| fill_credential(&mut c.security.sasl.password, v),
        help: "Likewise. Spaces around it are dropped; `sasl.jaas.config` can quote them.",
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
    if text.is_empty() {
        return Ok(());
    }
    config.security.sasl.use_modules(vec![jaas::parse(text)?])
}
