//! What reaches the broker with each codec, and `compression.threads` under faults.

use std::time::Duration;

use kuring_testkit::{BatchInfo, Cluster, Codec, Fault, KafkaVersion};

use crate::staging::*;
use crate::support::*;

/// The batch that the broker gets for this one value.
fn batch_of(value: &[u8], settings: &[(&str, &str)]) -> BatchInfo {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[&[SMALL_SLAB], settings].concat());
    topic.send(Record::new(value)).and_then(outcome).unwrap();
    assert_eq!(rig.read()[0].value(), Some(value));
    let batch = rig.cluster.batches(&rig.topic, 0).unwrap()[0];
    assert_eq!(producer.metrics().traffic.sent_bytes, batch.size() as u64);
    batch
}

#[test]
fn a_batch_has_the_chosen_codec_unless_it_would_not_shrink() {
    let plain = batch_of(&noise(0, 100_000), &[]).size();
    for (name, codec) in
        CODECS.into_iter().zip([Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd])
    {
        for threads in ["0", "2"] {
            let settings = [("compression.type", name), ("compression.threads", threads)];
            let batch = batch_of(&prose(0, 100_000), &settings);
            assert!(batch.codec() == codec && batch.size() < plain / 2, "{batch:?}");
            let batch = batch_of(&noise(0, 100_000), &settings);
            assert_eq!((batch.codec(), batch.size()), (Codec::None, plain));
        }
    }
}

#[test]
fn a_higher_level_gives_a_smaller_batch_and_another_codecs_level_does_nothing() {
    // At 9, lz4 is the fast compressor.
    for (codec, levels) in [("gzip", ["1", "9"]), ("lz4", ["9", "12"]), ("zstd", ["-5", "15"])] {
        let size = |key: &str, level, threads| {
            let settings =
                [("compression.type", codec), (key, level), ("compression.threads", threads)];
            batch_of(&prose(0, 50_000), &settings).size()
        };
        let key = format!("compression.{codec}.level");
        let [low, high] = levels.map(|level| size(&key, level, "0"));
        assert!(high < low * 9 / 10, "{codec}: {low} and {high} bytes");
        assert_eq!(levels.map(|level| size(&key, level, "1")), [low, high], "{codec} on a thread");
        let other =
            if codec == "gzip" { "compression.zstd.level" } else { "compression.gzip.level" };
        assert_eq!(size(other, "1", "0"), size(other, "9", "0"));
    }
}

/// Large batches that are slow to compress take turns with small ones.
fn send_uneven(topic: &Topic, numbers: std::ops::Range<u64>) -> Vec<Delivery> {
    let send = |number: u64| {
        let len = if number % 50 < 3 { 30_000 } else { 40 };
        let value = [numbered(number, 8), prose(number, len)].concat();
        topic.send(Record::new(&value).partition((number / 7 % 6) as i32)).unwrap()
    };
    numbers.map(send).collect()
}

#[test]
fn threads_keep_the_order_in_every_protocol_version_and_with_any_acks() {
    use KafkaVersion::{V2_1, V2_8, V3_9, V4};
    let cases = [(V2_1, "all"), (V2_8, "all"), (V3_9, "1"), (V4, "all"), (V2_1, "0"), (V4, "0")];
    for ((version, acks), codec) in cases.into_iter().zip(CODECS.into_iter().rev().cycle()) {
        let cluster = Cluster::builder().brokers(2).version(version).start().unwrap();
        let rig = Rig::on(cluster, Driver::io_uring(), TopicConfig::new(6));
        let (producer, topic) = rig.start(&[
            ("compression.type", codec),
            ("compression.threads", "3"),
            ("batch.size", "2000"),
            ("acks", acks),
        ]);
        send_uneven(&topic, 0..2000);
        producer.close(PATIENCE).unwrap();

        wait_until("all has arrived", || rig.cluster.stats().records() == 2000);
        let mut expected: Vec<u64> = (0..2000).collect();
        expected.sort_by_key(|number| number / 7 % 6);
        rig.assert_log(expected);
        let stats = rig.cluster.stats();
        assert_eq!((stats.bad_requests(), stats.refused_batches()), (0, 0));
        assert!(stats.max_partitions_per_request() > 1);
    }
}

#[apply(over_both_drivers)]
fn retries_cut_connections_and_moving_leaders_lose_and_reorder_nothing(driver: Driver) {
    for threads in ["0", "3"] {
        let rig = Rig::new(driver, 6);
        let (producer, topic) = rig.start(&[
            ("compression.type", "gzip"),
            ("compression.threads", threads),
            ("buffer.memory", "524288"),
            ("reconnect.backoff.ms", "1"),
            QUICK_RETRIES,
        ]);
        let mut sent = Vec::new();
        for round in 0..20 {
            sent.extend(send_uneven(&topic, round * 300..(round + 1) * 300));
            match round % 4 {
                0 => rig.inject(Fault::write_then_disconnect()),
                1 => rig.inject(Fault::error(NOT_ENOUGH_REPLICAS).times(2)),
                2 => rig.cluster.move_leader(&rig.topic, 0, (round % 3) as i32 + 1).unwrap(),
                _ => rig.cluster.drop_connections(),
            }
        }
        producer.flush(PATIENCE).unwrap();
        assert!(rig.cluster.stats().duplicates() > 0);
        rig.assert_log_is_as(&all_written(sent));
        wait_until("the slab is empty", || producer.metrics().buffer_used_bytes == 0);
    }
}

#[apply(over_both_drivers)]
fn a_close_with_jobs_outstanding_gives_every_record_its_true_outcome(driver: Driver) {
    for timeout in [Duration::ZERO, PATIENCE] {
        let rig = Rig::new(driver, 6);
        let (producer, topic) = rig.start(&[
            ("compression.type", "zstd"),
            ("compression.zstd.level", "15"),
            ("compression.threads", "2"),
            ("linger.ms", "0"),
        ]);
        let sent = send_uneven(&topic, 0..1000);
        let closed = producer.close(timeout);
        let results: Vec<_> = sent.into_iter().map(outcome).collect();
        assert_eq!(closed.is_ok(), results.iter().all(Result::is_ok));
        assert!(closed.is_ok() || timeout.is_zero());

        let log: Vec<u64> = rig.read().iter().map(number_in).collect();
        for (number, result) in (0..).zip(results) {
            let copies = log.iter().filter(|logged| **logged == number).count();
            match result.map_err(|error| error.fate().unwrap()) {
                Ok(_) => assert_eq!(copies, 1),
                Err(Fate::NotWritten) => assert_eq!(copies, 0),
                Err(Fate::Unknown) => assert!(copies <= 1),
            }
        }
    }
}

#[test]
fn a_call_that_compression_holds_up_says_so_and_blames_no_listener() {
    ["0", "1"].into_iter().for_each(assert_compression_is_blamed);
}

fn assert_compression_is_blamed(threads: &str) {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (producer, topic, _heard) = rig.start_listening(&[
        ("compression.type", "zstd"),
        ("compression.zstd.level", "19"),
        ("compression.threads", threads),
        ("max.request.size", "8000000"),
    ]);
    outcome(topic.send(Record::new("heard").token(0)).unwrap()).unwrap();
    // Text of four letters has matches everywhere, and this level weighs them all.
    let mut random = fastrand::Rng::with_seed(1);
    let value: Vec<u8> = std::iter::repeat_with(|| random.u8(..4)).take(3 << 20).collect();
    let mut said = String::new();
    wait_until("compression holds up a flush", || {
        match producer.flush(std::time::Duration::ZERO) {
            Ok(()) => drop(topic.send(Record::new(&value)).unwrap()),
            Err(error) => said = error.to_string(),
        }
        assert!(!said.contains("listener"), "{said}");
        said.contains("compression is holding it up")
    });
}
