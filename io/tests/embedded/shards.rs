//! Outcome queues of each shard's own, their descriptors, and `send_now`.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use kuring::{OutcomeQueue, Producer};
use kuring_testkit::Fault;
use tempfile::TempDir;

use crate::staging::*;
use crate::support::*;

/// Waits as a host's loop would, through mio so that it runs on every platform.
fn is_readable_within(queue: &OutcomeQueue, timeout: Duration) -> bool {
    let (mut poll, mut events) = (mio::Poll::new().unwrap(), mio::Events::with_capacity(1));
    let descriptor = queue.as_fd().as_raw_fd();
    let mut source = mio::unix::SourceFd(&descriptor);
    poll.registry().register(&mut source, mio::Token(0), mio::Interest::READABLE).unwrap();
    poll.poll(&mut events, Some(timeout)).unwrap();
    !events.is_empty()
}

/// Each token that is there, with its record's offset if that was written.
fn heard(queue: &mut OutcomeQueue) -> Vec<(u64, Option<i64>)> {
    let mut heard = Vec::new();
    // A small limit makes a poll stop inside a batch.
    while queue.poll(3, |token, it| heard.push((token, it.result().ok().and_then(Written::offset))))
        > 0
    {}
    heard
}

fn shard(producer: &Producer, topic: &str) -> (Topic, OutcomeQueue) {
    let (handle, queue) = producer.with_outcome_queue().unwrap();
    (handle.clone().topic(topic).unwrap(), queue)
}

fn send(topic: &Topic, token: u64) {
    topic.send(Record::new(&numbered(token, 100)).partition(0).token(token)).unwrap();
}

#[apply(over_both_drivers)]
fn shards_that_share_a_batch_hear_only_their_own_records(driver: Driver) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("buffer");
    let in_file = [LINGER_FOR_EVER, ("buffer.path", path.to_str().unwrap()), SMALL_SLAB];
    for settings in [&[LINGER_FOR_EVER][..], &in_file] {
        let rig = Rig::on_one_broker(driver, 1);
        let (producer, own, mut own_queue) = rig.start_polled(settings);
        let [(first, mut first_queue), (second, mut second_queue), (third, dropped)] =
            [(); 3].map(|()| shard(&producer, &rig.topic));
        let token_of = |number: u64| u64::MAX - number;
        (0..40).for_each(|n| send([&own, &first, &second, &third][n as usize % 4], token_of(n)));
        drop(dropped);
        producer.flush(PATIENCE).unwrap();
        assert_eq!(rig.cluster.stats().batches(), 1);

        for (place, queue) in [(2, &mut second_queue), (0, &mut own_queue), (1, &mut first_queue)] {
            assert!(producer.metrics().buffer_used_bytes > 0);
            let expected = (place..40).step_by(4).map(|n| (token_of(n), Some(n as i64)));
            assert_eq!(heard(queue), expected.collect::<Vec<_>>());
        }
        wait_until("the pages are free", || producer.metrics().buffer_used_bytes == 0);
    }
}

#[test]
fn the_original_handle_keeps_its_listener_or_its_refusal() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, own, listened) = rig.start_listening(&[LINGER_FOR_EVER]);
    let (topic, mut queue) = shard(&producer, &rig.topic);
    [(&topic, 0), (&own, 1), (&topic, 2)].into_iter().for_each(|(topic, n)| send(topic, n));
    producer.close(PATIENCE).unwrap();
    assert_eq!(heard(&mut queue), [(0, Some(0)), (2, Some(2))]);
    assert_eq!(listened.try_iter().map(|(token, _)| token).collect::<Vec<_>>(), [1]);

    let (producer, own) = rig.start(&[]);
    let (topic, mut queue) = shard(&producer, &rig.topic);
    let refused = own.try_send(Record::new("").token(3)).unwrap_err();
    assert_error(refused.error(), ErrorKind::InvalidRecord, &["with_outcome_queue"]);
    outcome(topic.try_send(refused.into_record()).unwrap()).unwrap();
    assert_eq!(heard(&mut queue), [(3, Some(3))]);
}

#[test]
fn an_outcome_has_its_sizes_for_any_key_with_a_callback_and_after_being_held() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("buffer");
    let in_file = [("buffer.path", path.to_str().unwrap()), ("buffer.memory", "4194304")];
    for settings in [&[][..], &in_file, &[("metadata.wait", "false")]] {
        let rig = Rig::on_one_broker(Driver::io_uring(), 1);
        let producer = rig.driver.build(rig.builder(settings));
        rig.cluster.pause_broker(1).unwrap();
        let mut shards = [(); 2].map(|()| shard(&producer, &rig.topic));
        if !settings.contains(&("metadata.wait", "false")) {
            rig.cluster.resume_broker(1).unwrap();
        }
        let lens = [None, Some(0), Some(65_533), Some(65_534), Some(7), Some(70_000)];
        let (key, (tell, told)) = (vec![b'k'; 70_000], mpsc::channel());
        for (token, len) in (0..).zip(lens) {
            let record = || {
                let record = Record::new("four").token(token);
                if let Some(len) = len { record.key(&key[..len]) } else { record }
            };
            let tell = tell.clone();
            let called = record().on_delivery(move |it| {
                tell.send(it.result().unwrap().key_size()).unwrap();
            });
            shards[0].0.send(called).unwrap();
            shards[1].0.send(record()).unwrap();
        }
        rig.cluster.resume_broker(1).unwrap();
        producer.flush(PATIENCE).unwrap();
        assert_eq!(told.try_iter().collect::<Vec<_>>(), lens);
        for (_, queue) in &mut shards {
            let mut sizes = Vec::new();
            queue.poll(usize::MAX, |_, outcome| {
                assert_eq!(outcome.result().unwrap().value_size(), Some(4));
                sizes.push(outcome.result().unwrap().key_size());
            });
            assert_eq!(sizes, lens);
        }
    }
}

#[test]
fn what_a_shard_has_not_polled_goes_to_the_next_producers_own_queue() {
    let (rig, folder) = (Rig::on_one_broker(Driver::io_uring(), 1), TempDir::new().unwrap());
    let path = folder.path().join("buffer");
    let settings = [LINGER_FOR_EVER, ("buffer.path", path.to_str().unwrap()), SMALL_SLAB];
    let (producer, _) = rig.start(&settings);
    let [(first, mut polled), (second, unpolled)] = [(); 2].map(|()| shard(&producer, &rig.topic));
    (0..4).for_each(|n| send([&first, &second][n as usize % 2], n));
    rig.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
    producer.flush(PATIENCE).unwrap_err();
    assert_eq!(heard(&mut polled), [(0, None), (2, None)]);
    rig.cluster.stop_broker(1).unwrap();
    wait_until("the outage is known", || producer.status().cause().is_some());
    first.send(Record::new("kept").key("key").token(4)).unwrap();
    producer.close(Duration::ZERO).unwrap_err();
    drop((polled, unpolled));

    let (producer, mut own) = rig.driver.build_polled(rig.builder(&settings));
    let [(_, mut first), (_, mut second)] = [(); 2].map(|()| shard(&producer, &rig.topic));
    rig.cluster.start_broker(1).unwrap();
    producer.flush(PATIENCE).unwrap_err();
    let mut recovered = Vec::new();
    own.poll(9, |token, it| recovered.push((token, it.result().ok().and_then(Written::key_size))));
    assert_eq!(recovered, [(1, None), (3, None), (4, Some(3))]);
    assert_eq!((heard(&mut first), heard(&mut second)), (vec![], vec![]));
}

#[test]
fn the_descriptor_is_readable_only_for_an_outcome_of_an_armed_queue() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic, mut queue) = rig.start_polled(&[]);
    let (_, mut other) = shard(&producer, &rig.topic);
    let write = |token| {
        send(&topic, token);
        producer.flush(PATIENCE).unwrap();
    };
    assert!(other.arm());
    write(0);
    assert!(!is_readable_within(&queue, Duration::ZERO) && !queue.arm());
    assert_eq!(heard(&mut queue).len(), 1);
    for token in 1..4 {
        assert!(queue.arm() && !is_readable_within(&queue, Duration::ZERO));
        write(token);
        assert!(is_readable_within(&queue, Duration::ZERO));
        assert_eq!(heard(&mut queue), [(token, Some(token as i64))]);
    }
    assert!(!is_readable_within(&other, Duration::ZERO));
}

#[apply(over_both_drivers)]
fn shards_that_hurry_and_sleep_miss_no_outcome_while_one_never_polls(driver: Driver) {
    const ROUNDS: u64 = 100;
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, _) = rig.start(&[LINGER_FOR_EVER]);
    let (stuck, mut stuck_queue) = shard(&producer, &rig.topic);
    thread::scope(|scope| {
        for number in 1..=3 {
            let (topic, mut queue) = shard(&producer, &rig.topic);
            let (producer, stuck) = (&producer, &stuck);
            scope.spawn(move || {
                for token in number * ROUNDS..(number + 1) * ROUNDS {
                    send(stuck, 0);
                    send(&topic, token);
                    producer.send_now();
                    while queue.poll(9, |heard, _| assert_eq!(heard, token)) == 0 {
                        assert!(!queue.arm() || is_readable_within(&queue, PATIENCE));
                    }
                }
            });
        }
    });
    producer.close(PATIENCE).unwrap();
    assert_eq!(heard(&mut stuck_queue).len() as u64, 3 * ROUNDS);
}

#[test]
fn the_queue_after_the_last_is_refused() {
    let (producer, _) = Rig::on_one_broker(Driver::io_uring(), 1).start(&[SMALL_SLAB]);
    (0..32_766).for_each(|_| drop(producer.with_outcome_queue().unwrap()));
    let error = producer.with_outcome_queue().unwrap_err();
    assert_error(&error, ErrorKind::Config, &["32766 outcome queues", "keep it"]);
}

#[apply(over_both_drivers)]
fn a_burst_and_a_send_now_leave_as_one_batch_for_each_partition(driver: Driver) {
    let rig = Rig::new(driver, 64);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    for bursts in 1..=3 {
        let sent = send_around(&topic, 64, 0..1000);
        producer.send_now();
        all_written(sent);
        assert_eq!(rig.cluster.stats().batches(), 64 * bursts);
    }
}
