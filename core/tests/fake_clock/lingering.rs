//! Which brokers' batches are sent together when a linger ends.

use std::time::Duration;

use super::fixture::*;

/// Sends to broker 1, and `gap` later to broker 2. Returns the time between their requests.
fn requests_apart(linger: &str, gap: Duration) -> Duration {
    let mut test = Fixture::new(&[("linger.ms", linger)]);
    let topic = test.warm_up();
    let began = test.now();
    test.send(&topic, 0).unwrap();
    test.run_for(gap);
    let receipt = test.send(&topic, 1).unwrap();
    test.written(&receipt);
    let first = began + ms(linger.parse().unwrap());
    assert_eq!(test.times_of(Deed::Produce(1)), [first]);
    test.times_of(Deed::Produce(2))[0].since(first)
}

#[test]
fn a_broker_that_is_nearly_due_goes_along_and_a_later_one_keeps_its_time() {
    for (linger, nearly) in [("5", ms(1)), ("100", ms(1)), ("1", ms(1) / 4)] {
        let later = nearly + Duration::from_micros(1);
        assert_eq!(requests_apart(linger, nearly), Duration::ZERO);
        assert_eq!(requests_apart(linger, later), later);
    }
}

#[test]
fn an_unused_standby_takes_no_broker_along_and_makes_none_nearly_due() {
    let mut test = Fixture::new(&[("linger.ms", "20")]);
    let topic = test.warm_up();
    test.network.model.create_topic("other", 3).unwrap();
    let other = test.accumulator().topic("other").unwrap();
    test.wait(|accumulator, deadline| accumulator.await_ready(&other, deadline)).unwrap();
    // Broker 1 gets a standby at 20 ms, and broker 2 one at 23 ms.
    let began = test.now();
    let sends = [(0, &topic, 0, 10), (3000, &topic, 1, 10), (20_500, &topic, 2, 1)];
    for (micros, topic, partition, records) in sends {
        test.run_for((began + Duration::from_micros(micros)).since(test.now()));
        (0..records).for_each(|_| drop(test.send(topic, partition).unwrap()));
    }
    test.run_for(ms(2));
    test.send(&other, 0).unwrap();
    test.run_for(ms(8));
    test.send(&other, 1).unwrap();
    test.run_for(ms(30));
    let micros_of = |broker| -> Vec<_> {
        let times = test.times_of(Deed::Produce(broker));
        times.iter().map(|time| time.since(began).as_micros()).collect()
    };
    // The first standby ends half a millisecond before broker 3 is due, and the second as long
    // after broker 1 is.
    assert_eq!(micros_of(3), [40_500]);
    assert_eq!(micros_of(1), [20_000, 42_500]);
    assert_eq!(micros_of(2), [23_000, 50_500]);
}
