//! A producer with no sender thread, in each kind of loop that its host may have.

use std::thread;
use std::time::Duration;

use crate::support::*;

const NO_LINGER: (&str, &str) = ("linger.ms", "0");

#[apply(over_both_drivers)]
fn records_of_any_thread_are_written_in_each_kind_of_loop(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let mut reported = Vec::new();
    for kind in Host::kinds() {
        let (producer, topic, turns) = rig.start_driven(&[NO_LINGER]);
        let mut host = kind(turns);
        for is_own_thread in [true, false, false, true, false].repeat(4) {
            let number = reported.len() as u64;
            let send = || send_to(&topic, number as i32 % 3, number);
            let mut delivery = if is_own_thread {
                send()
            } else {
                // The other thread's send must end a sleep that has been prepared before it.
                let _ = host.driver.before_sleep();
                thread::scope(|scope| scope.spawn(send).join().unwrap())
            };
            host.run_until("it has an outcome", || delivery.wait_timeout(Duration::ZERO).is_some());
            reported.push(outcome(delivery).unwrap());
        }
        producer.close(PATIENCE).unwrap();
        assert!(!host.driver.turn(PATIENCE));
        assert_eq!(host.driver.before_sleep(), Duration::ZERO);
    }
    rig.assert_log_is_as(&reported);
}

#[apply(over_both_drivers)]
fn blocking_calls_on_the_drivers_thread_run_the_turns(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (producer, topic, _turns) = rig.start_driven(&[("buffer.memory", "262144")]);
    assert!(!producer.cluster().unwrap().brokers.is_empty());
    assert_eq!(producer.partitions_for(&rig.topic).unwrap().len(), 1);
    send_to(&topic, 0, 0).wait().unwrap();

    // These are four times the slab, so sends wait for room.
    let scope = producer.scope();
    for number in 1..100 {
        scope.send(&topic, Record::new(&numbered(number, 10_000))).unwrap();
    }
    scope.flush(PATIENCE).unwrap();
    send_to(&topic, 0, 100);
    producer.mark().wait().unwrap();
    send_to(&topic, 0, 101);
    producer.flush(PATIENCE).unwrap();
    assert_eq!(producer.purge(PATIENCE).unwrap(), 0);

    let mut last = send_to(&topic, 0, 102);
    drop(producer);
    last.wait_timeout(Duration::ZERO).unwrap().unwrap();
    rig.assert_log(0..103);
}
