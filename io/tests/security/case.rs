//! One test's topic, the listeners that reach it, and the settings that it starts from.

use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
pub(crate) use kuring::{Builder, State};
pub(crate) use kuring_testkit::internal::Listener;
use tracing::Level;

pub(crate) use crate::support::*;

pub(crate) const PLAIN: [(&str, &str); 3] =
    [("sasl.mechanism", "PLAIN"), ("sasl.username", "app"), ("sasl.password", "app-secret")];
pub(crate) const OAUTH: (&str, &str) = ("sasl.mechanism", "OAUTHBEARER");

pub(crate) struct Case {
    rig: Rig,
    certificates: PathBuf,
    pub(crate) logs: Logs,
}

impl Deref for Case {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Case {
    pub(crate) fn new(driver: Driver) -> Self {
        let rig = Rig::new(driver, 3);
        Self { certificates: rig.cluster.certificates().unwrap(), rig, logs: Logs::capture() }
    }

    /// One of the files of `scripts/certificates.sh`.
    pub(crate) fn path(&self, name: &str) -> String {
        self.certificates.join(name).to_str().unwrap().to_owned()
    }

    pub(crate) fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn address(&self, listener: Listener) -> String {
        format!("localhost:{}", self.cluster.port_of(listener))
    }

    /// It has the listener's protocol, and then `settings`, in which `@NAME` is a file's path.
    pub(crate) fn bare(&self, listener: Listener, settings: &[(&str, &str)]) -> Builder {
        let protocol = match listener {
            Listener::Plain => "PLAINTEXT",
            Listener::Sasl => "SASL_PLAINTEXT",
            Listener::SaslTls => "SASL_SSL",
            _ => "SSL",
        };
        let builder =
            self.driver.builder(&self.address(listener), &[("security.protocol", protocol)]);
        settings.iter().fold(builder, |builder, (key, value)| match value.strip_prefix('@') {
            Some(name) => builder.set(key, self.path(name)),
            None => builder.set(key, value),
        })
    }

    /// Like [`bare`](Self::bare), and it trusts the cluster's authority if it uses TLS.
    pub(crate) fn to(&self, listener: Listener, settings: &[(&str, &str)]) -> Builder {
        let is_clear = matches!(listener, Listener::Plain | Listener::Sasl);
        let trust = [("ssl.ca.location", if is_clear { "" } else { "@ca.crt" })];
        self.bare(listener, &[&trust, settings].concat())
    }

    /// Asserts that each producer writes a record, and that the Java consumer finds them all.
    #[track_caller]
    pub(crate) fn assert_all_write(&self, builders: impl IntoIterator<Item = Builder>) {
        let write = |(number, builder): (u64, Builder)| {
            println!("{builder:?}");
            outcome(send_to(&self.start_from(builder).1, 0, number)).unwrap()
        };
        self.assert_log_is_as(&(0..).zip(builders).map(write).collect::<Vec<_>>());
    }

    /// Asserts that calls fail with the cause, and long before their deadline.
    #[track_caller]
    pub(crate) fn assert_denied(&self, builder: Builder, phrases: &[&str]) {
        let producer = self.driver.build(builder.max_block(Duration::from_secs(20)));
        let unsent = producer.send(&self.topic, Record::new("")).unwrap_err();
        assert_eq!(unsent.fate(), Some(Fate::NotWritten));
        let not_ready = producer.topic(&self.topic).unwrap().ready(PATIENCE).unwrap_err();
        for error in [unsent, not_ready, producer.cluster().unwrap_err()] {
            assert_error(&error, ErrorKind::Authentication, phrases);
            self.assert_discreet(&format!("{error:?}"));
        }
        let (status, metrics) = (producer.status(), producer.metrics());
        self.assert_discreet(&format!(
            "{producer:?} {status:?} {metrics:?} {}",
            metrics.to_prometheus()
        ));
        assert_eq!(status.state(), State::Connecting);
    }

    #[track_caller]
    pub(crate) fn assert_refused_at_start(&self, builder: Builder, phrases: &[&str]) {
        let shown = format!("{builder:?}");
        let error = builder.build().unwrap_err();
        assert_error(&error, ErrorKind::Config, phrases);
        self.assert_discreet(&format!("{shown} {error}"));
    }

    /// Every password ends in `-secret`, a token begins `eyJ`, and an RSA key `MII`.
    #[track_caller]
    pub(crate) fn assert_discreet(&self, text: &str) {
        let all = format!("{text} {:?}", self.logs.at_least(Level::TRACE));
        for secret in ["-secret", "eyJ", "MII"] {
            assert!(!all.contains(secret), "{secret} is in: {all}");
        }
    }
}

/// The test brokers take tokens with no signature.
pub(crate) fn unsigned_token(user: &str, seconds_left: i64) -> String {
    let now = unix_millis() as f64 / 1e3;
    let claims =
        serde_json::json!({"sub": user, "iat": now - 60.0, "exp": now + seconds_left as f64});
    let [header, claims] =
        [r#"{"alg":"none"}"#, &claims.to_string()].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
    format!("{header}.{claims}.")
}
