//! The settings of TLS and SASL.

use kuring_core::config::{Config, Secret, client_modules};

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

/// The option `p` of each module of the section `KafkaClient`.
fn in_file(text: &str) -> Result<Vec<String>, (usize, &'static str)> {
    let modules = client_modules(text, |name| (name == "a").then(|| "${b}".to_owned()))?;
    Ok(modules.iter().flatten().map(|it| it.option("p").unwrap_or_default().to_owned()).collect())
}

#[test]
fn a_jaas_file_is_read_as_java_reads_it() {
    for (text, expected) in [
        ("", &[][..]),
        ("\n# a comment\nKafkaClient { M required p=a; };", &["a"]),
        ("Other { M required p=\"${unset}\"; }; KafkaClient {};", &[]),
        ("KafkaClient{M required p=a/* b */;N optional p=b p=c;}", &["a", "c"]),
        ("\"KafkaClient\" { M required p=\"{//}\n; };", &["{//}"]),
        ("KafkaClient { M required p=\"${a}${/}${{a}}${a\"; };", &["${b}/${{a}}${a"]),
    ] {
        assert_eq!(in_file(text).unwrap(), expected, "{text}");
    }
    for (text, line, phrase) in [
        ("M required p=a;", 1, "KafkaClient {"),
        ("/*\n*/ KafkaClient {\r\n// a\r M required\n p=a\n};", 6, "semicolons"),
        ("KafkaClient {\n M required;", 2, "semicolons"),
        ("\nKafkaClient { # a comment\n M required; };", 2, "comments as in Java"),
        ("KafkaClient { M required\n p=\"${b}\"; };", 2, "not set"),
        ("KafkaClient { M required; };\nKafkaClient { M required; };", 2, "second"),
        ("\n\n/* a", 3, "not closed"),
    ] {
        let (at, problem) = in_file(text).unwrap_err();
        assert!(at == line && problem.contains(phrase), "{text}: line {at}: {problem}");
    }
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = ["\"", "\\", "=", ";", " ", "/", "*", "é", "\n", "{", "}", "${", "p=", "};"];
    let refusals = (0..3000).filter_map(|_| {
        let rest: String = (0..random.usize(..12)).filter_map(|_| random.choice(pieces)).collect();
        in_file(&format!("KafkaClient {{ M required p=\"{rest}\"; }};")).err()
    });
    assert!((100..2900).contains(&refusals.count()));
}

#[test]
fn a_token_is_renewed_by_javas_rule_once_a_refresh_key_is_changed() {
    for (settings, lifetime, earliest, latest) in [
        ("window.factor=", 1000, 650, 700),
        ("window.factor=0.8", 1000, 650, 700),
        ("window.factor=0.5", 1000, 500, 550),
        ("window.factor=0.9", 1000, 700, 700),
        ("window.factor=1", 100, 95, 95),
        ("window.jitter=0.1", 100, 80, 90),
        ("buffer.seconds=0", 1000, 800, 850),
        ("min.period.seconds=900;sasl.login.refresh.buffer.seconds=0", 1000, 900, 900),
    ] {
        let config = accepted(&format!("security.protocol=SASL_SSL;sasl.login.refresh.{settings}"));
        let delay = |random| {
            let delay =
                config.security.sasl.oauth.refresh.delay(super::ms(lifetime * 1000), random);
            delay.as_secs_f64().round() as u64
        };
        assert_eq!([0.0, 1.0].map(delay), [earliest, latest], "{settings}");
    }
}

#[test]
fn a_built_in_mechanism_needs_its_credentials() {
    for (settings, phrase) in
        [("PLAIN;sasl.username=a", "sasl.password"), ("SCRAM", "SCRAM-SHA-256")]
    {
        let config = accepted(&format!("security.protocol=SASL_SSL;sasl.mechanism={settings}"));
        let error = config.security.sasl.check().unwrap_err();
        assert!(error.contains(phrase), "{settings}: {error}");
    }
}

#[test]
fn what_is_missing_or_said_twice_is_named() {
    for (settings, phrase) in [
        ("SASL_SSL;sasl.login.refresh.window.factor=0.4", "from 0.5 to 1"),
        ("SASL_SSL;sasl.oauthbearer.assertion.algorithm=HS256", "RS256 or ES256"),
        ("SASL_SSL;sasl.oauthbearer.scopes=a", "did you mean sasl.oauthbearer.scope?"),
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
            let has_no_effect = [
                "ssl.ca.certificate.stores",
                "ssl.engine.id",
                "ssl.providers",
                "sasl.oauthbearer.sub.claim.name",
            ];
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
