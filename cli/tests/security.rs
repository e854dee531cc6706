//! The steps that `kuring metadata` names, on a cluster that was started with `KAFKA_SECURE=1`.

mod support;

use std::time::SystemTime;

use kuring_testkit::internal::{Listener, RealKafka};
use support::{Ended, file, kuring, run};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka.sh");

const TLS: &str = "security.protocol=SSL ssl.ca.location=@ca.crt";
const SASL: &str = "security.protocol=SASL_PLAINTEXT sasl.mechanism=PLAIN sasl.username=app sasl.password=app-secret";
const BOTH: &str = "security.protocol=SASL_SSL ssl.ca.location=@ca.crt sasl.mechanism=SCRAM-SHA-256 \
                    sasl.username=app sasl.password=app-secret";

/// `settings` are separated by spaces, and `@` stands for the folder of the certificates.
fn metadata(listener: Listener, settings: &str, flags: &str) -> Ended {
    let kafka = RealKafka::attach(SCRIPT).unwrap();
    let folder = format!("{}/", kafka.certificates().unwrap().display());
    let config = file(settings.replace(' ', "\n").replace('@', &folder));
    let port = kafka.port_of(listener);
    let patience = if flags.contains("--timeout-ms") { "" } else { "--timeout-ms 60000" };
    let arguments = format!("metadata --bootstrap-server localhost:{port} {patience} {flags}");
    run(kuring(&arguments).arg("--command-config").arg(config.path()), "")
}

#[track_caller]
fn assert_fails(listener: Listener, settings: &str, step: &str, text: &str) {
    let stderr = metadata(listener, settings, "").expect(1, &[]).stderr;
    let verdict = stderr.lines().last().unwrap();
    assert!(verdict.starts_with(&format!("kuring: failed at the {step} step: ")), "{stderr}");
    assert!(verdict.contains(text) && !stderr.contains("-secret"), "{stderr}");
}

#[test]
fn each_protocol_shows_its_own_listener() {
    let kafka = RealKafka::attach(SCRIPT).unwrap();
    for (listener, settings) in
        [(Listener::Tls, TLS), (Listener::Sasl, SASL), (Listener::SaslTls, BOTH)]
    {
        let stdout = metadata(listener, settings, "").expect(0, &[]).stdout;
        assert!(stdout.contains(&format!("localhost  {}", kafka.port_of(listener))), "{stdout}");
    }
}

#[test]
fn a_certificate_fails_at_the_tls_step() {
    assert_fails(Listener::Tls, "security.protocol=SSL", "TLS", "not trusted");
    assert_fails(Listener::SaslTls, &format!("{BOTH} ssl.ca.location="), "TLS", "not trusted");
    assert_fails(Listener::Expired, TLS, "TLS", "expired");
    assert_fails(Listener::Misnamed, TLS, "TLS", "subjectAltName");
    assert_fails(Listener::MutualTls, TLS, "TLS", "client certificate");
}

#[test]
fn tls_on_one_side_only_fails_at_the_tls_step() {
    assert_fails(Listener::Tls, "", "TLS", "answered in TLS");
    assert_fails(Listener::SaslTls, SASL, "TLS", "answered in TLS");
    // This listener only hangs up, which is waited out.
    let stderr = metadata(Listener::Plain, TLS, "--timeout-ms 5000").expect(1, &[]).stderr;
    let verdict = stderr.lines().last().unwrap();
    assert!(
        verdict.contains("at the TLS step") && verdict.contains("security.protocol"),
        "{stderr}"
    );
}

#[test]
fn a_login_fails_at_the_sasl_step() {
    let wrong = |settings| format!("{settings} sasl.password=wrong-secret");
    assert_fails(Listener::Sasl, &wrong(SASL), "SASL", "sasl.password");
    assert_fails(Listener::SaslTls, &wrong(BOTH), "SASL", "sasl.password");
    assert_fails(Listener::OnlyPlain, BOTH, "SASL", "it offers \"PLAIN\"");
}

#[test]
fn sasl_on_one_side_only_fails_at_the_sasl_step() {
    assert_fails(Listener::Sasl, "", "SASL", "may need SASL");
    assert_fails(Listener::SaslTls, TLS, "SASL", "may need SASL");
    assert_fails(Listener::Plain, SASL, "SASL", "ILLEGAL_SASL_STATE");
}

#[test]
fn another_users_topic_fails_at_the_authorization_step() {
    let kafka = RealKafka::attach(SCRIPT).unwrap();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos();
    let [ours, theirs] = ["app", "other"].map(|user| {
        let topic = format!("cli-{user}-{now}");
        kafka.create_topic(&topic, 1).unwrap();
        kafka.allow_only(&format!("User:{user}"), &topic).unwrap();
        topic
    });
    let verdict = format!("failed at the authorization step: topic {theirs}");
    let named = metadata(Listener::Sasl, SASL, &format!("--topic {ours} --topic {theirs}"));
    for ended in [named.expect(1, &[&verdict]), metadata(Listener::Sasl, SASL, "").expect(0, &[])] {
        assert!(ended.stdout.contains(&ours) && !ended.stdout.contains(&theirs), "{ended:?}");
    }
}

#[test]
fn kafka_opts_names_a_jaas_file() {
    let port = RealKafka::attach(SCRIPT).unwrap().port_of(Listener::Sasl);
    let jaas = file("KafkaClient { ScramLoginModule required username=app password=\"${it}\"; };");
    let options = format!("-Djava.security.auth.login.config={}", jaas.path().display());
    let arguments = format!(
        "metadata --bootstrap-server localhost:{port} --timeout-ms 60000 --command-property \
         security.protocol=SASL_PLAINTEXT --command-property sasl.mechanism=SCRAM-SHA-512"
    );
    let with = |more| run(kuring(&arguments).env("KAFKA_OPTS", format!("{options} {more}")), "");
    with("-Dit=app-secret").expect(0, &[]);
    let of_every_jvm = format!("{options} -Dit=wrong");
    let mut both = kuring(&arguments);
    both.env("JAVA_TOOL_OPTIONS", of_every_jvm).env("KAFKA_OPTS", "-Dit=app-secret");
    run(&mut both, "").expect(0, &[]);
    let stderr = with("-Xmx1g").expect(1, &[]).stderr;
    assert!(stderr.contains("line 1") && stderr.contains("KAFKA_OPTS"), "{stderr}");
}

/// The library stops at the damaged file, so no KDC is asked.
#[test]
#[cfg(feature = "kerberos")]
fn kafka_opts_names_krb5_conf() {
    // The listener of `scripts/services.sh` that has GSSAPI.
    let port = RealKafka::attach(SCRIPT).unwrap().addresses()[0].port() + 2;
    let (sound, damaged) = (file("[libdefaults]\n"), file("[libdefaults\n"));
    let mut command = kuring(&format!(
        "metadata --bootstrap-server localhost:{port} --timeout-ms 60000 --command-property \
         security.protocol=SASL_PLAINTEXT"
    ));
    command.env("KRB5_CONFIG", sound.path()).env("KRB5CCNAME", "MEMORY:empty");
    command.env("KRB5_CLIENT_KTNAME", "MEMORY:empty");
    command.env("KAFKA_OPTS", format!("-Djava.security.krb5.conf={}", damaged.path().display()));
    let stderr = run(&mut command, "").expect(1, &[]).stderr;
    assert!(
        stderr.contains("krb5.conf cannot be used") && !stderr.contains("no effect"),
        "{stderr}"
    );
}
