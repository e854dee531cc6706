//! Addresses, backoffs, idle connections and quotas.

use kuring_core::metrics::State;
use kuring_testkit::{Fault, RequestKind};

use crate::rig::*;

#[test]
fn every_address_of_a_host_is_tried_with_no_pause_between() {
    let mut rig = Rig::new(&[("bootstrap.servers", "kafka:1")]);
    rig.resolved = vec!["[::1]:1".parse().unwrap(), address(8), address(1)];
    rig.run_for(3 * TRIP);
    let tried: Vec<_> = rig.resolved.iter().map(|to| rig.times_of(Deed::Connect(*to))).collect();
    let first = tried[0][0];
    assert_eq!(tried, [[first], [first + TRIP], [first + 2 * TRIP]]);
    rig.warm_up();
}

#[test]
fn a_silent_address_gives_way_to_the_next_after_the_setup_timeout() {
    let mut rig = Rig::new(&[("bootstrap.servers", "kafka:1")]);
    (rig.resolved, rig.black_holes) = (vec![address(8), address(1)], vec![address(8)]);
    let topic = rig.accumulator().topic(TOPIC).unwrap();
    assert!((ms(8000)..ms(12_100)).contains(&rig.write(&topic, 0)));
}

#[test]
fn a_host_is_looked_up_afresh_when_its_addresses_run_out() {
    let mut rig = Rig::new(&[("bootstrap.servers", "kafka:1")]);
    rig.resolved = vec![address(8), address(9)];
    rig.run_for(ms(5000));
    rig.resolved = vec![address(1)];
    rig.run_for(ms(1300));
    assert_eq!(rig.state(), State::Ready);
}

#[test]
fn client_dns_lookup_chooses_whether_canonical_names_are_asked_for() {
    for (value, canonical) in
        [("use_all_dns_ips", false), ("resolve_canonical_bootstrap_servers_only", true)]
    {
        let mut rig = Rig::new(&[("bootstrap.servers", "kafka:1"), ("client.dns.lookup", value)]);
        rig.run_for(TRIP);
        assert_eq!(rig.deeds[0].1, Deed::LookUp { canonical });
    }
}

#[test]
fn reconnects_double_from_reconnect_backoff_ms_to_its_maximum() {
    let gaps = |settings: &[(&str, &str)]| {
        let mut rig = Rig::new(&[settings, &[("bootstrap.servers", "127.0.0.1:9")]].concat());
        rig.run_for(ms(20_000));
        rig.gaps_of(Deed::Connect(address(9)))
    };
    assert_backoff(&gaps(&[]), &[50, 100, 200, 400, 800, 1000, 1000], 1000);
    let (first, longest) = (("reconnect.backoff.ms", "700"), ("reconnect.backoff.max.ms", "3000"));
    assert_backoff(&gaps(&[first, longest]), &[700, 1400, 2800, 3000, 3000], 3000);
    assert_eq!(gaps(&[first])[..4], [701; 4]);
}

#[test]
fn the_setup_timeout_doubles_to_its_maximum() {
    let mut rig = Rig::new(&[
        ("socket.connection.setup.timeout.ms", "2000"),
        ("socket.connection.setup.timeout.max.ms", "9000"),
        ("reconnect.backoff.ms", "0"),
    ]);
    rig.black_holes.push(address(1));
    rig.run_for(ms(60_000));
    assert_backoff(&rig.gaps_of(Deed::Connect(address(1))), &[2000, 4000, 8000, 9000, 9000], 9000);
}

#[test]
fn retries_double_from_retry_backoff_ms_to_its_maximum() {
    const NOT_ENOUGH_REPLICAS: i16 = 19;
    let mut rig = Rig::new(&[("retry.backoff.ms", "300"), ("retry.backoff.max.ms", "2000")]);
    let topic = rig.warm_up();
    rig.model.inject(Fault::error(NOT_ENOUGH_REPLICAS).times(5)).unwrap();
    rig.write(&topic, 0);
    assert_backoff(&rig.gaps_of(Deed::Produce(1)), &[300, 600, 1200, 2000, 2000], 2000);
}

#[test]
fn an_idle_connection_is_closed_and_the_next_record_opens_another_at_once() {
    let mut rig = Rig::new(&[("connections.max.idle.ms", "2000")]);
    let topic = rig.warm_up();
    for _ in 0..3 {
        rig.run_for(ms(1500));
        assert_eq!(rig.write(&topic, 0), TRIP);
    }
    let last_used = rig.now;
    rig.run_for(ms(5000));
    assert_eq!(rig.times_of(Deed::Close(address(1))), [last_used + ms(2000)]);
    assert_eq!(rig.write(&topic, 0), 3 * TRIP);
    let metrics = rig.accumulator().metrics(rig.now);
    assert_eq!((metrics.brokers[0].connection_failures, metrics.traffic.records_retried), (0, 0));
}

#[test]
fn a_connection_is_never_idle_if_the_limit_is_off() {
    for off in ["-1", "0"] {
        let mut rig =
            Rig::new(&[("connections.max.idle.ms", off), ("metadata.max.age.ms", "999999999")]);
        let topic = rig.warm_up();
        rig.run_for(ms(3_600_000));
        assert_eq!(rig.write(&topic, 0), TRIP);
    }
}

#[test]
fn a_dead_bootstrap_entry_does_not_make_an_idle_producer_degraded() {
    let bootstrap = ("bootstrap.servers", "127.0.0.1:1,127.0.0.1:9");
    let mut rig = Rig::new(&[bootstrap, ("connections.max.idle.ms", "2000")]);
    rig.model.stop_broker(1).unwrap();
    rig.run_for(ms(500));
    rig.model.start_broker(1).unwrap();
    let _topic = rig.warm_up();
    // This covers the reconnect for a refresh.
    for _ in 0..4000 {
        rig.run_for(ms(100));
        assert_eq!(rig.state(), State::Ready, "{:?}", rig.accumulator().status(rig.now));
    }
}

#[test]
fn a_throttled_connection_pauses_alone_and_for_longer_than_the_request_timeout() {
    let mut rig = Rig::new(&[("request.timeout.ms", "1000")]);
    let topic = rig.warm_up();
    rig.model.inject(Fault::throttle(ms(5000))).unwrap();
    assert_eq!(rig.write(&topic, 0), TRIP);
    assert_eq!(rig.write(&topic, 1), TRIP);
    assert_eq!(rig.write(&topic, 0), ms(5000));

    assert_eq!(rig.times_of(Deed::Close(address(1))), []);
    let brokers = rig.accumulator().metrics(rig.now).brokers;
    assert_eq!(brokers.iter().map(|b| b.throttled).collect::<Vec<_>>(), [5000, 0, 0].map(ms));
}

#[test]
fn a_request_in_flight_gets_the_pause_added_to_its_timeout() {
    let mut rig = Rig::new(&[("request.timeout.ms", "1000"), ("batch.size", "1")]);
    let topic = rig.warm_up();
    rig.write(&topic, 0);
    rig.model.inject(Fault::throttle(ms(5000))).unwrap();
    rig.model.inject(Fault::never_answer()).unwrap();
    let began = rig.now;
    let receipts = [(); 2].map(|()| rig.send(&topic, 0).unwrap());
    rig.written(&receipts[1]);
    assert_eq!(rig.times_of(Deed::Close(address(1))), [began + TRIP + ms(6000)]);
}

#[test]
fn a_metadata_answer_throttles_too() {
    let mut rig = Rig::new(&[]);
    let topic = rig.warm_up();
    rig.model.inject(Fault::throttle(ms(5000)).on(RequestKind::Metadata)).unwrap();
    let _other = rig.accumulator().topic("other").unwrap();
    rig.run_for(TRIP);
    let slowest = (0..3).map(|partition| rig.write(&topic, partition)).max().unwrap();
    assert!((ms(4990)..ms(5010)).contains(&slowest), "{slowest:?}");
}
