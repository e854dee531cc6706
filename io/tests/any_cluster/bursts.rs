//! `send_all` and its twins do what a send of each record in turn would.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use kuring::{Deliveries, Header};

use crate::support::*;

fn headers_of(sample: &Sample) -> Vec<Header<'_>> {
    let headers = sample.headers.iter().map(|(key, value)| {
        value.as_ref().map_or(Header::null(key), |value| Header::new(key, value))
    });
    headers.collect()
}

fn record<'a>(sample: &'a Sample, headers: &'a [Header<'a>]) -> Record<'a> {
    let record = sample.value.as_ref().map_or_else(Record::tombstone, Record::new);
    let record = sample.key.iter().fold(record, Record::key).timestamp(sample.timestamp);
    // Headers that are added one by one allocate from the fifth on.
    match sample.timestamp % 2 {
        0 => record.headers(headers),
        _ => headers.iter().fold(record, |record, header| match header.value() {
            Some(value) => record.header(header.key(), value),
            None => record.null_header(header.key()),
        }),
    }
}

fn values(numbers: std::ops::Range<u64>) -> Vec<Vec<u8>> {
    numbers.map(|number| numbered(number, 100)).collect()
}

#[track_caller]
fn result(deliveries: &mut Deliveries) -> Result<(), Error> {
    deliveries.wait_timeout(PATIENCE).expect("some record has no outcome")
}

#[test]
fn records_of_every_shape_arrive_whole_and_where_a_send_would_put_them() {
    const EACH: u64 = 1500;
    let rig = Rig::new(Driver::io_uring(), 5);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("buffer");
    let cases: [&[_]; 6] = [
        &[],
        &[("batch.size", "1000")],
        &[("buffer.memory", "131072")],
        &[("compression.type", "lz4")],
        &[("metadata.wait", "false")],
        &[("buffer.path", path.to_str().unwrap())],
    ];
    let sample = |number: u64| {
        let mut sample = Sample::new(number);
        sample.key.take_if(|_| number.is_multiple_of(5));
        sample.headers.retain(|_| (number / 100).is_multiple_of(2));
        sample.value = (number % 97 == 1).then(|| prose(number, 9000)).or(sample.value);
        sample
    };
    let samples: Vec<_> = (0..EACH).map(sample).collect();
    let headers: Vec<_> = samples.iter().map(headers_of).collect();
    let records = || {
        (0..).zip(samples.iter().zip(&headers)).map(|(token, (sample, headers))| {
            let record = record(sample, headers).token(token);
            if token % 13 == 0 { record.partition(4) } else { record }
        })
    };

    let (_producer, topic, _heard) = rig.start_listening(&[]);
    let alone = all_written(records().map(|it| topic.send(it).unwrap()).collect::<Vec<_>>());
    let mut reported: Vec<_> = alone.iter().cloned().zip(samples.clone()).collect();
    for settings in cases {
        let (tell, heard) = mpsc::channel();
        let producer = rig.driver.build(rig.builder(settings).listener(move |token, outcome| {
            tell.send((token, outcome.result().unwrap().clone())).unwrap();
        }));
        let (topic, mut records) = (producer.topic(&rig.topic).unwrap(), records());
        let mut handles = Vec::new();
        for len in [0, 1, 63, 64, 65, 128, 300, usize::MAX] {
            handles.push(topic.send_all(records.by_ref().take(len)).unwrap());
        }
        assert_eq!(handles.iter().map(Deliveries::count).sum::<usize>(), samples.len());
        handles.iter_mut().for_each(|handle| result(handle).unwrap());
        producer.close(PATIENCE).unwrap();

        let mut heard: Vec<_> = heard.try_iter().collect();
        heard.sort_by_key(|(token, _)| *token);
        assert!(heard.iter().map(|(token, _)| *token).eq(0..EACH), "{settings:?}");
        for ((token, written), sample) in heard.into_iter().zip(&samples) {
            if sample.key.is_some() || token % 13 == 0 {
                assert_eq!(written.partition(), alone[token as usize].partition());
            }
            reported.push((written, sample.clone()));
        }
    }
    assert_in_order(&reported);
    rig.assert_log_has(&reported);
}

#[apply(over_both_drivers)]
fn threads_whose_bursts_share_batches_each_keep_their_order(driver: Driver) {
    const THREADS: u64 = 4;
    const EACH: u64 = 20_000;
    let rig = Rig::new(driver, 5);
    let (_producer, topic) = rig.start(&[("buffer.memory", "1048576"), ("linger.ms", "0")]);
    let value = |number: u64| numbered(number, 8 + number as usize % 100);
    let send_share = |thread: u64| {
        let values: Vec<_> = (thread * EACH..(thread + 1) * EACH).map(value).collect();
        let send = |burst: &[Vec<u8>]| {
            let records = burst.iter().map(|value| match thread {
                0 => Record::new(value),
                _ => Record::new(value).key(&value[7..8]),
            });
            topic.send_all(records).unwrap()
        };
        let handles: Vec<_> = values.chunks(7 + 90 * thread as usize).map(send).collect();
        handles.into_iter().for_each(|mut handle| result(&mut handle).unwrap());
    };
    thread::scope(|scope| (0..THREADS).for_each(|n| _ = scope.spawn(move || send_share(n))));

    let (log, mut last) = (rig.read(), [[None; THREADS as usize]; 5]);
    for stored in &log {
        let number = number_in(stored);
        let before = last[stored.partition() as usize][(number / EACH) as usize].replace(number);
        assert!(before < Some(number), "{number} came after {before:?}");
        assert_eq!(stored.value(), Some(&value(number)[..]));
    }
    assert_eq!(log.len() as u64, THREADS * EACH);
}

#[test]
fn a_bad_record_ends_the_burst_and_the_rest_come_back() {
    let rig = Rig::new(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[]);
    let (values, large) = (values(0..200), vec![0; 2 << 20]);
    let bad: [(&dyn Fn() -> Record<'static>, _); 3] = [
        (&|| Record::new("bad").timestamp(-1), ErrorKind::InvalidRecord),
        (&|| Record::new("bad").token(1), ErrorKind::InvalidRecord),
        (&|| Record::new("bad").partition(-1), ErrorKind::UnknownPartition),
    ];
    let mut rounds = 0;
    for at in [0, 1, 63, 64, 130, 200] {
        let bad = bad.iter().map(|(record, kind)| (record(), *kind));
        for (record, kind) in bad.chain([(Record::new(&large), ErrorKind::RecordTooLarge)]) {
            let (before, after) = values.split_at(at);
            let records = before.iter().map(Record::new).chain([record]);
            let stopped = topic.send_all(records.chain(after.iter().map(Record::new))).unwrap_err();
            assert_eq!((stopped.kind(), stopped.accepted()), (kind, at), "{stopped}");
            let (accepted, mut rest) = stopped.into_parts();
            assert_eq!(topic.send(rest.next().unwrap()).unwrap_err().kind(), kind);
            assert_eq!(accepted.count() + topic.send_all(rest).unwrap().count(), values.len());
            rounds += 1;
        }
    }
    producer.close(PATIENCE).unwrap();
    let stopped = topic.send_all(values.iter().map(Record::new)).unwrap_err();
    assert_eq!((stopped.kind(), stopped.accepted()), (ErrorKind::Closed, 0));
    rig.assert_log((0..rounds).flat_map(|_| 0..200));
}

/// The sender seals batches all the while, so some bursts lose a batch that they have planned for.
#[apply(over_both_drivers)]
fn a_full_slab_takes_only_the_first_records_of_a_burst(driver: Driver) {
    let rig = Rig::new(driver, 7);
    let (producer, topic) = rig.start(&[("buffer.memory", "65536"), ("linger.ms", "0")]);
    let values = values(0..30_000);
    let mut records: Vec<_> =
        (0..).zip(&values).map(|(n, it)| Record::new(it).partition(n % 7)).collect();
    let (mut handles, mut refusals) = (Vec::new(), 0);
    while !records.is_empty() {
        let burst: Vec<_> = records.split_off(records.len().saturating_sub(1000));
        // The last records go first, so each burst is reversed to keep the numbers falling.
        match topic.try_send_all(burst.into_iter().rev()) {
            Ok(handle) => handles.push(handle),
            Err(stopped) => {
                assert_eq!(stopped.kind(), ErrorKind::Full);
                let (handle, rest) = stopped.into_parts();
                handles.push(handle);
                records.extend(rest.collect::<Vec<_>>().into_iter().rev());
                refusals += 1;
                thread::sleep(Duration::from_micros(50));
            }
        }
    }
    assert!(refusals > 0);
    assert_eq!(handles.iter().map(Deliveries::count).sum::<usize>(), values.len());
    handles.iter_mut().for_each(|handle| result(handle).unwrap());
    producer.close(PATIENCE).unwrap();
    rig.assert_log(
        (0..7).flat_map(|partition| (0..30_000).rev().filter(move |n| n % 7 == partition)),
    );
}

#[test]
fn the_handle_names_each_record_that_failed() {
    let rig = Rig::with_topic(Driver::io_uring(), strict_topic(3));
    let (producer, topic) = rig.start(&[]);
    let flaw = |number: u64| (number % 100 == 50).then(|| FLAWS[number as usize / 100]);
    let samples: Vec<_> = (0..400).map(|number| Sample::flawed(number, flaw(number))).collect();
    let headers: Vec<_> = samples.iter().map(headers_of).collect();
    let records = samples.iter().zip(&headers).map(|(sample, headers)| record(sample, headers));
    let mut deliveries = topic.send_all(records.map(|record| record.partition(1))).unwrap();

    Flaw::Oversized.assert_blamed(&result(&mut deliveries).unwrap_err(), &samples[50]);
    let failures: Vec<_> = deliveries.failures().collect();
    assert_eq!(failures.len(), FLAWS.len());
    for ((error, flaw), sample) in failures.iter().zip(FLAWS).zip(samples[50..].iter().step_by(100))
    {
        flaw.assert_blamed(error, sample);
    }
    assert_eq!(undelivered(&producer.close(PATIENCE).unwrap_err()), (4, 0, 0));
    assert_eq!(rig.read().len(), samples.len() - FLAWS.len());
}

#[test]
fn a_flush_reports_the_failures_whether_the_handle_is_kept_or_dropped() {
    let rig = Rig::new(Driver::io_uring(), 8);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let values = values(0..100);
    let send = || topic.send_all(values.iter().map(|it| Record::new(it).key(it))).unwrap();
    drop(send());
    let mut kept = send();
    assert!(kept.wait_timeout(Duration::ZERO).is_none() && kept.wait_timeout(MOMENT).is_none());
    assert_eq!(producer.purge(PATIENCE).unwrap(), 200);
    assert_eq!(kept.wait().unwrap_err().kind(), ErrorKind::Purged);
    assert_eq!(kept.failures().count(), 100);
    assert_eq!(undelivered(&producer.flush(PATIENCE).unwrap_err()), (200, 0, 0));
}

#[test]
fn a_panic_in_the_iterator_holds_no_batch_up() {
    let rig = Rig::new(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let values = values(0..100);
    let panics = std::iter::from_fn(|| std::panic::resume_unwind(Box::new("out of records")));
    let send = || topic.send_all(values.iter().map(Record::new).chain(panics)).map(drop).ok();
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(send)).unwrap_err();
    producer.close(PATIENCE).unwrap();
    // The first opened a batch, and a whole chunk joined it.
    rig.assert_log(0..65);
}

#[apply(on_each_executor)]
async fn a_task_sends_more_than_the_slab_holds_and_awaits_it(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (_producer, topic) = rig.start(&[("buffer.memory", "65536")]);
    let values = values(0..5000);
    let deliveries = topic.send_all_async(values.iter().map(Record::new)).await.unwrap();
    assert_eq!(deliveries.count(), values.len());
    deliveries.await.unwrap();
    rig.assert_log(0..5000);
}
