//! The settings of TLS and SASL.

use kuring_core::config::{Config, Secret};

use super::{accepted, assert_refused, parse};

const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

/// The user and the password.
fn jaas(text: &str) -> Result<[String; 2], String> {
    let settings = [
        ("bootstrap.servers", "a:1"),
        ("security.protocol", "SASL_SSL"),
        ("sasl.mechanism", "plain"),
        ("sasl.jaas.config", text),
    ];
    let sasl = Config::parse(&settings).map_err(|error| error.to_string())?.security.sasl;
    sasl.check()?;
    Ok([sasl.username, sasl.password]
        .map(|secret| secret.as_ref().map(Secret::reveal).unwrap().to_owned()))
}

#[test]
fn jaas_text_is_read_as_java_reads_it() {
    for (rest, password) in [
        (r#"required username="app" password="p";"#, "p"),
        ("REQUIRED\r\n\tusername = 'app'\n password\t='p' ; ", "p"),
        ("required username=app password=p-1_$;", "p-1_$"),
        (r#"required username="app" password=" a;b='c' //d ";"#, " a;b='c' //d "),
        (r#"required username="app" password="\"\\\t\101\q";"#, "\"\\\tAq"),
        ("/* a */ required // b\n username='app' password='é' serviceName=kafka;", "é"),
    ] {
        assert_eq!(jaas(&format!("{MODULE} {rest}")).unwrap(), ["app", password], "{rest}");
    }
    assert!(jaas(&format!("kafkashaded.{MODULE} required username=a password=b;")).is_ok());
}

#[test]
fn bad_jaas_text_is_explained_and_not_shown() {
    for (rest, phrase) in [
        ("required username='app' password='hunter2'", "semicolon"),
        ("required username='app' password='hunter2;", "not closed"),
        ("required username='app' password='a'hunter2'b';", "KEY="),
        ("username='app' password='hunter2';", "required"),
        ("required username='app' password='hunter2\\0';", "NUL"),
        ("required password='hunter2';", "needs a user"),
        ("required password='hunter2'; other required;", "KEY="),
    ] {
        let error = jaas(&format!("{MODULE} {rest}")).unwrap_err();
        assert!(error.contains(phrase) && !error.contains("hunter2"), "{rest}: {error}");
    }
}

#[test]
fn no_jaas_text_panics() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces =
        ["'", "\"", "\\", "\\7", "7", "=", ";", " ", "/", "*", "é", "\n", "username", "password"];
    let refusals = (0..3000).filter_map(|_| {
        let rest: String = (0..random.usize(..12)).filter_map(|_| random.choice(pieces)).collect();
        jaas(&format!("{MODULE} required {rest}")).err()
    });
    assert!(refusals.filter(|error| error.contains("sasl.jaas.config")).count() > 2900);
}

#[test]
fn a_built_in_mechanism_needs_its_credentials() {
    for (settings, phrase) in [
        ("PLAIN;sasl.username=a", "sasl.password"),
        ("OAUTHBEARER;sasl.oauthbearer.token.endpoint.url=https://a", "client.id"),
        ("SCRAM", "SCRAM-SHA-256"),
    ] {
        let config = accepted(&format!("security.protocol=SASL_SSL;sasl.mechanism={settings}"));
        let error = config.security.sasl.check().unwrap_err();
        assert!(error.contains(phrase), "{settings}: {error}");
    }
}

#[test]
fn what_is_missing_or_said_twice_is_named() {
    for (settings, phrase) in [
        ("SASL_SSL;sasl.oauthbearer.token.endpoint.url=file:///a", "Builder::token_provider"),
        ("SASL_SSL;sasl.oauthbearer.extensions=a1=b", "ASCII letters"),
        ("SSL;ssl.truststore.certificates=-----END a;ssl.truststore.location=b", "only one"),
        ("SSL;ssl.key.location=a", "no certificate"),
        ("SSL;ssl.certificate.location=a", "no key"),
        ("SSL;ssl.enabled.protocols=TLSv1.1", "TLSv1.2"),
        ("SSL;ssl.enabled.protocols=TLSv1.3;ssl.protocol=TLSv1.2", "rules out"),
        ("SSL;ssl.truststore.type=BCFKS", "JKS or PKCS12 or PEM"),
        ("SSL;ssl.trustore.location=a", "did you mean ssl.truststore.location?"),
        ("TLS", "SASL_SSL"),
    ] {
        assert_refused(&format!("security.protocol={settings}"), &[phrase]);
    }
    let twice = [
        ("sasl.jaas.config", &*format!("{MODULE} required username=a;")),
        ("sasl.username", "b"),
        ("security.protocol", "SASL_SSL"),
    ];
    assert!(Config::parse(&twice).unwrap_err().to_string().contains("another value"));
}

#[test]
fn every_security_key_takes_effect_or_is_refused_and_shows_no_secret() {
    let of_librdkafka = include_str!("../../../golden/librdkafka-settings.txt").lines();
    let of_librdkafka = of_librdkafka.filter_map(|line| line.split('=').next());
    let of_java = [
        "sasl.jaas.config",
        "ssl.keystore.key",
        "ssl.truststore.password",
        "ssl.engine.factory.class",
    ];
    for key in
        of_librdkafka.chain(of_java).filter(|key| key.contains("ssl.") || key.contains("sasl."))
    {
        let is_secret = ["pass", "secret", "config", "key.pem", "store.key"]
            .iter()
            .any(|part| key.contains(part));
        for value in ["hunter2", "hunter2\0", "hunter2-----END "] {
            let result = parse(&format!(
                "security.protocol=SASL_SSL;sasl.mechanism=OAUTHBEARER;{key}={value}"
            ));
            assert!(!is_secret || !format!("{result:?}").contains("hunter2"), "{result:?}");
            let has_no_effect = ["ssl.ca.certificate.stores", "ssl.engine.id", "ssl.providers"];
            if let Some((config, warnings)) = result.ok().filter(|_| !has_no_effect.contains(&key))
            {
                assert_ne!(
                    config,
                    accepted("security.protocol=SASL_SSL;sasl.mechanism=OAUTHBEARER"),
                    "{key}"
                );
                assert_eq!(warnings, [""; 0]);
            }
        }
    }
}
