//! Kerberos and Amazon MSK's IAM in a build that does not use them. `tests/services` has the logins.

use kuring::Builder;
use kuring_testkit::{Cluster, SaslConfig, SaslMechanism};

use crate::support::*;

fn with_sasl(bootstrap: &str, settings: &[(&str, &str)]) -> Builder {
    Driver::POLL.builder(bootstrap, settings).set("security.protocol", "SASL_PLAINTEXT")
}

#[test]
fn the_keys_of_kerberos_have_no_effect_beside_another_mechanism() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("the command ran");
    let command = format!("touch '{}' # pass-secret", trace.display());
    let accounts = SaslConfig::new(SaslMechanism::Plain).user("app", "app-secret");
    let cluster = Cluster::builder().sasl(accounts).start().unwrap();
    let builder = with_sasl(
        &cluster.bootstrap(),
        &[
            ("sasl.mechanism", "PLAIN"),
            ("sasl.username", "app"),
            ("sasl.password", "app-secret"),
            ("sasl.kerberos.service.name", "other"),
            ("sasl.kerberos.keytab", "/no/such/file"),
            ("sasl.kerberos.principal", "nobody"),
            ("sasl.kerberos.kinit.cmd", &command),
            ("sasl.kerberos.min.time.before.relogin", "0"),
            ("sasl.kerberos.ticket.renew.window.factor", "0.8"),
            ("sasl.kerberos.ticket.renew.jitter", ""),
        ],
    );
    assert!(!format!("{builder:?}").contains("-secret"));
    builder.build().unwrap().cluster().unwrap();
    assert!(!trace.exists());
}

#[test]
#[cfg(not(feature = "kerberos"))]
fn a_build_without_kerberos_names_the_feature() {
    for settings in [&[][..], &[("sasl.mechanism", "GSSAPI")]] {
        let error = with_sasl("127.0.0.1:1", settings).build().unwrap_err();
        assert_error(&error, ErrorKind::Config, &["feature `kerberos`", "set sasl.mechanism"]);
    }
}

#[test]
#[cfg(not(feature = "aws"))]
fn a_build_without_aws_names_the_feature() {
    let handler = "software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler";
    for settings in [
        &[("sasl.mechanism", "AWS_MSK_IAM")][..],
        &[("sasl.mechanism", "OAUTHBEARER"), ("sasl.login.callback.handler.class", handler)],
    ] {
        let error = with_sasl("127.0.0.1:1", settings).build().unwrap_err();
        assert_error(
            &error,
            ErrorKind::Config,
            &["feature `aws`", "cargo install --path cli --locked --features aws"],
        );
    }
}

#[test]
fn the_handler_of_ibm_is_not_taken_for_that_of_aws() {
    let handler = "com.ibm.eventstreams.oauth.client.IAMOAuthBearerLoginCallbackHandler";
    let settings =
        [("sasl.mechanism", "OAUTHBEARER"), ("sasl.login.callback.handler.class", handler)];
    let error = with_sasl("127.0.0.1:1", &settings).build().unwrap_err();
    assert_error(&error, ErrorKind::Config, &["cannot run the Java class", "com.ibm"]);
}
