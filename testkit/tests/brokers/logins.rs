//! SASL logins that kuring would never attempt. `io/tests/embedded/secured.rs` has those it does.

use std::time::Duration;

use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kuring_testkit::SaslMechanism::{self, *};
use kuring_testkit::internal::Client;
use kuring_testkit::{Cluster, SaslConfig};

use crate::support::*;

const FAILED: i16 = 58;

fn cluster(session_lifetime: Duration) -> Cluster {
    let sasl = SaslConfig::new(Plain).mechanism(ScramSha256).mechanism(OAuthBearer);
    let sasl = sasl.user("ann", "a").user("bob", "b").token("t").session_lifetime(session_lifetime);
    Cluster::builder().sasl(sasl).start().unwrap()
}

fn handshake(mechanism: SaslMechanism) -> SaslHandshakeRequest {
    SaslHandshakeRequest::default().with_mechanism(mechanism.to_string().into())
}

fn begin(cluster: &Cluster, mechanism: SaslMechanism) -> Client {
    let mut client = connect(&cluster.bootstrap(), 1);
    assert_eq!(client.call(&handshake(mechanism), 1).unwrap().error_code, 0);
    client
}

/// Gives the answer's error code and message.
fn say(client: &mut Client, message: &str) -> (i16, String) {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(message.to_owned().into());
    let answer = client.call(&request, 2).unwrap();
    (answer.error_code, String::from_utf8(answer.auth_bytes.to_vec()).unwrap())
}

#[test]
fn a_first_message_that_is_malformed_or_wrong_closes_the_connection() {
    let cluster = cluster(PATIENCE);
    let cases = [
        (Plain, "ann\0a"),
        (Plain, "\0ann\0b"),
        (Plain, "bob\0ann\0a"),
        (ScramSha256, ""),
        (ScramSha256, "n,,n=ann"),
        (ScramSha256, "n,,n=ann,r="),
        (ScramSha256, "n,,n=eve,r=x"),
        (ScramSha256, "n,a=bob,n=ann,r=x"),
        (ScramSha256, "p=tls-unique,,n=ann,r=x"),
        (OAuthBearer, "n,,\x01auth=Bearer t\x01"),
        (OAuthBearer, "n,,\x01auth=Basic t\x01\x01"),
        (OAuthBearer, "n,,\x01auth=Bearer t\x01k3y=v\x01\x01"),
    ];
    for (mechanism, message) in cases {
        let mut client = begin(&cluster, mechanism);
        assert_eq!(say(&mut client, message).0, FAILED, "{message:?}");
        assert_closed(&mut client);
    }
    let stats = cluster.stats();
    assert_eq!((stats.logins(), stats.failed_logins()), (0, cases.len() as u64));
}

#[test]
fn scram_demands_its_nonce_and_a_whole_proof() {
    let cluster = cluster(PATIENCE);
    for (prefix, reason) in [("more", "nonce"), ("", "Invalid username or password")] {
        let mut client = begin(&cluster, ScramSha256);
        let (_, challenge) = say(&mut client, "n,,n=ann,r=mine");
        let nonce = challenge.strip_prefix("r=").unwrap().split(',').next().unwrap();
        assert!(nonce.starts_with("mine") && nonce != "mine", "{challenge}");
        assert_eq!(say(&mut client, &format!("c=biws,r={prefix}{nonce},p=")).0, FAILED);
        assert!(cluster.stats().last_refusal().unwrap().contains(reason));
    }
}

#[test]
fn an_unknown_token_is_rejected_in_two_steps() {
    let cluster = cluster(PATIENCE);
    let mut client = begin(&cluster, OAuthBearer);
    let rejection = r#"{"status":"invalid_token"}"#.to_owned();
    assert_eq!(say(&mut client, "n,,\x01auth=Bearer other\x01\x01"), (0, rejection));
    assert_eq!(say(&mut client, "\x01").0, FAILED);
}

#[test]
fn a_renewal_cannot_change_the_user_or_the_mechanism() {
    let cluster = cluster(PATIENCE);
    let [mut same, mut other_user, mut other_mechanism] = [(); 3].map(|()| {
        let mut client = begin(&cluster, Plain);
        assert_eq!(say(&mut client, "\0ann\0a").0, 0);
        client
    });
    for (client, message, code) in
        [(&mut same, "\0ann\0a", 0), (&mut other_user, "\0bob\0b", FAILED)]
    {
        client.call(&handshake(Plain), 1).unwrap();
        assert_eq!(say(client, message).0, code);
    }
    other_mechanism.send(&handshake(ScramSha256), 1).unwrap();
    assert_closed(&mut other_mechanism);
    assert_eq!((cluster.stats().logins(), cluster.stats().reauthentications()), (4, 1));
}

#[test]
fn a_request_after_the_end_of_its_session_closes_the_connection() {
    let cluster = cluster(Duration::from_millis(20));
    let mut client = begin(&cluster, Plain);
    assert_eq!(say(&mut client, "\0ann\0a").0, 0);
    eventually(|| client.call(&metadata_request("t", false), METADATA).is_err());
    assert_eq!(cluster.stats().expired_sessions(), 1);
}

#[test]
fn settings_that_let_nobody_in_are_refused() {
    let plain = || SaslConfig::new(Plain).user("ann", "a");
    for (sasl, phrase) in [
        (SaslConfig::new(ScramSha512).token("t"), "SCRAM-SHA-512; call `SaslConfig::user`"),
        (plain().mechanism(OAuthBearer), "OAUTHBEARER; call `SaslConfig::token`"),
        (plain().user("bob", ""), "needs both a name and a password"),
        (plain().user("ann", "b"), "given twice"),
        (plain().session_lifetime(Duration::ZERO), "at least 1 ms"),
    ] {
        let error = Cluster::builder().sasl(sasl).start().unwrap_err();
        assert!(error.to_string().contains(phrase), "{error}");
    }
    #[cfg(feature = "tls")]
    {
        let error = Cluster::builder().client_certificates(true).start().unwrap_err();
        assert!(error.to_string().contains("call `tls(true)`"), "{error}");
    }
}
