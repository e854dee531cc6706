//! When a send has to wake the sender.

use std::time::Duration;

use kuring_core::types::record::Record;
use kuring_fuzz::rig::Network;

use super::fixture::*;

#[test]
fn a_steady_stream_wakes_the_sender_once_and_a_pause_lets_it_sleep() {
    let mut test = Fixture::new(&[("linger.ms", "5")]);
    let topic = test.warm_up();
    for _ in 0..3 {
        test.run_for(ms(2000));
        assert!(
            test.rig.sender.poll_timeout() > test.now() + ms(1000),
            "an idle sender keeps no watch"
        );
        test.rig.take_wake_ups();
        // Some of these find the last batch answered, and no other open.
        for _ in 0..100 {
            assert!(test.rig.sender.try_sleep());
            test.send(&topic, 0).unwrap();
            test.run_for(ms(4));
        }
        assert_eq!(test.rig.take_wake_ups(), 1);
    }
}

/// Sends a record of 1,000 bytes to partition 0 after each `gap`, to a sender that takes a turn only when
/// it is woken or due. Returns how often a send woke it, and the longest time between two turns once a
/// batch has filled, which is the longest that a full one can have waited.
fn stream(settings: &[(&str, &str)], gap: Duration, records: u32) -> (u32, Duration) {
    let mut test = Fixture::new(&[&[("batch.size", "16384")], settings].concat());
    let topic = test.warm_up();
    let Fixture { rig, network } = &mut test;
    let (mut wake_ups, mut longest, mut turn_at) = (0, Duration::ZERO, rig.clock.now);
    let (mut due, mut send_at, mut sent) = (rig.clock.now, rig.clock.now, 0);
    rig.take_wake_ups();
    while sent < records {
        due = due.min(network.next_event_at());
        let now = due.min(send_at).max(rig.clock.now);
        rig.clock.now = now;
        if due <= now {
            rig.run_turn(network);
            if sent > 40 {
                longest = longest.max(now.since(turn_at));
            }
            turn_at = now;
            due = if rig.carry_out_actions(network) { now } else { rig.sleep_until() };
            continue;
        }
        let record = Record::new(&[0; 1000]).partition(0);
        topic.append(rig.sender.accumulator(), &record, &rig.clock, None).unwrap();
        (sent, send_at) = (sent + 1, now + gap);
        if rig.take_wake_ups() > 0 {
            (wake_ups, due) = (wake_ups + 1, now);
        }
    }
    (wake_ups, longest)
}

/// A batch takes 16 of these records, so the first case fills 300 in its one second.
#[test]
fn a_stream_that_fills_its_batches_does_not_wake_the_sender_and_none_waits_over_a_millisecond() {
    for (linger, gap_micros, records) in
        [("5", 208, 4800), ("100", 3000, 500), ("3600000", 1000, 500)]
    {
        let gap = Duration::from_micros(gap_micros);
        let (wake_ups, longest) = stream(&[("linger.ms", linger)], gap, records);
        // The first record may wake it, and so may the first full batch.
        assert!(wake_ups <= 2 && longest <= ms(1), "{linger}: {wake_ups} wake-ups, {longest:?}");
    }
    let (wake_ups, longest) = stream(&[("linger.ms", "1")], Duration::from_micros(40), 1000);
    assert!(wake_ups <= 2 && longest <= ms(1) / 4, "{wake_ups} wake-ups, {longest:?}");
}

#[test]
fn at_full_speed_or_in_a_small_slab_full_batches_wake_it() {
    // These take less than the moment for which the sender sleeps.
    let gap = Duration::from_nanos(500);
    let (wake_ups, _) = stream(&[("linger.ms", "5")], gap, 1024);
    assert!((4..=6).contains(&wake_ups), "{wake_ups}");
    let (wake_ups, _) = stream(&[("linger.ms", "5"), ("buffer.memory", "1048576")], gap, 512);
    assert!((8..=10).contains(&wake_ups), "{wake_ups}");
}

#[test]
fn the_sender_stops_looking_for_full_batches_when_the_stream_ends() {
    let mut test = Fixture::new(&[("linger.ms", "5"), ("batch.size", "1000")]);
    let topic = test.warm_up();
    let receipts = test.append_lines(&topic, 0..30);
    test.all_written(&receipts);
    test.run_for(ms(10));
    assert!(test.rig.sender.poll_timeout() > test.now() + ms(5));
}
