//! OAUTHBEARER with a token provider.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use kuring::BearerToken;

use crate::case::Listener::*;
use crate::case::*;

fn token(seconds: u64) -> BearerToken {
    BearerToken::new(unsigned_token("service", seconds as i64), Duration::from_secs(seconds))
}

#[apply(over_both_drivers)]
fn short_lived_tokens_are_replaced_while_records_flow(driver: Driver) {
    let (case, calls) = (Case::new(driver), Arc::new(AtomicU32::new(0)));
    case.cluster.allow_only("User:service", &case.topic).unwrap();
    let counted = calls.clone();
    let builder = case.to(SaslTls, &[OAUTH, ("sasl.oauthbearer.extensions", "cluster=one")]);
    let (producer, topic) = case.start_from(builder.token_provider(move || {
        counted.fetch_add(1, Relaxed);
        Ok(token(3).extension("pool", "a b=c"))
    }));
    let mut sent = Vec::new();
    wait_until("the first two tokens have expired", || {
        sent.push(send_to(&topic, 0, sent.len() as u64));
        calls.load(Relaxed) > 3 && case.logs.count(&["logged in to", "again"]) > 1
    });
    case.assert_log_is_as(&all_written(sent));
    case.assert_discreet(&format!("{:?}", token(3)));

    drop((producer, topic));
    wait_until("the provider is dropped", || Arc::strong_count(&calls) == 1);
}

#[test]
fn a_provider_that_fails_panics_or_errs_is_asked_until_it_gives_a_good_token() {
    let (case, mut calls) = (Case::new(Driver::io_uring()), 0);
    let producer = case.driver.build(case.to(Sasl, &[OAUTH]).token_provider(move || {
        calls += 1;
        match calls {
            1 => Err("the vault is sealed".into()),
            2 => panic!("a bug in the provider"),
            // The provider is wrong about this one's lifetime, so only a broker can tell.
            3 => Ok(BearerToken::new(unsigned_token("service", -10), Duration::from_secs(3600))),
            _ => Ok(token(3600)),
        }
    }));
    let topic = producer.topic(&case.topic).unwrap();
    wait_until("it has logged in", || {
        topic.ready(MOMENT).inspect_err(|_| thread::sleep(MOMENT)).is_ok()
    });
    case.assert_log_is_as(&all_written([send_to(&topic, 0, 0)]));
    assert_eq!(case.logs.count(&["no new token", "the vault is sealed"]), 1);
}

#[test]
fn a_token_that_cannot_be_had_or_used_is_named() {
    let case = Case::new(Driver::POLL);
    let giving =
        |token: BearerToken| case.to(Sasl, &[OAUTH]).token_provider(move || Ok(token.clone()));
    let hour = Duration::from_secs(3600);
    let expired = BearerToken::new(unsigned_token("service", -10), hour);
    case.assert_denied(giving(expired), &["invalid_token", "token provider"]);
    case.assert_denied(giving(BearerToken::new("eyJ\x01host=other", hour)), &["printable ASCII"]);
    case.assert_denied(giving(token(60).extension("auth", "Bearer x")), &["extension's key"]);
    case.assert_denied(giving(token(60).extension("a", "b\x01c=d")), &["extension's value"]);
    case.assert_denied(giving(token(0)), &["lifetime is over"]);
    let failing = case.to(Sasl, &[OAUTH]).token_provider(|| Err("the vault\nis sealed".into()));
    case.assert_denied(failing, &["there is no token", r"the vault\nis sealed"]);

    case.assert_refused_at_start(case.to(Sasl, &[OAUTH]), &["Builder::token_provider"]);
    let unwanted = case.to(Sasl, &PLAIN).token_provider(|| Ok(token(60)));
    case.assert_refused_at_start(unwanted, &["sasl.mechanism=OAUTHBEARER"]);
}

#[test]
fn a_provider_that_hangs_holds_up_neither_deadlines_nor_the_close() {
    let (case, (_release, held)) = (Case::new(Driver::io_uring()), mpsc::channel::<()>());
    let hanging = move || Ok(held.recv().map(|()| token(60))?);
    let producer = case.driver.build(case.to(Sasl, &[OAUTH]).token_provider(hanging));
    let topic = producer.topic(&case.topic).unwrap();
    let late = || topic.ready(MOMENT).unwrap_err();
    wait_until("it waits for the token", || late().to_string().contains("no token has come"));
    assert_eq!(late().kind(), ErrorKind::TimedOut);
    producer.close(PATIENCE).unwrap();
}
