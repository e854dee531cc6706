//! References to config providers, with a resolver that reads nothing.

use std::cell::RefCell;

use kuring_core::config::{Config, Provider, Reference};

use super::{accepted, assert_refused, warnings};

const DECLARED: [(&str, &str); 6] = [
    ("bootstrap.servers", "a:1"),
    ("config.providers", "env, file,secrets,vault"),
    ("config.providers.env.class", "io.strimzi.kafka.EnvVarConfigProvider"),
    ("config.providers.file.class", "org.apache.kafka.common.config.provider.FileConfigProvider"),
    (
        "config.providers.secrets.class",
        "org.apache.kafka.common.config.provider.DirectoryConfigProvider",
    ),
    ("config.providers.vault.class", "com.example.Vault"),
];
const LOGIN: &str = "security.protocol=SASL_SSL;sasl.mechanism=PLAIN;sasl.username=a";

/// Every reference stands for `text`.
fn resolved(settings: &[(&str, &str)], text: &str) -> Result<(Config, Vec<String>), String> {
    Config::parse_resolving(&[&DECLARED, settings].concat(), &|_| Ok(text.to_owned()))
        .map_err(|error| error.to_string())
}

#[test]
fn each_form_reaches_its_provider_with_its_limit() {
    let asked = RefCell::new(Vec::new());
    let note = |&Reference { provider, path, name, allowed }: &Reference<'_>| {
        asked.borrow_mut().push((provider, [path, name, allowed.unwrap_or("-")].join(" ")));
        Ok("${env:AGAIN}".to_owned())
    };
    let own = [
        ("client.id", "<${env:A}${env::B}-${file:/f:k:l}${secrets:/d:n}>"),
        ("config.providers.secrets.param.allowed.paths", "/d"),
    ];
    let (config, said) = Config::parse_resolving(&[&DECLARED[..], &own].concat(), &note).unwrap();
    assert_eq!(config.client_id.unwrap(), "<${env:AGAIN}${env:AGAIN}-${env:AGAIN}${env:AGAIN}>");
    assert_eq!(said, [""; 0]);
    let expected = [
        (Provider::Environment, " A -"),
        (Provider::Environment, " B -"),
        (Provider::File, "/f k:l -"),
        (Provider::Directory, "/d n /d"),
    ];
    assert_eq!(asked.into_inner(), expected.map(|(provider, rest)| (provider, rest.to_owned())));
}

#[test]
fn what_a_reference_stands_for_is_judged_like_any_value_and_never_shown() {
    let settings = [("security.protocol", "${env:P}"), ("ssl.ca.location", "ca.pem")];
    let (config, said) = resolved(&settings, " SSL\n").unwrap();
    assert!(config.security.uses_tls && said.is_empty());
    resolved(&[("interceptor.classes", "${env:A}")], "").unwrap();
    for key in ["linger.ms", "bootstrap.servers", "security.protocol", "interceptor.classes"] {
        for text in ["hunter2!", "a:1, hunter2!", "${hunter2:!}"] {
            let error = resolved(&[(key, "${env:A}")], text).unwrap_err();
            assert!(error.contains(key) && !error.contains("hunter2"), "{error}");
        }
    }
}

#[test]
fn a_reference_that_no_provider_can_serve_is_an_error() {
    let class = "config.providers.env.class=org.apache.kafka.common.config.provider.EnvVar";
    for declared in ["", "config.providers=env", &format!("{class}ConfigProvider")] {
        let phrases = ["transactional.id", "${env:POD}", "not declared", class];
        assert_refused(&format!("transactional.id=app-${{env:POD}};{declared}"), &phrases);
    }
    for (value, phrase) in [
        ("${vault:a:b}", "cannot run the Java class \"com.example.Vault\""),
        ("${POD:-none}", "not declared"),
        ("${env:POD:none}", "no default"),
        ("${file:key}", "${NAME:FILE:KEY}"),
        ("${secrets:name}", "${NAME:DIRECTORY:FILE}"),
        (&"${env:A}".repeat(101), "at most 100"),
    ] {
        let error = resolved(&[("client.id", value)], "a").unwrap_err();
        assert!(error.contains(phrase), "{error}");
    }
    let misspelt =
        [("client.id", "${env:A}"), ("config.providers.env.param.allowlist.patern", "B")];
    assert!(resolved(&misspelt, "a").unwrap_err().contains("did you mean"));
}

#[test]
fn a_key_that_has_no_effect_needs_no_provider() {
    let unused = [("sasl.password", "${vault:a:b}"), ("basic.auth.user.info", "${vault:a:b}")];
    assert_eq!(resolved(&unused, "").unwrap().1.len(), 2);
}

#[test]
fn a_password_that_only_looks_like_a_reference_is_kept() {
    let password = format!("{LOGIN};sasl.password=a${{hunter2:b}}c");
    assert_eq!(accepted(&password).security.sasl.password.unwrap().reveal(), "a${hunter2:b}c");
    let said = warnings(&password);
    assert!(
        matches!(&said[..], [only] if only.contains("as it is written") && !only.contains("hunter2"))
    );

    let error = super::parse(&format!("{LOGIN};sasl.password=${{env:hunter2}}")).unwrap_err();
    let error = error.to_string();
    assert!(error.contains("not declared") && !error.contains("hunter2"), "{error}");
}

#[test]
fn what_java_takes_for_no_reference_is_kept() {
    for value in ["$A", "${env:A", "{env:A}", "${POD}"] {
        let setting = format!("transactional.id={value}");
        assert_eq!(accepted(&setting).transactional_id.unwrap(), value);
        assert_eq!(warnings(&setting).len(), usize::from(value == "${POD}"));
    }
}
