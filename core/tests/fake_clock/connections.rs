//! Addresses, backoffs, idle connections and quotas.

use kuring_core::metrics::State;
use kuring_testkit::{Fault, RequestKind};

use super::fixture::*;

#[test]
fn every_address_of_a_host_is_tried_with_no_pause_between() {
    let mut test = Fixture::new(&[("bootstrap.servers", "kafka:1")]);
    test.network.resolved = vec!["[::1]:1".parse().unwrap(), address(8), address(1)];
    test.run_for(3 * TRIP);
    let tried: Vec<_> =
        test.network.resolved.iter().map(|to| test.times_of(Deed::Connect(*to))).collect();
    let first = tried[0][0];
    assert_eq!(tried, [[first], [first + TRIP], [first + 2 * TRIP]]);
    test.warm_up();
}

#[test]
fn a_silent_address_gives_way_to_the_next_after_the_setup_timeout() {
    let mut test = Fixture::new(&[("bootstrap.servers", "kafka:1")]);
    (test.network.resolved, test.network.black_holes) =
        (vec![address(8), address(1)], vec![address(8)]);
    let topic = test.accumulator().topic(TOPIC).unwrap();
    assert!((ms(8000)..ms(12_100)).contains(&test.write(&topic, 0)));
}

#[test]
fn a_host_is_looked_up_afresh_when_its_addresses_run_out() {
    let mut test = Fixture::new(&[("bootstrap.servers", "kafka:1")]);
    test.network.resolved = vec![address(8), address(9)];
    test.run_for(ms(5000));
    test.network.resolved = vec![address(1)];
    test.run_for(ms(1300));
    assert_eq!(test.state(), State::Ready);
}

#[test]
fn client_dns_lookup_chooses_whether_canonical_names_are_asked_for() {
    for (value, canonical) in
        [("use_all_dns_ips", false), ("resolve_canonical_bootstrap_servers_only", true)]
    {
        let mut test =
            Fixture::new(&[("bootstrap.servers", "kafka:1"), ("client.dns.lookup", value)]);
        test.run_for(TRIP);
        assert_eq!(test.network.deeds[0].1, Deed::LookUp { canonical });
    }
}

#[test]
fn reconnects_double_from_reconnect_backoff_ms_to_its_maximum() {
    let gaps = |settings: &[(&str, &str)]| {
        let mut test = Fixture::new(&[settings, &[("bootstrap.servers", "127.0.0.1:9")]].concat());
        test.run_for(ms(20_000));
        test.gaps_of(Deed::Connect(address(9)))
    };
    assert_backoff(&gaps(&[]), &[50, 100, 200, 400, 800, 1000, 1000], 1000);
    let (first, longest) = (("reconnect.backoff.ms", "700"), ("reconnect.backoff.max.ms", "3000"));
    assert_backoff(&gaps(&[first, longest]), &[700, 1400, 2800, 3000, 3000], 3000);
    assert_eq!(gaps(&[first])[..4], [701; 4]);
}

#[test]
fn the_setup_timeout_doubles_to_its_maximum() {
    let mut test = Fixture::new(&[
        ("socket.connection.setup.timeout.ms", "2000"),
        ("socket.connection.setup.timeout.max.ms", "9000"),
        ("reconnect.backoff.ms", "0"),
    ]);
    test.network.black_holes.push(address(1));
    test.run_for(ms(60_000));
    assert_backoff(&test.gaps_of(Deed::Connect(address(1))), &[2000, 4000, 8000, 9000, 9000], 9000);
}

#[test]
fn retries_double_from_retry_backoff_ms_to_its_maximum() {
    const NOT_ENOUGH_REPLICAS: i16 = 19;
    let mut test = Fixture::new(&[("retry.backoff.ms", "300"), ("retry.backoff.max.ms", "2000")]);
    let topic = test.warm_up();
    test.network.model.inject(Fault::error(NOT_ENOUGH_REPLICAS).times(5)).unwrap();
    test.write(&topic, 0);
    assert_backoff(&test.gaps_of(Deed::Produce(1)), &[300, 600, 1200, 2000, 2000], 2000);
}

#[test]
fn an_idle_connection_is_closed_and_the_next_record_opens_another_at_once() {
    let mut test = Fixture::new(&[("connections.max.idle.ms", "2000")]);
    let topic = test.warm_up();
    for _ in 0..3 {
        test.run_for(ms(1500));
        assert_eq!(test.write(&topic, 0), TRIP);
    }
    let last_used = test.now();
    test.run_for(ms(5000));
    assert_eq!(test.times_of(Deed::Close(address(1))), [last_used + ms(2000)]);
    assert_eq!(test.write(&topic, 0), 3 * TRIP);
    let metrics = test.accumulator().metrics(test.now());
    assert_eq!((metrics.brokers[0].connection_failures, metrics.traffic.records_retried), (0, 0));
}

#[test]
fn a_connection_is_never_idle_if_the_limit_is_off() {
    for off in ["-1", "0"] {
        let mut test =
            Fixture::new(&[("connections.max.idle.ms", off), ("metadata.max.age.ms", "999999999")]);
        let topic = test.warm_up();
        test.run_for(ms(3_600_000));
        assert_eq!(test.write(&topic, 0), TRIP);
    }
}

#[test]
fn a_dead_bootstrap_entry_does_not_make_an_idle_producer_degraded() {
    let bootstrap = ("bootstrap.servers", "127.0.0.1:1,127.0.0.1:9");
    let mut test = Fixture::new(&[bootstrap, ("connections.max.idle.ms", "2000")]);
    test.network.model.stop_broker(1).unwrap();
    test.run_for(ms(500));
    test.network.model.start_broker(1).unwrap();
    let _topic = test.warm_up();
    // This covers the reconnect for a refresh.
    for _ in 0..4000 {
        test.run_for(ms(100));
        assert_eq!(test.state(), State::Ready, "{:?}", test.accumulator().status(test.now()));
    }
}

#[test]
fn a_throttled_connection_pauses_alone_and_for_longer_than_the_request_timeout() {
    let mut test = Fixture::new(&[("request.timeout.ms", "1000")]);
    let topic = test.warm_up();
    test.network.model.inject(Fault::throttle(ms(5000))).unwrap();
    assert_eq!(test.write(&topic, 0), TRIP);
    assert_eq!(test.write(&topic, 1), TRIP);
    assert_eq!(test.write(&topic, 0), ms(5000));

    assert_eq!(test.times_of(Deed::Close(address(1))), []);
    let brokers = test.accumulator().metrics(test.now()).brokers;
    assert_eq!(brokers.iter().map(|b| b.throttled).collect::<Vec<_>>(), [5000, 0, 0].map(ms));
}

#[test]
fn a_request_in_flight_gets_the_pause_added_to_its_timeout() {
    let mut test = Fixture::new(&[("request.timeout.ms", "1000"), ("batch.size", "1")]);
    let topic = test.warm_up();
    test.write(&topic, 0);
    test.network.model.inject(Fault::throttle(ms(5000))).unwrap();
    test.network.model.inject(Fault::never_answer()).unwrap();
    let began = test.now();
    let receipts = [(); 2].map(|()| test.send(&topic, 0).unwrap());
    test.written(&receipts[1]);
    assert_eq!(test.times_of(Deed::Close(address(1))), [began + TRIP + ms(6000)]);
}

#[test]
fn a_metadata_answer_throttles_too() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    test.network.model.inject(Fault::throttle(ms(5000)).on(RequestKind::Metadata)).unwrap();
    let _other = test.accumulator().topic("other").unwrap();
    test.run_for(TRIP);
    let slowest = (0..3).map(|partition| test.write(&topic, partition)).max().unwrap();
    assert!((ms(4990)..ms(5010)).contains(&slowest), "{slowest:?}");
}
