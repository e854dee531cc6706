//! Batches that are split or thinned, so that a record which the topic refuses fails alone.

use crate::support::*;

const RECORDS: u64 = 600;

/// Flaws come first and last, alone, in a run of one kind, and in a run of every kind.
fn flaw_of(number: u64) -> Option<Flaw> {
    match number {
        0 | 200..204 => Some(Flaw::NullKey),
        300..303 => Some(Flaw::Oversized),
        400..408 => Some(FLAWS[number as usize % 4]),
        _ if number == RECORDS - 1 => Some(Flaw::TooLate),
        _ => (number % 47 == 46).then(|| FLAWS[number as usize / 47 % 4]),
    }
}

/// Sends a stream with flaws in it, and returns the records that were written.
fn send_stream(rig: &Rig, partition: i32, settings: &[(&str, &str)]) -> Vec<(Written, Sample)> {
    println!("partition {partition}: {settings:?}");
    let (producer, topic) = rig.start(&[&[LINGER_FOR_EVER], settings].concat());
    let samples: Vec<_> = (0..RECORDS).map(|n| Sample::flawed(n, flaw_of(n))).collect();
    let sent: Vec<_> = samples.iter().map(|s| s.send(&topic, partition).unwrap()).collect();
    let flawed = (0..RECORDS).filter_map(flaw_of).count() as u64;
    assert_eq!(undelivered(&producer.flush(PATIENCE).unwrap_err()), (flawed, 0, 0));

    let traffic = producer.metrics().traffic;
    assert_eq!((traffic.records_written, traffic.records_not_written), (RECORDS - flawed, flawed));
    assert!(traffic.batch_splits > 0);
    let mut reported = Vec::new();
    for ((number, delivery), sample) in (0..).zip(sent).zip(samples) {
        match flaw_of(number) {
            Some(flaw) => flaw.assert_blamed(&outcome(delivery).unwrap_err(), &sample),
            None => reported.push((outcome(delivery).unwrap(), sample)),
        }
    }
    reported
}

/// Runs the stream with each codec, in a partition each. The embedded cluster also refuses a rebuilt
/// batch whose maximum timestamp is not the true one.
fn assert_flaws_fail_alone(settings: &[(&str, &str)], keeps_order: bool) {
    let cases = [("none", "0"), ("gzip", "0"), ("snappy", "2"), ("lz4", "0"), ("zstd", "2")];
    let rig = Rig::with_topic(Driver::io_uring(), strict_topic(cases.len() as i32));
    let mut reported = Vec::new();
    for (partition, (codec, threads)) in (0..).zip(cases) {
        let compression = [("compression.type", codec), ("compression.threads", threads)];
        reported.extend(send_stream(&rig, partition, &[settings, &compression].concat()));
    }
    if keeps_order {
        assert_in_order(&reported);
    }
    wait_until("the followers have what acks=1 confirmed", || rig.read().len() >= reported.len());
    rig.assert_log_has(&reported);
}

#[test]
fn with_idempotence_neighbours_keep_their_order() {
    assert_flaws_fail_alone(&[], true);
}

#[test]
fn without_idempotence_one_request_in_flight_keeps_the_order_and_no_retry_is_needed() {
    let settings = [("retries", "0"), ("max.in.flight.requests.per.connection", "1")];
    assert_flaws_fail_alone(&settings, true);
}

#[test]
fn without_idempotence_and_with_several_in_flight_neighbours_still_arrive_once() {
    assert_flaws_fail_alone(&[("acks", "1")], false);
}
