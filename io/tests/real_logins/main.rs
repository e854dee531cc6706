//! The same settings go to kuring and to Java's producer, Strimzi's handler or kcat. Both must ask
//! a token endpoint the same, and tell a real broker the same. It needs the Kafka that
//! `KAFKA_SECURE=1 scripts/kafka.sh up` started.

#[path = "../security/case.rs"]
#[allow(dead_code, unused_imports, reason = "the security tests use the rest")]
mod case;
#[path = "../support/proxy.rs"]
mod proxy;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/token_endpoint.rs"]
mod token_endpoint;

mod clients;
mod observed;

use std::process::Command;

use case::*;
use clients::{Client, Comparison, compare};
use support::real::{Kafka, cluster};
use token_endpoint::https;

/// In settings, `@NAME` is a file of the comparison or of `scripts/certificates.sh`, `URL` is the
/// endpoint's, and `~` begins a key of `sasl.oauthbearer.`.
const MODULE: &str = "sasl.mechanism=OAUTHBEARER\n\
    sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required";
const HANDLER: &str = "~token.endpoint.url=URL\nsasl.login.callback.handler.class=\
    org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler";
const STRIMZI: &str = "sasl.login.callback.handler.class=\
    io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler";
const SECRET: &str =
    "~client.credentials.client.id=my app\n~client.credentials.client.secret=a+b%c:d/-secret";
const BEARER: &str =
    "~jwt.retriever.class=org.apache.kafka.common.security.oauthbearer.JwtBearerJwtRetriever";

/// One test, so that one JVM serves all of the cases.
#[test]
fn logins_are_those_of_java_strimzi_and_librdkafka() {
    let case = Case::new(Driver::POLL);
    compare(&case, |it| {
        jvm_stores(it);
        defaults(it);
        client_secrets(it);
        endpoints_with_tls(it);
        proxies(it);
        redirects(it);
        strimzi(it);
        unsecured_tokens(it);
        jaas_files(it);
        assertions(it);
    });
}

/// The same endpoint and client, for Kafka's handler and for Strimzi's.
fn both_handlers() -> [String; 2] {
    let options = "oauth.token.endpoint.uri='URL' oauth.client.id=app oauth.client.secret=a-secret";
    [
        format!("{MODULE};\n{HANDLER}\n{SECRET}\nsasl.login.retry.backoff.max.ms=200"),
        format!("{MODULE} {options};\n{STRIMZI}"),
    ]
}

fn store_options(it: &Comparison<'_>, kind: &str, name: &str) -> String {
    let property = format!("-Djavax.net.ssl.{kind}");
    format!("{property}={} {property}Password=store-secret", it.path(name))
}

/// It comes first, since a JVM reads these properties for HTTPS only once.
fn jvm_stores(it: &mut Comparison<'_>) {
    let [of_kafka, of_strimzi] = both_handlers();
    let stores = [("trustStore", "ca.p12"), ("keyStore", "client.p12")];
    it.java_options = stores.map(|(kind, name)| store_options(it, kind, name)).join(" ");
    it.tls = https(it.case, "broker", true);
    it.assert_same(&of_strimzi);
    it.assert_both_fail(&of_kafka);
    it.tls = None;

    let to = |listener| {
        format!("bootstrap.servers={}\nsecurity.protocol=SSL", it.case.address(listener))
    };
    let [tls, mutual] = [Listener::Tls, Listener::MutualTls].map(to);
    it.assert_same(&tls);
    it.assert_both_fail(&mutual);
    it.assert_both_fail(&format!(
        "{tls}\nssl.truststore.type=PEM\nssl.truststore.location=@other-ca.crt"
    ));
    it.java_options =
        store_options(it, "trustStore", "ca.jks") + " -Djavax.net.ssl.trustStoreType=JKS";
    // The wrong password comes first, since Java keeps a store that it has opened.
    it.java_options = it.java_options.replace("store-secret", "wrong-secret");
    it.assert_both_fail(&tls);
    it.java_options = it.java_options.replace("wrong-secret", "store-secret");
    it.assert_same(&tls);
    it.java_options.clear();
}

fn proxies(it: &mut Comparison<'_>) {
    let trust = store_options(it, "trustStore", "ca.p12");
    for tls in [None, https(it.case, "broker", false)] {
        it.tls = tls;
        // Unless the list of exceptions is empty, Java reaches loopback directly.
        for (prefix, exceptions) in [
            ("http.proxy", ""),
            ("https.proxy", ""),
            ("socksProxy", ""),
            ("proxy", ""),
            ("proxy", "other"),
        ] {
            it.java_options = format!(
                "{trust} -D{prefix}Host=127.0.0.1 -D{prefix}Port=PROXY -Dhttp.nonProxyHosts={exceptions}"
            );
            both_handlers().iter().for_each(|settings| it.assert_same(settings));
        }
    }
    (it.tls, it.java_options) = (None, String::new());
}

fn redirects(it: &mut Comparison<'_>) {
    for settings in both_handlers() {
        for redirect in [(307, "/moved"), (307, "OTHER"), (302, "moved"), (303, "OTHER")] {
            it.redirect = Some(redirect);
            it.assert_same(&settings);
        }
        it.redirect = Some((308, "OTHER"));
        it.assert_both_fail(&settings);
    }
    it.redirect = None;
}

fn defaults(it: &mut Comparison<'_>) {
    let defaults = it.ask_java("defaults").replace('\t', "\n");
    assert!(defaults.lines().count() > 40, "{defaults}");
    let plain = "org.apache.kafka.common.security.plain.PlainLoginModule required";
    let login = format!("sasl.jaas.config={plain} username=app password=app-secret;");
    it.assert_kuring_writes(&format!("{defaults}sasl.mechanism=PLAIN\n{login}"));
    it.assert_kuring_writes(&format!("{defaults}{MODULE};\n{HANDLER}\n{SECRET}"));
}

fn client_secrets(it: &mut Comparison<'_>) {
    let options = "clientId=' old ' clientSecret='old-secret' scope='api://a/.default&audience=b' \
                   extension_logicalCluster='lkc-1' extension_identityPoolId='pool-a,pool-b' other=x";
    it.assert_same(&format!("{MODULE} {options};\n{HANDLER}"));
    it.assert_same(&format!("{MODULE} {options};\n{HANDLER}\n{SECRET}\n~scope=a%20b c"));
    it.assert_same(&format!(
        "{MODULE};\n{HANDLER}\n{SECRET}\n~scope=a/b c\n~header.urlencode=true"
    ));
    it.token_field = "id_token";
    it.assert_same(&format!("{MODULE};\n{HANDLER}\n{SECRET}"));
    it.token_field = "access_token";
    // Java reads only a signed token from a file, and the test broker takes none.
    it.file("token", &format!("{}c2lnbmVk\n", unsigned_token("from-file", 600)));
    for url in ["file://@token", "file:@token"] {
        it.assert_same_refused_token(&format!(
            "{MODULE} extension_a=b;\n{HANDLER}\n~token.endpoint.url={url}"
        ));
    }
    it.assert_both_fail(&format!("{MODULE};\n{HANDLER}\n~token.endpoint.url=file://@missing"));
    it.assert_both_fail(&format!("{MODULE} clientId=a;\n{HANDLER}"));
}

fn assertions(it: &mut Comparison<'_>) {
    it.file("assertion", &format!("{}c2lnbmVk\n", unsigned_token("made elsewhere", 600)));
    let template = r#"{"header":{"kid":"k","alg":"x"},"payload":{"sub":"é","exp":1,"a":[1,{}]}}"#;
    it.file("template", template);
    let old_encryption = Command::new("openssl")
        .args(["pkcs8", "-topk8", "-v1", "PBE-SHA1-3DES", "-passout", "pass:key-secret", "-in"])
        .arg(it.path("client.key"))
        .output();
    it.file("pbes1.key", &String::from_utf8(old_encryption.unwrap().stdout).unwrap());
    let claims =
        "~assertion.claim.iss=me\n~assertion.claim.sub=app\n~assertion.claim.aud=https://a";
    for grant in [BEARER, ""] {
        let start = format!("{MODULE};\n{HANDLER}\n{grant}");
        it.assert_same(&format!("{start}\n{SECRET}\n~scope=a/b c\n~assertion.file=@assertion"));
        it.assert_same(&format!("{start}\n{claims}\n~assertion.private.key.file=@client.key"));
        it.assert_same(&format!(
            "{start}\n{claims}\n~assertion.private.key.file=@broker.key\n~assertion.algorithm=ES256\n\
             ~assertion.template.file=@template\n~assertion.claim.jti.include=true\n\
             ~assertion.claim.exp.seconds=77\n~assertion.claim.nbf.seconds=5"
        ));
        it.assert_both_fail(&format!("{start}\n{claims}\n~assertion.private.key.file=@broker.key"));
    }
    let locked = format!(
        "{MODULE};\n{HANDLER}\n{claims}\n~assertion.private.key.file=@pbes1.key\n\
         ~assertion.private.key.passphrase"
    );
    it.assert_both_fail(&format!("{locked}=wrong-secret"));
    it.assert_same(&format!("{locked}=key-secret"));
}

fn endpoints_with_tls(it: &mut Comparison<'_>) {
    let trusting = |ca: &str, more: &str| {
        format!(
            "{MODULE} ssl.truststore.type=PEM ssl.truststore.location='@{ca}.crt' {more};\n\
             {HANDLER}\n{SECRET}\nsasl.login.retry.backoff.max.ms=200"
        )
    };
    it.tls = https(it.case, "broker", false);
    it.assert_same(&trusting("ca", ""));
    it.assert_both_fail(&trusting("other-ca", ""));
    it.tls = https(it.case, "broker", true);
    let keystore = "ssl.keystore.location='@client.p12' ssl.keystore.password=store-secret";
    it.assert_same(&trusting("ca", keystore));
    it.assert_both_fail(&trusting("ca", ""));
    for name in ["misnamed", "expired"] {
        it.tls = https(it.case, name, false);
        it.assert_both_fail(&trusting("ca", "ssl.endpoint.identification.algorithm=''"));
    }
    it.tls = None;
}

fn strimzi(it: &mut Comparison<'_>) {
    let with = |options: &str| {
        format!(
            "{MODULE} oauth.token.endpoint.uri='URL' oauth.client.id='my app' {options};\n{STRIMZI}"
        )
    };
    it.file("stored", &unsigned_token("stored", 600));
    for options in [
        "oauth.client.secret=a-secret oauth.scope='a/b c' oauth.audience=kafka \
         oauth.sasl.extension.cluster=one oauth.max.token.expiry.seconds='600'",
        "oauth.client.secret=a-secret oauth.client.credentials.grant.type=other \
         oauth.include.accept.header=true oauth.read.timeout.seconds='9'",
        "oauth.client.assertion='made.else.where' oauth.scope=a",
        "oauth.client.assertion.location='@stored' oauth.client.assertion.type='urn:mine'",
        "oauth.refresh.token='r+t'",
        "oauth.refresh.token.location='@stored' oauth.client.secret=a-secret",
        "oauth.password.grant.username='me@a' oauth.password.grant.password='p&w-secret'",
        "oauth.access.token.location='@stored' oauth.access.token=unused",
        &format!("oauth.access.token='{}'", unsigned_token("given", 600)),
    ] {
        it.assert_same(&with(options));
    }
    it.assert_both_fail(&with(""));
    it.java_options = "-Doauth.client.id=other -Doauth.client.secret=b-secret".into();
    it.assert_same(&with(""));
    it.java_options.clear();

    let trusting = |ca: &str, more: &str| {
        with(&format!(
            "oauth.client.secret=a-secret oauth.ssl.truststore.type=PEM \
             oauth.ssl.truststore.location='@{ca}.crt' {more}"
        ))
    };
    let any_name = "oauth.ssl.endpoint.identification.algorithm=''";
    it.tls = https(it.case, "misnamed", false);
    it.assert_same(&trusting("ca", any_name));
    it.assert_both_fail(&trusting("ca", ""));
    it.assert_both_fail(&trusting("other-ca", any_name));
    it.tls = None;
}

fn unsecured_tokens(it: &mut Comparison<'_>) {
    it.assert_same(&format!("{MODULE} unsecuredLoginStringClaim_sub=app;"));
    it.assert_same(&format!(
        "{MODULE} unsecuredLoginStringClaim_sub=app unsecuredLoginStringClaim_who='a b' \
         unsecuredLoginPrincipalClaimName=who unsecuredLoginNumberClaim_level='7' \
         unsecuredLoginListClaim_scope='|a|b' unsecuredLoginListClaim_none='|' \
         unsecuredLoginLifetimeSeconds='90' unsecuredLoginExtension_trace='1';"
    ));
    it.assert_both_fail(&format!("{MODULE} unsecuredLoginStringClaim_who=app;"));
    it.assert_both_fail(&format!(
        "{MODULE} unsecuredLoginStringClaim_sub=app unsecuredLoginNumberClaim_exp='1';"
    ));

    it.peer = Client::Kcat;
    let start = "sasl.mechanism=OAUTHBEARER\nenable.sasl.oauthbearer.unsecure.jwt=true\n~config";
    it.assert_same(&format!("{start}=principal=app"));
    it.assert_same(&format!(
        "{start}=principal=app scopeClaimName=roles scope=a,b lifeSeconds=90 extension_trace=1"
    ));
    it.peer = Client::Java;
}

fn jaas_files(it: &mut Comparison<'_>) {
    let package = "org.apache.kafka.common.security";
    let right =
        format!("{package}.plain.PlainLoginModule required username=app password=app-secret;");
    let wrong = format!("{package}.scram.ScramLoginModule required username=app password=wrong;");
    let option = format!("-Djava.security.auth.login.config={}", it.path("jaas.conf"));
    it.java_options = format!("{option} -Dpart=sec");
    let as_in_tutorials = format!(
        "// The broker's.\r\nKafkaServer {{\r\n  {wrong}\r\n}};\r\n/* Ours,\r\n at last. */\r\n\
         KafkaClient{{\r\n\t{package}.plain.PlainLoginModule Required// Why not?\r\n\
         \tusername = \"app\"\r\n\tpassword=\"app-${{part}}ret\";\r\n}};\r\n"
    );
    for (text, is_good) in [
        (as_in_tutorials.clone(), true),
        (as_in_tutorials.replace("part", "unset"), false),
        (format!("KafkaClient {{ {package}.scram.ScramLoginModule optional; {right} }};"), true),
        (format!("KafkaClient {{ {} }};", wrong.replace("=wrong", "=app-secret")), true),
        (format!("KafkaClient {{ {wrong} }};"), false),
        (format!("KafkaServer {{ {right} }};"), false),
        (format!("KafkaClient {{ {right} }}; KafkaClient {{ {right} }};"), false),
    ] {
        it.file("jaas.conf", &text);
        match is_good {
            true => it.assert_same("sasl.mechanism=PLAIN"),
            false => it.assert_both_fail("sasl.mechanism=PLAIN"),
        }
    }
    it.assert_same(&format!("sasl.mechanism=PLAIN\nsasl.jaas.config={right}"));

    let oauth = format!("{package}.oauthbearer.OAuthBearerLoginModule required");
    let text = format!("KafkaClient {{ {oauth} clientId=a clientSecret=b-secret scope=c; }};");
    it.file("jaas.conf", &text);
    it.java_options = option.replace("config=", "config==file:");
    it.assert_same(&format!("sasl.mechanism=OAUTHBEARER\n{HANDLER}"));
    it.java_options.clear();
}
