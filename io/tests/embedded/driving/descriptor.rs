//! When the driver's descriptor is readable, and when it is not.

use std::thread;
use std::time::Duration;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::NO_LINGER;
use crate::support::*;

/// Runs turns until the driver has nothing to do for long, and leaves its descriptor armed.
fn settle(turns: &mut kuring::Driver, arm: fn(&mut kuring::Driver) -> Duration) {
    wait_until("the driver is idle", || {
        turns.turn(Duration::ZERO);
        arm(turns) > Duration::from_secs(5) && !is_readable(turns, MOMENT)
    });
}

#[apply(over_both_drivers)]
fn responses_and_other_threads_wake_the_host_without_any_deadline(driver: Driver) {
    for kind in Host::kinds() {
        let rig = Rig::on_one_broker(driver, 1);
        let (producer, topic, turns) = rig.start_driven(&[NO_LINGER]);
        let mut host = kind(turns);
        thread::scope(|scope| {
            scope.spawn(|| {
                (0..40).for_each(|number| _ = outcome(send_to(&topic, 0, number)).unwrap())
            });
            let written = || producer.metrics().topics[0].traffic.records_written;
            host.run_by_events_until("all are written", || written() == 40);
        });
        rig.assert_log(0..40);
    }
}

#[apply(over_both_drivers)]
fn only_another_threads_send_makes_it_readable_before_a_sleep(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (_producer, topic, mut turns) = rig.start_driven(&[NO_LINGER]);
    settle(&mut turns, kuring::Driver::before_sleep);
    thread::scope(|scope| _ = scope.spawn(|| send_to(&topic, 0, 0)));
    assert!(is_readable(&turns, Duration::ZERO));

    wait_until("it is written", || turns.turn(Duration::ZERO) && rig.read().len() == 1);
    settle(&mut turns, kuring::Driver::before_sleep);
    send_to(&topic, 0, 1);
    assert!(!is_readable(&turns, Duration::ZERO));
    assert_eq!(turns.before_sleep(), Duration::ZERO);
}

#[apply(over_both_drivers)]
fn this_threads_sends_and_blocking_calls_wake_a_task_that_awaits_it(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, mut turns) = rig.start_driven(&[NO_LINGER]);
    settle(&mut turns, kuring::Driver::before_await);
    let delivery = send_to(&topic, 0, 0);
    assert!(is_readable(&turns, Duration::ZERO));
    outcome(delivery).unwrap();

    settle(&mut turns, kuring::Driver::before_await);
    producer.flush(PATIENCE).unwrap();
    assert!(is_readable(&turns, Duration::ZERO));

    settle(&mut turns, kuring::Driver::before_await);
    producer.close(PATIENCE).unwrap();
    assert!(is_readable(&turns, Duration::ZERO));
}

#[apply(over_both_drivers)]
fn the_timeout_ends_a_linger_and_a_retrys_backoff(driver: Driver) {
    for kind in Host::kinds() {
        let rig = Rig::on_one_broker(driver, 1);
        let (_producer, topic, turns) = rig.start_driven(&[("linger.ms", "20")]);
        rig.inject(kuring_testkit::Fault::disconnect());
        let mut delivery = send_to(&topic, 0, 0);
        kind(turns)
            .run_until("it has an outcome", || delivery.wait_timeout(Duration::ZERO).is_some());
        rig.assert_log_is_as(&all_written([delivery]));
    }
}

#[apply(over_both_drivers)]
fn async_calls_work_on_a_single_thread_that_also_runs_the_driver(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, turns) = rig.builder(&[crate::staging::SMALL_SLAB]).build_driven().unwrap();
    let drive = async {
        // SAFETY: a driver's descriptor stays the same, and open, for as long as the driver lives.
        #[allow(unsafe_code)]
        let mut turns =
            unsafe { AsyncFd::register_with_interest(turns, Interest::READABLE) }.unwrap();
        while turns.get_mut().turn(Duration::ZERO) {
            let timeout = turns.get_mut().before_await();
            if timeout.is_zero() {
                tokio::task::yield_now().await;
            } else if let Ok(ready) = tokio::time::timeout(timeout, turns.readable()).await {
                ready.unwrap().clear_ready();
            }
        }
    };
    let produce = async {
        let topic = producer.topic(&rig.topic).unwrap();
        topic.ready_async(PATIENCE).await.unwrap();
        topic.send_async(Record::new(&numbered(0, 8))).await.unwrap().await.unwrap();
        for number in 1..100 {
            topic.send_async(Record::new(&numbered(number, 10_000))).await.unwrap();
        }
        producer.flush_async(PATIENCE).await.unwrap();
        producer.close_async(PATIENCE).await.unwrap();
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::join!(drive, produce) });
    rig.assert_log(0..100);
}
