//! Values that are written into a claim, of which only a part is committed.

use std::thread;
use std::time::Duration;

use kuring::{Claim, Header};

use crate::support::*;

/// Claims room for the sample's value and `spare` bytes more, and fills all of it.
fn claim<'a>(topic: &'a Topic, sample: &Sample, spare: usize, token: Option<u64>) -> Claim<'a> {
    let value = sample.value.as_deref().unwrap();
    let headers = sample.headers.iter().map(|(key, value)| {
        value.as_ref().map_or(Header::null(key), |value| Header::new(key, value))
    });
    let headers: Vec<_> = headers.collect();
    let record = Record::new("").headers(&headers).timestamp(sample.timestamp);
    let record = token.into_iter().fold(sample.key.iter().fold(record, Record::key), Record::token);
    let mut claim = topic.claim(record, value.len() + spare).unwrap();
    assert_eq!(claim.len(), value.len() + spare);
    claim.fill(0xff);
    claim[..value.len()].copy_from_slice(value);
    claim
}

fn commit(claim: Claim<'_>, sample: &Sample) -> Delivery {
    claim.commit(sample.value.as_ref().unwrap().len()).unwrap()
}

/// Half of them have no headers.
fn sample(number: u64, len: usize) -> Sample {
    let mut sample = Sample { value: Some(prose(number, len)), ..Sample::new(number) };
    sample.headers.retain(|_| number.is_multiple_of(2));
    sample
}

/// Commits claims on each side of every width of a varint, under each setting that changes how a batch is
/// stored or sent. Up to three are open at once, and some are dropped.
pub(crate) fn write_claims() -> (Rig, Vec<(Written, Sample)>) {
    let rig =
        Rig::with_topic(Driver::io_uring(), TopicConfig::new(1).set("max.message.bytes", 30_000));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("buffer");
    let file = ("buffer.path", path.to_str().unwrap());
    let cases: [&[_]; 6] = [
        &[],
        &[("batch.size", "1000")],
        &[("compression.type", "lz4")],
        &[("metadata.wait", "false")],
        &[file],
        &[file, ("metadata.wait", "false")],
    ];
    let mut reported = Vec::new();
    for settings in cases {
        let builder = rig.builder(&[&[LINGER_FOR_EVER], settings].concat());
        let (tell, heard) = std::sync::mpsc::channel();
        let producer = rig.driver.build(builder.listener(move |token, outcome| {
            tell.send((token, outcome.result().unwrap().clone())).unwrap();
        }));
        let topic = producer.topic(&rig.topic).unwrap();
        let lens =
            [0, 1, 40, 63, 64, 200, 8170, 8192].map(|len| [0, 1, 300, 9000].map(|it| (len, it)));
        let mut lens = lens.as_flattened().iter().cycle().take(3 * 32).peekable();
        let mut sent = Vec::new();
        while lens.peek().is_some() {
            let first = (reported.len() + sent.len()) as u64;
            let mut open = Vec::new();
            for (number, &(len, spare)) in (first..=first + first % 3).zip(&mut lens) {
                let sample = sample(number, len);
                let dropped =
                    (number % 5 < 2).then(|| claim(&topic, &sample, spare, Some(u64::MAX)));
                let dropped = dropped.filter(|_| number % 5 == 0);
                open.push((number, claim(&topic, &sample, spare, Some(number)), sample));
                drop(dropped);
            }
            let backwards = open.into_iter().rev();
            let committed: Vec<_> =
                backwards.map(|(n, claim, it)| (n, commit(claim, &it), it)).collect();
            sent.extend(committed.into_iter().rev());
        }
        producer.close(PATIENCE).unwrap();
        for (number, delivery, sample) in sent {
            let written = outcome(delivery).unwrap();
            assert_eq!(heard.try_recv(), Ok((number, written.clone())), "{settings:?}");
            reported.push((written, sample));
        }
        assert!(heard.try_recv().is_err(), "a withdrawn record was heard of");
    }
    (rig, reported)
}

#[test]
fn they_arrive_as_the_shorter_values_in_the_order_of_the_claims() {
    let (rig, reported) = write_claims();
    assert_in_order(&reported);
    rig.assert_log_has(&reported);
}

#[test]
fn threads_that_share_batches_each_commit_their_own() {
    const EACH: u64 = 2000;
    let rig = Rig::new(Driver::io_uring(), 1);
    let (_producer, topic) = rig.start(&[("linger.ms", "0"), ("buffer.memory", "524288")]);
    let send_share = |first: u64| {
        let send = |number: u64| {
            let value = numbered(number, 8 + number as usize % 100);
            let mut claim = topic.claim(Record::tombstone(), 700).unwrap();
            claim.fill(0xff);
            if number.is_multiple_of(50) {
                thread::yield_now();
            }
            claim[..value.len()].copy_from_slice(&value);
            claim.commit(value.len()).unwrap()
        };
        all_written((first..first + EACH).map(send).collect::<Vec<_>>())
    };
    let shares = thread::scope(|scope| {
        [0, EACH, 2 * EACH].map(|n| scope.spawn(move || send_share(n))).map(|t| t.join().unwrap())
    });
    assert!(shares.iter().all(|share| share.is_sorted_by_key(Written::offset)));
    for stored in rig.assert_log_holds(&shares.concat()) {
        let number = number_in(&stored);
        assert_eq!(stored.value().unwrap(), numbered(number, 8 + number as usize % 100));
    }
}

#[test]
fn what_is_not_committed_is_neither_kept_nor_sent() {
    let rig = Rig::new(Driver::io_uring(), 1);
    for (max, at_once) in [(4000, 1), (60_000, 1), (400, 2)] {
        let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
        for _ in 0..20 / at_once {
            let claim = |_| topic.try_claim(Record::new("").timestamp(1 << 40), max).unwrap();
            for mut claim in (0..at_once).map(claim).collect::<Vec<_>>() {
                claim[..10].fill(1);
                claim.commit(10).unwrap();
            }
        }
        producer.flush(PATIENCE).unwrap();
        let traffic = producer.metrics().traffic;
        assert_eq!((traffic.batches_sent, traffic.uncompressed_bytes), (1, 61 + 20 * 17));
    }
}

#[test]
fn bad_claims_are_refused() {
    let rig = Rig::new(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[]);
    for max in [1 << 20, 1 << 32, usize::MAX] {
        let error = topic.claim(Record::new(""), max).unwrap_err();
        assert_error(&error, ErrorKind::RecordTooLarge, &["max.request.size"]);
    }
    let refused = topic.try_claim(Record::new(&[0; 8]), 100).unwrap_err();
    assert_error(refused.error(), ErrorKind::InvalidRecord, &["value of its own"]);
    topic.send(refused.into_record()).unwrap();
    for len in [101, usize::MAX] {
        let error = topic.claim(Record::new(""), 100).unwrap().commit(len).unwrap_err();
        assert_error(&error, ErrorKind::InvalidRecord, &["claim of 100", "withdrawn"]);
    }
    producer.close(PATIENCE).unwrap();
    assert_eq!(topic.try_claim(Record::new(""), 1).unwrap_err().kind(), ErrorKind::Closed);
    rig.assert_log([0]);
}

#[test]
fn calls_return_by_their_deadlines_while_this_thread_holds_a_claim() {
    let rig = Rig::new(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[("buffer.memory", "262144"), ("max.block.ms", "100")]);
    let held = topic.claim(Record::new(""), 0).unwrap();
    let refused =
        std::iter::repeat_with(|| topic.send(Record::new(&[0; 4000]))).find_map(Result::err);
    assert_eq!(refused.unwrap().kind(), ErrorKind::Full);
    assert_error(&producer.flush(MOMENT).unwrap_err(), ErrorKind::TimedOut, &["holds a claim"]);
    assert_eq!(outcome(held.commit(0).unwrap()).unwrap().offset(), Some(0));
    producer.flush(PATIENCE).unwrap();

    let held = topic.claim(Record::new(""), 8).unwrap();
    assert_error(&producer.close(Duration::ZERO).unwrap_err(), ErrorKind::TimedOut, &["claim"]);
    assert_eq!(outcome(held.commit(0).unwrap()).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_claims_token_goes_to_the_queue_of_its_handle() {
    let rig = Rig::new(Driver::io_uring(), 1);
    let (producer, _) = rig.start(&[LINGER_FOR_EVER]);
    let (shard, mut outcomes) = producer.with_outcome_queue().unwrap();
    let topic = shard.topic(&rig.topic).unwrap();
    // The first opens a batch, and the second joins it.
    for token in [1, 2] {
        topic.claim(Record::new("").key("key").token(token), 100).unwrap().commit(0).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    let mut heard = Vec::new();
    outcomes.poll(usize::MAX, |token, outcome| heard.push((token, outcome.result().is_ok())));
    assert_eq!(heard, [(1, true), (2, true)]);
}
