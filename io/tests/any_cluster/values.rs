//! Values that come in pieces, or are written in place.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use crate::support::*;

fn copy_of(value: &[u8]) -> impl FnOnce(&mut [u8]) -> bool {
    move |buffer| {
        assert!(buffer.iter().all(|byte| *byte == 0), "the buffer is not zeroed");
        buffer.copy_from_slice(value);
        true
    }
}

/// It would have been its batch's latest record, by far.
fn withdraw(topic: &Topic, partition: i32, len: usize) {
    let scribble = |buffer: &mut [u8]| {
        buffer.fill(0xff);
        false
    };
    let record = Record::in_place(len, scribble).key("gone").header("a", "1").timestamp(i64::MAX);
    let error = topic.send(record.partition(partition)).unwrap_err();
    assert_eq!((error.kind(), error.fate()), (ErrorKind::Withdrawn, Some(Fate::NotWritten)));
}

fn panic_in(topic: &Topic, partition: i32) {
    // This skips the panic hook, which would fill the test's output.
    let record = Record::in_place(40, |_| resume_unwind(Box::new(7_u8))).partition(partition);
    let panic = catch_unwind(AssertUnwindSafe(|| topic.send(record))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&7_u8));
}

#[test]
fn they_arrive_as_if_they_had_been_one_slice() {
    let rig = Rig::new(Driver::io_uring(), 1);
    // The slab is used several times over, so its pages hold earlier records.
    let (_producer, topic) = rig.start(&[("buffer.memory", "524288")]);
    let mut sent = Vec::new();
    for (seed, len) in (0..).zip([0, 1, 63, 64, 8191, 8192, 100_000].repeat(5)) {
        let value = noise(seed, len);
        let headers = vec![("after".to_owned(), Some(b"the value".to_vec()))];
        let sample = Sample { value: Some(value.clone()), headers, ..Sample::new(seed) };
        let (key, at) = (sample.key.as_ref().unwrap(), sample.timestamp);
        let (front, back) = value.split_at(len / 3);
        let crumbs: Vec<&[u8]> = value.chunks(7).collect();
        for pieces in [&[&[][..], front, &[], back, &[]][..], &crumbs] {
            let record = Record::from_pieces(pieces).key(key).header("after", "the value");
            sent.push((topic.send(record.timestamp(at)).unwrap(), sample.clone()));
        }
        let record = Record::in_place(len, copy_of(&value)).key(key).header("after", "the value");
        sent.push((topic.send(record.timestamp(at)).unwrap(), sample.clone()));

        let untouched = Record::in_place(len, |_| true).key(key).header("after", "the value");
        let delivery = topic.send(untouched.timestamp(at)).unwrap();
        sent.push((delivery, Sample { value: Some(vec![0; len]), ..sample }));
    }
    let reported: Vec<_> = sent.into_iter().map(|(d, s)| (outcome(d).unwrap(), s)).collect();
    assert_in_order(&reported);
    rig.assert_log_has(&reported);
}

#[test]
fn a_length_that_no_request_could_carry_is_refused_before_anything_is_written() {
    let rig = Rig::new(Driver::io_uring(), 1);
    let (_producer, topic) = rig.start(&[]);
    for len in [1 << 20, 1 << 31, 1 << 32, usize::MAX] {
        let error = topic.send(Record::in_place(len, |_| unreachable!())).unwrap_err();
        assert_error(&error, ErrorKind::RecordTooLarge, &["max.request.size"]);
    }
    let mebibyte = vec![0; 1 << 20];
    let error = topic.send(Record::from_pieces(&vec![&mebibyte[..]; 4096])).unwrap_err();
    assert_error(&error, ErrorKind::RecordTooLarge, &["max.request.size"]);
}

#[test]
fn withdrawn_records_leave_no_trace_among_their_neighbours() {
    let cases = [("none", "0", "true"), ("none", "0", "false"), ("zstd", "1", "true")];
    let rig = Rig::with_topic(Driver::io_uring(), strict_topic(cases.len() as i32));
    let mut reported = Vec::new();
    for (partition, (codec, threads, idempotent)) in (0..).zip(cases) {
        let (producer, topic, heard) = rig.start_listening(&[
            LINGER_FOR_EVER,
            ("compression.type", codec),
            ("compression.threads", threads),
            ("enable.idempotence", idempotent),
        ]);
        // One batch each: kept, withdrawn, panicking, withdrawn and too large, and invalid.
        for batch in ["w", "wpw", "wk", "kw", "kwwkpk", "p", "k", "kWk", "wWw", "wkiwkpik", "wiw"] {
            let mut sent = Vec::new();
            for step in batch.chars() {
                let number = (reported.len() + sent.len()) as u64;
                let flaw = (step == 'i').then_some(Flaw::NullKey);
                let sample = Sample::flawed(number, flaw);
                let send =
                    |record: Record<'_>| topic.send(record.partition(partition).token(number));
                match step {
                    'w' => withdraw(&topic, partition, 30),
                    'W' => withdraw(&topic, partition, STRICT_LEN),
                    'p' => panic_in(&topic, partition),
                    _ => sent.push((number, sample.lend(send).unwrap(), sample, flaw)),
                }
            }
            assert_eq!(producer.flush(PATIENCE).is_err(), batch.contains('i'), "{batch}");
            for (number, delivery, sample, flaw) in sent {
                let (result, (token, by_token)) = (outcome(delivery), heard.try_recv().unwrap());
                assert_eq!((token, by_token.ok()), (number, result.clone().ok()), "{batch}");
                match flaw {
                    Some(flaw) => flaw.assert_blamed(&result.unwrap_err(), &sample),
                    None => reported.push((result.unwrap(), sample)),
                }
            }
            assert!(heard.try_recv().is_err(), "{batch}: a withdrawn record was heard of");
        }
        wait_until("the slab is empty", || producer.metrics().buffer_used_bytes == 0);
    }
    assert_in_order(&reported);
    rig.assert_log_has(&reported);
}

#[test]
fn threads_that_share_batches_withdraw_only_their_own_records() {
    const EACH: u64 = 3000;
    let rig = Rig::new(Driver::io_uring(), 1);
    let (_producer, topic) = rig.start(&[("linger.ms", "0")]);
    let send_share = |first: u64| {
        let send = |number| {
            if number % 3 == 0 {
                withdraw(&topic, 0, number as usize % 200);
            }
            topic.send(Record::in_place(20, copy_of(&numbered(number, 20)))).unwrap()
        };
        all_written((first..first + EACH).map(send).collect::<Vec<_>>())
    };
    let shares = thread::scope(|scope| {
        [0, EACH, 2 * EACH].map(|n| scope.spawn(move || send_share(n))).map(|t| t.join().unwrap())
    });
    assert!(shares.iter().all(|share| share.is_sorted_by_key(Written::offset)));
    rig.assert_log_holds(&shares.concat());
}
