//! `bootstrap.resolve.timeout.ms`, and which addresses are looked up.

use kuring_core::metrics::State;
use kuring_core::types::error::{ErrorKind, Fate};

use super::fixture::*;

const BY_NAME: (&str, &str) = ("bootstrap.servers", "kafka:1");
const LIMIT: (&str, &str) = ("bootstrap.resolve.timeout.ms", "5000");

#[test]
fn calls_fail_from_the_resolve_timeout_until_a_host_resolves() {
    let mut test = Fixture::new(&[BY_NAME, LIMIT]);
    let (topic, began) = (test.accumulator().topic(TOPIC).unwrap(), test.now());
    for _ in 0..2 {
        let error = test.send(&topic, 0).unwrap_err();
        assert_eq!((error.kind(), error.fate()), (ErrorKind::Config, Some(Fate::NotWritten)));
        let text = error.to_string();
        assert!(text.contains(LIMIT.0) && text.contains("kafka:1"), "{text}");
        assert!((ms(5000)..ms(5005)).contains(&test.now().since(began)));
    }
    test.network.resolved = vec![address(1)];
    test.run_for(ms(1300));
    test.write(&topic, 0);
}

#[test]
fn a_host_that_resolves_in_time_ends_the_limit() {
    let mut test = Fixture::new(&[BY_NAME, LIMIT]);
    test.run_for(ms(3000));
    test.network.resolved = vec![address(9)];
    test.run_for(ms(1300));
    test.network.resolved.clear();
    let topic = test.accumulator().topic(TOPIC).unwrap();
    let deadline = test.now() + ms(20_000);
    let ready = test.wait(|accumulator, _| accumulator.await_ready(&topic, deadline));
    assert_eq!((ready.unwrap_err().kind(), test.now()), (ErrorKind::TimedOut, deadline));
}

#[test]
fn with_no_limit_or_with_an_ip_address_calls_wait_for_their_own_deadline() {
    for settings in [&[BY_NAME][..], &[("bootstrap.servers", "kafka:1,127.0.0.1:9"), LIMIT]] {
        let mut test = Fixture::new(settings);
        let topic = test.accumulator().topic(TOPIC).unwrap();
        let deadline = test.now() + ms(20_000);
        let ready = test.wait(|accumulator, _| accumulator.await_ready(&topic, deadline));
        assert_eq!(ready.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(test.state(), State::Connecting);
    }
}

#[test]
fn a_bootstrap_ip_address_has_a_canonical_name_too_and_a_broker_has_none() {
    let mut test =
        Fixture::new(&[("client.dns.lookup", "resolve_canonical_bootstrap_servers_only")]);
    test.network.resolved = vec![address(1)];
    test.run_for(ms(100));
    assert_eq!(test.times_of(Deed::LookUp { canonical: true }).len(), 1);
    let topic = test.warm_up();
    test.write(&topic, 2);
    assert_eq!(test.times_of(Deed::LookUp { canonical: false }), []);
}
