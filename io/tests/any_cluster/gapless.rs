//! Under `enable.gapless.guarantee` a partition's log is a prefix of what was accepted.

use crate::support::*;

/// Sends a stream whose record `flawed` has `flaw`, and returns the records that were written.
fn send_stream(
    rig: &Rig,
    partition: i32,
    codec: &str,
    (flawed, flaw): (u64, Flaw),
) -> Vec<(Written, Sample)> {
    println!("partition {partition}: {codec}, {flaw:?} at {flawed}");
    let (producer, topic) = rig.start(&[GAPLESS, LINGER_FOR_EVER, ("compression.type", codec)]);
    // A second flaw behind the first is not the one to blame.
    let flaw_of = |n| (n == flawed).then_some(flaw).or((n == flawed + 3).then_some(Flaw::NullKey));
    let samples: Vec<_> = (0..flawed + 300).map(|n| Sample::flawed(n, flaw_of(n))).collect();
    let accept = |sample: &Sample| {
        let sent = sample.send(&topic, partition);
        sent.map_err(|error| assert_eq!(error.kind(), ErrorKind::Halted, "{error}")).ok()
    };
    let mut sent: Vec<_> = samples.iter().map_while(accept).collect();
    let failed = sent.len() as u64 - flawed;
    assert_eq!(undelivered(&producer.flush(PATIENCE).unwrap_err()), (failed, 0, 0));

    let mut behind = sent.drain(flawed as usize..).zip(&samples[flawed as usize..]);
    let (culprit, sample) = behind.next().unwrap();
    flaw.assert_blamed(&outcome(culprit).unwrap_err(), sample);
    for (delivery, sample) in behind {
        let error = outcome(delivery).unwrap_err();
        assert_eq!((error.kind(), error.fate()), (ErrorKind::Halted, Some(Fate::NotWritten)));
        assert_eq!(error.failed_record().map(Sample::from).as_ref(), Some(sample));
    }
    assert_halted(&producer, &topic, partition, &format!("partition {partition}"));

    let mut reported: Vec<_> = all_written(sent).into_iter().zip(samples).collect();
    let bystander = Sample::new(partition as u64);
    let sent = bystander.send(&topic, 0).unwrap();
    producer.close(PATIENCE).unwrap();
    reported.push((outcome(sent).unwrap(), bystander));
    reported
}

#[test]
fn a_record_that_the_topic_refuses_halts_its_partition_and_no_other() {
    let cases = [
        ("none", (0, Flaw::NullKey)),
        ("none", (0, Flaw::Oversized)),
        ("none", (170, Flaw::NullKey)),
        ("none", (170, Flaw::Oversized)),
        ("zstd", (170, Flaw::TooLate)),
        ("lz4", (170, Flaw::Oversized)),
    ];
    let rig = Rig::with_topic(Driver::io_uring(), strict_topic(cases.len() as i32 + 1));
    let run = |(partition, (codec, flaw))| send_stream(&rig, partition, codec, flaw);
    let reported: Vec<_> = (1..).zip(cases).flat_map(run).collect();
    assert_in_order(&reported);
    rig.assert_log_has(&reported);
}

#[test]
fn keyless_records_go_around_a_halted_partition_until_none_is_left() {
    let rig =
        Rig::with_topic(Driver::io_uring(), TopicConfig::new(2).set("max.message.bytes", 999));
    let (_producer, topic) = rig.start(&[GAPLESS, ("linger.ms", "0")]);
    let halt =
        |at| outcome(topic.send(Record::new(&[0; 1000]).partition(at)).unwrap()).unwrap_err();
    let keyless = || topic.send(Record::new("keyless")).and_then(outcome);
    halt(0);
    assert!((0..20).all(|_| keyless().unwrap().partition() == 1));
    halt(1);
    assert_eq!(keyless().unwrap_err().kind(), ErrorKind::Halted);
}

#[test]
fn a_record_that_was_never_accepted_leaves_no_gap() {
    let rig = Rig::new(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[GAPLESS]);
    let mut sent = send_around(&topic, 1, 0..2);
    topic.send(Record::new(&vec![0; 2 << 20])).unwrap_err();
    topic.send(Record::in_place(8, |_| false)).unwrap_err();
    sent.extend(send_around(&topic, 1, 2..4));
    assert!(all_written(sent).iter().map(Written::offset).eq((0..4).map(Some)));
    assert_eq!(producer.purge(PATIENCE).unwrap(), 0);
    assert_eq!(outcome(send_to(&topic, 0, 4)).unwrap().offset(), Some(4));
}
