//! Rebuilding a batch while others are in flight around it, or while connections fail.

use std::time::Duration;

use kuring_testkit::{Cluster, Fault, KafkaVersion};

use crate::staging::*;
use crate::support::*;

/// Puts five batches of three records in flight. Those in `flawed` have `flaw` in the middle.
fn assert_fails_alone(
    version: KafkaVersion,
    flaw: Flaw,
    flawed: &[u64],
    settings: &[(&str, &str)],
) {
    println!("{flaw:?} in batches {flawed:?} with {settings:?}");
    let cluster = Cluster::builder().version(version).start().unwrap();
    let rig = Rig::on(cluster, Driver::io_uring(), strict_topic(1));
    let (producer, topic) = rig.start(&[&[LINGER_FOR_EVER, QUICK_RETRIES], settings].concat());
    let flaw_of = |n: u64| (n % 3 == 1 && flawed.contains(&(n / 3))).then_some(flaw);
    let send = |number| {
        let sample = Sample::flawed(number, flaw_of(number));
        (number, sample.send(&topic, 0).unwrap(), sample)
    };
    let mut sent = vec![send(99)];
    producer.flush(PATIENCE).unwrap();
    rig.cluster.hold_answers(1).unwrap();
    for batch in 0..5 {
        sent.extend((3 * batch..3 * batch + 3).map(send));
        producer.flush(Duration::ZERO).unwrap_err();
        rig.wait_for_in_flight(1, batch as usize + 1);
    }
    sent.extend((15..20).map(send));
    rig.cluster.release_answers(1).unwrap();
    producer.flush(PATIENCE).unwrap_err();

    let mut reported = Vec::new();
    for (number, delivery, sample) in sent {
        match flaw_of(number) {
            Some(flaw) => flaw.assert_blamed(&outcome(delivery).unwrap_err(), &sample),
            None => reported.push((outcome(delivery).unwrap(), sample)),
        }
    }
    assert_in_order(&reported);
    rig.assert_log_has(&reported);
}

#[test]
fn a_flawed_record_fails_alone_in_any_of_five_batches_in_flight() {
    let on_threads = [("compression.type", "snappy"), ("compression.threads", "2")];
    for flaw in [Flaw::Oversized, Flaw::TooLate] {
        for flawed in [&[0][..], &[2], &[4], &[1, 3], &[0, 1, 2, 3, 4]] {
            for settings in [&[][..], &on_threads] {
                assert_fails_alone(
                    KafkaVersion::V4,
                    flaw,
                    flawed,
                    &[settings, &[SMALL_SLAB]].concat(),
                );
            }
        }
    }
}

#[test]
fn a_lost_answer_to_a_rebuilt_batch_duplicates_nothing() {
    for flaw in [Flaw::Oversized, Flaw::NullKey] {
        let rig = Rig::on(Cluster::start(1).unwrap(), Driver::io_uring(), strict_topic(1));
        let (producer, topic) = rig.start(&[LINGER_FOR_EVER, QUICK_RETRIES]);
        // The first request only meets the topic's refusal.
        rig.inject(Fault::delay(Duration::ZERO));
        rig.inject(Fault::write_then_disconnect());
        let mut samples: Vec<_> =
            (0..9).map(|n| Sample::flawed(n, (n == 4).then_some(flaw))).collect();
        let mut sent: Vec<_> = samples.iter().map(|s| s.send(&topic, 0).unwrap()).collect();
        assert_eq!(undelivered(&producer.flush(PATIENCE).unwrap_err()), (1, 0, 0));

        flaw.assert_blamed(&outcome(sent.remove(4)).unwrap_err(), &samples.remove(4));
        assert_eq!(rig.cluster.stats().duplicates(), 1);
        rig.assert_log_has(&all_written(sent).into_iter().zip(samples).collect::<Vec<_>>());
    }
}

#[test]
fn a_broker_that_names_no_record_is_asked_by_halves() {
    for flaw in [Flaw::NullKey, Flaw::TooLate] {
        for flawed in [&[0][..], &[1, 3], &[0, 1, 2, 3, 4]] {
            assert_fails_alone(KafkaVersion::V2_1, flaw, flawed, &[SMALL_SLAB]);
        }
    }
}

#[test]
fn a_withdrawn_record_holds_up_no_flush_or_close_in_an_outage() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[]);
    rig.cluster.stop_broker(1).unwrap();
    wait_until("the outage is known", || producer.status().cause().is_some());
    topic.send(Record::in_place(8, |_| false)).unwrap_err();
    producer.flush(PATIENCE).unwrap();
    topic.send(Record::in_place(8, |_| false)).unwrap_err();
    send_to(&topic, 0, 0);
    assert_eq!(undelivered(&producer.flush(MOMENT).unwrap_err()), (0, 0, 1));
    assert_eq!(producer.purge(PATIENCE).unwrap(), 1);
}
