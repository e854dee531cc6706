//! Logins whose credentials are in files, and settings that cannot give any.

use std::fs;

use tempfile::NamedTempFile;

use super::*;

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const HANDLER: &str = "sasl.login.callback.handler.class";
const JAAS: &str = "KafkaServer { a.B required user_app=\"${unset}\"; };\n\n\
                    // The producer's login.\n\
                    KafkaClient {\n  org.apache.kafka.common.security.plain.PlainLoginModule required\n  \
                    username=\"app\"\n  password=\"right\";\n};\n";

fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

fn one_broker(sasl: SaslConfig) -> Rig {
    Rig::on(Cluster::builder().sasl(sasl).start().unwrap(), Driver::POLL, TopicConfig::new(1))
}

#[track_caller]
fn assert_logs_in(rig: &Rig, builder: Builder) {
    outcome(send_to(&rig.start_from(builder).1, 0, 0)).unwrap();
}

#[track_caller]
fn assert_refused(builder: Builder, phrases: &[&str]) {
    let error = builder.build().unwrap_err();
    assert_error(&error, ErrorKind::Config, phrases);
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
}

#[test]
fn a_jaas_file_serves_however_it_was_saved() {
    let rig = one_broker(SaslConfig::new(Plain).user("app", "right"));
    let bare = || client(&rig, &["sasl.jaas.config"]);
    let utf16 = "\u{feff}".encode_utf16().chain(JAAS.encode_utf16()).flat_map(u16::to_le_bytes);
    for bytes in [
        JAAS.into(),
        format!("\u{feff}{}", JAAS.replace('\n', " \r\n")).into_bytes(),
        JAAS.replace('\n', "\r").into_bytes(),
        utf16.collect(),
        format!("# Ours\n{}", JAAS.replace("  password", "  # password=\"old\"\n  password"))
            .into_bytes(),
        JAAS.replace("Client {", "Client { ScramLoginModule required username=a;").into_bytes(),
    ] {
        let saved = file(bytes);
        assert_logs_in(&rig, bare().jaas_file(&saved));
    }
    let with_property = file(JAAS.replace("right", "${a}ht"));
    let path = with_property.path().display();
    let options = format!("-Xmx1g \"-Djava.security.auth.login.config={path}\" -Da=x -Da=rig");
    assert_logs_in(&rig, bare().java_options(options));
    // The settings beat the file, which is then not read.
    assert_logs_in(&rig, client(&rig, &[]).jaas_file("missing.conf"));
}

#[test]
fn a_jaas_file_that_cannot_be_used_is_named() {
    let builder = Driver::POLL.builder("127.0.0.1:1", &[("security.protocol", "SASL_PLAINTEXT")]);
    let builder = builder.set("sasl.mechanism", "PLAIN");
    let jaas = JAAS.replace("right", "hunter2");
    for (text, phrase) in [
        (jaas.replace("KafkaClient", "Client"), "no section KafkaClient"),
        (jaas.replace("hunter2\";", "hunter2\""), "line 8"),
        (jaas.replace("hunter2", "${hunter2}"), "-DNAME=VALUE"),
        (" ".repeat(2 << 20), "larger than 1 MiB"),
    ] {
        let saved = file(text);
        assert_refused(builder.clone().jaas_file(&saved), &["login.config", phrase]);
    }
    assert_refused(builder.jaas_file("missing.conf"), &["missing.conf", "cannot be read"]);
}

#[test]
fn a_token_file_is_read_again_when_its_token_is_refused() {
    let rig = one_broker(accounts(OAuthBearer));
    let token = file("an-old.token\n");
    let builder = client(&rig, &[]).set(URL, format!("file://{}", token.path().display()));
    let producer = rig.driver.build(builder);
    let topic = producer.topic(&rig.topic).unwrap();
    assert_error(
        &topic.ready(PATIENCE).unwrap_err(),
        ErrorKind::Authentication,
        &["invalid_token"],
    );
    fs::write(&token, format!("\u{feff}{TOKEN}\r\n")).unwrap();
    wait_until("the new token is used", || rig.cluster.stats().logins() > 0);
}

#[test]
fn a_provider_or_a_file_serves_for_a_java_class() {
    let (rig, token) = (one_broker(accounts(OAuthBearer)), file(TOKEN));
    for (key, class) in [
        (HANDLER, "com.google.cloud.hosted.kafka.auth.GcpLoginCallbackHandler"),
        (
            HANDLER,
            "com.azure.spring.cloud.service.implementation.kafka.KafkaOAuth2AuthenticateCallbackHandler",
        ),
        ("sasl.oauthbearer.jwt.retriever.class", "com.example.VaultRetriever"),
    ] {
        let builder = client(&rig, &[]).set(key, class);
        assert_refused(builder.clone(), &[class, "=file:///PATH", "Builder::token_provider"]);
        assert_logs_in(&rig, with_token(builder.clone(), TOKEN));
        assert_logs_in(&rig, builder.set(URL, format!("file:{}", token.path().display())));
    }
}

#[test]
fn settings_that_give_no_token_are_named() {
    let (rig, empty) = (one_broker(accounts(OAuthBearer)), file(" \n"));
    let (empty, unsecured) = (
        format!("{URL}=file:{}", empty.path().display()),
        "enable.sasl.oauthbearer.unsecure.jwt=true\nsasl.oauthbearer",
    );
    for (settings, phrase) in [
        ("", URL),
        (&empty, "is empty"),
        (&format!("{URL}=file:///missing"), "cannot be read"),
        ("sasl.oauthbearer.metadata.authentication.type=aws_iam", "=file:///PATH"),
        ("sasl.oauthbearer.extensions=a1=hunter2", "ASCII letters"),
        ("sasl.jaas.config=OAuthBearerLoginModule required extension_auth=hunter2;", "not `auth`"),
        (&format!("{unsecured}.config=hunter2"), "principal=USER"),
        (&format!("{unsecured}.config=principal=a lifeSeconds=0"), "lifeSeconds"),
        (&format!("{unsecured}.method=oidc"), "two sources"),
    ] {
        assert_refused(client(&rig, &[]).properties(settings).unwrap(), &[phrase]);
    }
}

#[test]
fn the_keys_of_another_mechanism_have_no_effect() {
    let rig = one_broker(accounts(ScramSha256));
    let unused = format!(
        "{URL}=ftp://a\n{HANDLER}=a.B\nsasl.oauthbearer.extensions=?\nhttps.ca.location=missing\n\
         sasl.oauthbearer.assertion.file=missing\nenable.sasl.oauthbearer.unsecure.jwt=true"
    );
    assert_logs_in(&rig, client(&rig, &[]).properties(&unused).unwrap());
}
