//! The service on the embedded cluster.

mod service;

use std::net::Shutdown;
use std::time::Duration;

use kuring::broker_code;
use kuring_testkit::{Cluster as Kafka, Fault, TopicConfig};

use self::service::{Service, TRACEPARENT, new_tenant, stored, wait_until};

fn start() -> (Kafka, String, Service) {
    let cluster = Kafka::start(1).unwrap();
    let (tenant, service) = (new_tenant(&cluster, "acme"), Service::patient(&cluster));
    (cluster, tenant, service)
}

#[test]
fn it_serves_others_while_one_tenants_topic_is_missing() {
    service::serves_others_while_one_tenants_topic_is_missing(&Kafka::start(1).unwrap());
}

#[test]
fn it_starts_in_an_outage_and_finishes_its_requests_after_sigterm() {
    service::starts_in_an_outage_and_finishes_its_requests_after_sigterm(&Kafka::start(1).unwrap());
}

#[test]
fn bad_names_and_large_bodies_are_refused_before_anything_is_sent() {
    let (cluster, tenant, service) = start();
    for name in ["Acme", "a.b", "a_b", "..", "a%2Fb", "a%0Ab", "%C3%A9", "%FF", &"a".repeat(65)] {
        assert_eq!(service.post(name, &[], "event").code(), 400, "{name}");
    }
    assert_eq!(service.post(&tenant, &[], &"x".repeat(512 * 1024 + 1)).code(), 413);
    assert_eq!(service.post(&tenant, &[], &"x\n".repeat(1001)).code(), 413);
    assert_eq!(cluster.stats().records(), 0);

    assert_eq!(service.post(&tenant, &[], &"x".repeat(512 * 1024)).code(), 200);
    assert_eq!(service.post(&tenant, &[], &"x\n".repeat(1000)).answer().1, "1000 written\n");
}

#[test]
fn a_body_as_an_editor_saves_it_gives_the_same_events() {
    let (cluster, tenant, service) = start();
    assert_eq!(service.post(&tenant, &[], "\u{feff}one\r\n\r\n \r\ntwo\r\n").code(), 200);
    assert_eq!(service.post(&tenant, &[], "").answer(), (200, "0 written\n".into()));
    assert_eq!(stored(&cluster, &tenant), ["one", "two"]);
}

#[test]
fn a_bad_trace_context_is_left_out() {
    let (cluster, tenant, service) = start();
    let bad = [
        "nonsense".to_owned(),
        TRACEPARENT.to_uppercase(),
        format!("{TRACEPARENT}-more"),
        TRACEPARENT.replacen("00", "ff", 1),
        format!("00-{}-0123456789abcdef-01", "0".repeat(32)),
    ];
    let post = |parent: &str, state: &str| {
        let headers = [("TraceParent", parent), ("tracestate", state)];
        assert_eq!(service.post(&tenant, &headers, "e").code(), 200);
    };
    bad.iter().for_each(|parent| post(parent, "a=1"));
    let newer = TRACEPARENT.replacen("00", "01", 1) + "-more";
    post(&newer, &format!("a={}", "1".repeat(511)));
    assert_eq!(
        stored(&cluster, &tenant),
        ["e", "e", "e", "e", "e", &format!("e traceparent={newer}")]
    );
}

#[test]
fn each_failure_has_its_status_and_none_fails_the_exit() {
    let cluster = Kafka::start(1).unwrap();
    let tenant = new_tenant(&cluster, "acme");
    let create = |topic, key, value| {
        cluster.create_topic_with(topic, &TopicConfig::new(1).set(key, value)).unwrap();
    };
    create("events.small", "max.message.bytes", "200");
    create("events.keyed", "cleanup.policy", "compact");
    let service = Service::start(&cluster, Duration::from_secs(3));
    assert_eq!(service.post("small", &[], &"x".repeat(500)).code(), 413);
    assert_eq!(service.post("keyed", &[], "has no key").code(), 422);
    cluster.inject(Fault::error(broker_code::TOPIC_AUTHORIZATION_FAILED)).unwrap();
    assert_eq!(service.post(&tenant, &[], "denied").code(), 500);
    cluster.stop_broker(1).unwrap();
    assert_eq!(service.post(&tenant, &[], "in an outage").answer(), (503, "try again\n".into()));

    // Nobody is left to answer, and the failure is logged all the same.
    let abandoned = service.post("small", &[], "abandoned");
    wait_until("it is accepted", || service.metric("kuring_records_pending") == 1.0);
    abandoned.0.shutdown(Shutdown::Both).unwrap();
    assert!(service.logs("refused a request: topic events.small").contains("too large"));
    assert!(service.logs("refused a request: topic events.small").contains("delivery.timeout.ms"));
    service.terminate();
    assert_eq!(service.exit_code(), Some(0));
}

#[test]
fn missing_tenants_who_send_more_than_the_buffer_holds_do_not_take_it_from_the_others() {
    let (cluster, tenant, service) = start();
    assert_eq!(service.post(&tenant, &[], "before").code(), 200);
    let body = "x".repeat(500_000);
    let _waiting: Vec<_> =
        (0..80).map(|n| service.post(&format!("typo-{n}"), &[], &body)).collect();
    assert!(service.logs("refused a request: topic events.typo-").contains("buffer.memory"));
    for _ in 0..10 {
        assert_eq!(service.post(&tenant, &[], &body).code(), 200);
    }
    assert_eq!((service.get("/ready").0, cluster.stats().records()), (200, 11));
}
