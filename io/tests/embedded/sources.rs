//! `Error::source` gives the error of the system, of TLS or of the user's code that lies behind ours.

use std::error::Error as _;
use std::{fmt, io};

use kuring::serializer::{BoxError, Output, StringSerializer};
use kuring::{Producer, TypedRecord};

use crate::support::*;

#[derive(Debug, PartialEq)]
struct UsersError(u32);

impl fmt::Display for UsersError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "user's error {}", self.0)
    }
}

impl std::error::Error for UsersError {}

fn io_kind(error: &Error) -> Option<io::ErrorKind> {
    error.source()?.downcast_ref().map(io::Error::kind)
}

#[apply(over_both_drivers)]
fn a_refused_connection_is_the_source_of_a_call_a_record_and_a_flush(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) =
        rig.start(&[("request.timeout.ms", "1000"), ("delivery.timeout.ms", "1500")]);
    rig.cluster.stop_broker(1).unwrap();
    let refused = Some(io::ErrorKind::ConnectionRefused);
    let is_refused = || topic.ready(MOMENT).is_err_and(|error| io_kind(&error) == refused);
    wait_until("a connection is refused", is_refused);

    let error = outcome(send_to(&topic, 0, 0)).unwrap_err();
    assert_eq!(io_kind(&error), refused, "{error}");
    let error = producer.flush(PATIENCE).unwrap_err();
    assert_eq!(io_kind(&error), refused, "{error}");
}

#[test]
fn a_properties_file_that_is_missing() {
    let folder = tempfile::tempdir().unwrap();
    let error = Producer::builder("").properties_file(folder.path().join("none")).unwrap_err();
    assert_eq!(io_kind(&error), Some(io::ErrorKind::NotFound));
}

#[test]
fn a_serializers_error_is_the_source_and_a_refusal_has_none() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (_producer, topic) = rig.start(&[]);
    let failing = |number: &u32, _: &mut Output<'_>| -> Result<(), BoxError> {
        Err(UsersError(*number).into())
    };
    let typed = topic.typed::<str, u32>(StringSerializer, failing);
    let error = typed.send(TypedRecord::new(&7)).unwrap_err();
    assert_error(&error, ErrorKind::Serialization, &["user's error 7"]);
    assert_eq!(error.source().unwrap().downcast_ref(), Some(&UsersError(7)));

    assert!(topic.send(Record::new("").timestamp(-5)).unwrap_err().source().is_none());
}

#[cfg(feature = "tls")]
#[test]
fn a_certificate_file_that_is_missing() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let folder = tempfile::tempdir().unwrap();
    let builder = rig.builder(&[("security.protocol", "SSL")]);
    let error =
        builder.set("ssl.ca.location", folder.path().join("none").display()).build().unwrap_err();
    assert_error(&error, ErrorKind::Config, &["ssl.ca.location", "it cannot be read"]);
    assert_eq!(io_kind(&error), Some(io::ErrorKind::NotFound));
}

#[cfg(feature = "tls")]
#[apply(over_both_drivers)]
fn an_untrusted_certificate_gives_the_error_of_rustls(driver: Driver) {
    let start = || kuring_testkit::Cluster::builder().tls(true).start().unwrap();
    let (cluster, other) = (start(), start());
    let builder = driver.builder(&cluster.bootstrap(), &[("security.protocol", "SSL")]);
    let builder = builder
        .set("ssl.truststore.type", "PEM")
        .set("ssl.truststore.certificates", other.ca_certificate().unwrap());
    let error = driver.build(builder).send("orders", Record::new("")).unwrap_err();
    let of_connection: &io::Error = error.source().unwrap().downcast_ref().unwrap();
    let of_tls = of_connection.source().unwrap().downcast_ref();
    assert!(matches!(of_tls, Some(rustls::Error::InvalidCertificate(_))), "{error}");
}

#[cfg(feature = "sasl")]
#[test]
fn a_token_providers_error() {
    use kuring_testkit::{Cluster, SaslConfig, SaslMechanism};

    let sasl = SaslConfig::new(SaslMechanism::OAuthBearer).token("a-good.token");
    let cluster = Cluster::builder().sasl(sasl).start().unwrap();
    let settings = [("security.protocol", "SASL_PLAINTEXT"), ("sasl.mechanism", "OAUTHBEARER")];
    let builder = Driver::POLL.builder(&cluster.bootstrap(), &settings);
    let producer = builder.token_provider(|| Err(UsersError(3).into())).build().unwrap();
    let error = producer.send("orders", Record::new("")).unwrap_err();
    assert_error(&error, ErrorKind::Authentication, &["there is no token", "user's error 3"]);
    assert_eq!(error.source().unwrap().downcast_ref(), Some(&UsersError(3)));
}
