//! Compressed batches are read back whole.

use crate::support::*;

/// Writes with each codec, at its default level and at its extremes, to a partition each.
pub(crate) fn write_with_each_codec(driver: Driver) -> (Rig, Vec<(Written, Sample)>) {
    let cases = [
        ("gzip", ["-1", "1", "9"].as_slice()),
        ("snappy", &["", ""]),
        ("lz4", &["9", "1", "17"]),
        ("zstd", &["3", "-5", "19"]),
    ];
    let rig = Rig::new(driver, cases.len() as i32);
    let mut reported = Vec::new();
    for (partition, (codec, levels)) in (0..).zip(cases) {
        for (threads, level) in levels.iter().enumerate() {
            let mut builder = rig.builder(&[LINGER_FOR_EVER, ("compression.type", codec)]);
            if !level.is_empty() {
                builder = builder.set(format!("compression.{codec}.level"), level);
            }
            let (producer, topic) = rig.start_from(builder.set("compression.threads", threads));
            let mut sent = Vec::new();
            for batch in batches() {
                sent.extend(batch.into_iter().map(|s| (s.send(&topic, partition).unwrap(), s)));
                producer.flush(PATIENCE).unwrap();
            }
            let traffic = producer.metrics().traffic;
            assert!(traffic.sent_bytes < traffic.uncompressed_bytes * 4 / 5, "{codec} {level}");
            reported.extend(sent.into_iter().map(|(d, sample)| (outcome(d).unwrap(), sample)));
        }
    }
    (rig, reported)
}

/// Many small records, one too small to shrink, noise, and several blocks of which one is noise.
fn batches() -> [Vec<Sample>; 4] {
    let lone = |value| vec![Sample { value: Some(value), ..Sample::new(0) }];
    [
        (0..300).map(Sample::new).collect(),
        lone(Vec::new()),
        lone(noise(1, 5000)),
        lone([prose(2, 66_000), noise(3, 66_000), vec![0; 70_000]].concat()),
    ]
}

#[apply(over_both_drivers)]
fn each_codec_at_each_level_on_the_sender_or_on_threads(driver: Driver) {
    let (rig, reported) = write_with_each_codec(driver);
    assert_in_order(&reported);
    rig.assert_log_has(&reported);
}

#[test]
fn the_topics_limit_is_on_the_compressed_size() {
    let rig = Rig::with_topic(Driver::io_uring(), strict_topic(1));
    for codec in CODECS {
        let (producer, topic) = rig.start(&[("compression.type", codec)]);
        let send = |value: &[u8]| topic.send(Record::new(value).key("key")).and_then(outcome);
        assert_eq!(send(&[0; 10 * STRICT_LEN]).unwrap().value_size(), Some(10 * STRICT_LEN));
        // Noise must not grow, which here would take it over the limit.
        send(&noise(0, STRICT_LEN - 75)).unwrap();
        assert_eq!(producer.metrics().traffic.records_written, 2);
    }
}
