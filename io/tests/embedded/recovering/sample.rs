//! `golden/buffer-v1.bin`, which every release must open whole. Never make it anew: a new version of
//! the format gets a sample of its own beside it.

use kuring::{BufferReader, Header};
use kuring_core::buffer_file::{BootId, Ending, MemoryFile, OpenFile, Opening};
use kuring_testkit::Fault;
use kuring_testkit::internal::with_model;

use super::*;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../golden/buffer-v1.bin");
/// Record `n` has the timestamp `EPOCH + n`.
const EPOCH: i64 = 1_700_000_000_000;
const HEADERS: [Header<'static>; 2] = [Header::null("flag"), Header::null("")];
/// Tokens are the records' numbers, but for the last.
const LAST_TOKEN: u64 = 3 << 56 | 64;
/// The records of "split" that had been written.
const ACKNOWLEDGED: Range<u64> = 20..25;

/// Each topic has a broker of its own, so that one can be stuck without the others.
fn cluster() -> Cluster {
    let cluster = Cluster::builder().brokers(3).auto_create(false).start().unwrap();
    cluster.create_topic("placed", 2).unwrap();
    cluster
        .create_topic_with("split", &TopicConfig::new(1).set("max.message.bytes", 1000))
        .unwrap();
    cluster.create_topic("direct", 2).unwrap();
    for (topic, partitions, broker) in [("placed", 2, 1), ("split", 1, 2), ("direct", 2, 3)] {
        (0..partitions).for_each(|it| cluster.move_leader(topic, it, broker).unwrap());
    }
    cluster
}

fn builder(cluster: &Cluster, path: &std::path::Path) -> Builder {
    Producer::builder(cluster.bootstrap()).set("buffer.path", path.display())
}

fn send(topic: &Topic, partition: Option<i32>, numbers: Range<u64>, token: fn(u64) -> Option<u64>) {
    for number in numbers {
        let (key, value) = (number.to_string(), numbered(number, 100));
        let mut record = Record::new(&value).timestamp(EPOCH + number as i64);
        if number.is_multiple_of(2) {
            record = record.key(&key).headers(&HEADERS);
        }
        if let Some(partition) = partition {
            record = record.partition(partition);
        }
        if let Some(token) = token(number) {
            record = record.token(token);
        }
        topic.send(record).unwrap();
    }
}

/// The numbers in a partition's log, after a check of each record.
fn log(cluster: &Cluster, topic: &str, partition: i32) -> Vec<u64> {
    let check = |stored: &Stored| {
        let number = number_in(stored);
        assert_eq!(stored.value(), Some(&numbered(number, 100)[..]));
        assert_eq!(stored.timestamp(), EPOCH + number as i64);
        let key = (number.is_multiple_of(2)).then(|| number.to_string());
        assert_eq!(stored.key(), key.as_ref().map(String::as_bytes));
        assert_eq!(stored.headers().len(), key.map_or(0, |_| HEADERS.len()));
        number
    };
    cluster.records(topic, partition).unwrap().iter().map(check).collect()
}

#[test]
fn the_sample_of_version_1_opens_whole() {
    let (cluster, folder) = (cluster(), TempDir::new().unwrap());
    let path = folder.path().join("buffer");
    fs::write(&path, fs::read(SAMPLE).unwrap()).unwrap();
    let reader = BufferReader::open(&path).unwrap();
    let inventory = reader.inventory().unwrap();
    assert_eq!((inventory.version(), inventory.ending()), (1, Ending::Closed));
    let indexes = inventory.runs().map(|run| run.records().map(|it| it.index).collect::<Vec<_>>());
    assert!(indexes.into_iter().any(|indexes| indexes == [0, 1, 4, 5, 6]), "{inventory:?}");
    drop(inventory);
    drop(reader);

    // The cluster as the sample's producer left it, and the topic that it was waiting for.
    with_model(&cluster, |model, _| model.issue_producer_id());
    let plain = Producer::builder(cluster.bootstrap()).set("enable.idempotence", false);
    send(&plain.build().unwrap().topic("split").unwrap(), Some(0), ACKNOWLEDGED, |_| None);
    cluster.create_topic("unplaced", 2).unwrap();

    let (tell, heard) = mpsc::channel();
    let listen = move |token, outcome: &kuring::Outcome<'_>| {
        tell.send((token, outcome.result().err().map(Error::fate))).unwrap();
    };
    let producer = builder(&cluster, &path).listener(listen).build().unwrap();
    let recovered = producer.recovered().unwrap();
    assert_eq!(found(&producer), (28, 15, 2));
    assert_eq!((recovered.last_token(), recovered.last_token_of(0)), (Some(LAST_TOKEN), Some(63)));
    assert_eq!(undelivered(&producer.close(PATIENCE).unwrap_err()), (2, 0, 0));

    let mut heard: Vec<_> = heard.try_iter().collect();
    heard.sort_by_key(|(token, _)| *token);
    let failed = (10..12).map(|token| (token, Some(Some(Fate::NotWritten))));
    let written = |tokens: Range<u64>| tokens.map(|token| (token, None));
    let later = [25..32, 40..42, 50..53, 60..64, LAST_TOKEN..LAST_TOKEN + 1].map(written);
    assert_eq!(
        heard,
        written(0..6).chain(failed).chain(later.into_iter().flatten()).collect::<Vec<_>>()
    );

    assert_eq!([0, 1].map(|it| log(&cluster, "placed", it)), [[0, 1, 2], [3, 4, 5]]);
    assert_eq!(log(&cluster, "split", 0), Vec::from_iter(20..32));
    assert_eq!(log(&cluster, "direct", 0), [40, 41, 60, 61, 62, 63, 64]);
    assert_eq!(log(&cluster, "direct", 1), [70, 71, 72]);
    let unplaced = [0, 1].map(|it| log(&cluster, "unplaced", it));
    assert!(unplaced[1].contains(&52) && unplaced.concat().len() == 3, "{unplaced:?}");

    // What was in doubt has gone under its old producer id and sequence, and the rest under a new id.
    let (split, direct) =
        (cluster.batches("split", 0).unwrap(), cluster.batches("direct", 0).unwrap());
    let resent = split.iter().find(|batch| batch.base_offset() == 5).unwrap();
    assert_eq!((resent.producer_id(), resent.base_sequence()), (direct[0].producer_id(), 5));
    assert_ne!(direct[0].producer_id(), direct[1].producer_id());
}

#[test]
#[ignore = "it writes a sample of the present format to the path in KURING_NEW_SAMPLE"]
fn make_a_sample() {
    let Some(out) = std::env::var_os("KURING_NEW_SAMPLE") else { panic!("give KURING_NEW_SAMPLE") };
    let (cluster, folder) = (cluster(), TempDir::new().unwrap());
    let path = folder.path().join("buffer");
    let settings =
        [NO_WAIT, LINGER_FOR_EVER, UNLIMITED, ("buffer.memory", "65536"), ("batch.size", "4096")];
    let (producer, _unpolled) = builder(&cluster, &path).set_all(settings).build_polled().unwrap();
    let open = |name| producer.topic(name).unwrap();
    let send_off = |faults: &[Fault]| {
        faults.iter().for_each(|fault| cluster.inject(fault.clone()).unwrap());
        let _ = producer.flush(Duration::ZERO);
        wait_until("the faults have struck", || cluster.pending_faults() == 0);
    };

    // Held records that have been placed, and are in doubt.
    let (direct, split) = (open("direct"), open("split"));
    [&direct, &split].iter().for_each(|topic| topic.ready(PATIENCE).unwrap());
    (1..=3).for_each(|broker| cluster.pause_broker(broker).unwrap());
    send(&open("placed"), Some(0), 0..3, Some);
    send(&open("placed"), Some(1), 3..6, Some);
    cluster.inject(Fault::never_answer().topic("placed")).unwrap();
    (1..=3).for_each(|broker| cluster.resume_broker(broker).unwrap());
    open("placed").ready(PATIENCE).unwrap();
    send_off(&[]);

    // A failure that has not been polled.
    send(&direct, Some(0), 10..12, Some);
    send_off(&[Fault::error(TOPIC_AUTHORIZATION_FAILED).topic("direct")]);
    wait_until("they have failed", || producer.metrics().traffic.records_not_written == 2);

    // A batch that is too large. Its first part is written, and the others are in doubt.
    send(&split, Some(0), 20..32, Some);
    send_off(&[
        Fault::delay(Duration::ZERO).topic("split").times(2),
        Fault::never_answer().topic("split"),
    ]);
    assert_eq!(log(&cluster, "split", 0), Vec::from_iter(ACKNOWLEDGED));

    // A whole batch in doubt, held records that have no partition, and a batch with no tokens.
    send(&direct, Some(0), 40..42, Some);
    send_off(&[Fault::never_answer().topic("direct")]);
    send(&open("unplaced"), None, 50..52, Some);
    send(&open("unplaced"), Some(1), 52..53, Some);
    send(&direct, Some(1), 70..73, |_| None);

    // An open batch with a withdrawn record, and an unfinished one in the middle and at the end.
    let image = std::cell::OnceCell::new();
    let stall = |meanwhile: &dyn Fn()| {
        let unfinished = Record::in_place(30, |_: &mut [u8]| {
            meanwhile();
            false
        });
        direct.send(unfinished.partition(0).timestamp(EPOCH)).unwrap_err();
    };
    send(&direct, Some(0), 60..62, Some);
    stall(&|| ());
    stall(&|| {
        send(&direct, Some(0), 62..64, Some);
        send(&direct, Some(0), 64..65, |_| Some(LAST_TOKEN));
        stall(&|| image.set(fs::read(&path).unwrap()).unwrap());
    });
    let _ = producer.close(Duration::ZERO);

    // Opening and closing it makes it valid on any host, and leaves its batches as they are.
    let image = image.into_inner().unwrap();
    let boot = BootId(*image[128 + usize::from(image[16] % 2) * 128 + 40..].first_chunk().unwrap());
    let (memory, check_journal) = (MemoryFile::from_image(&image), kuring_core::journal::check);
    let opening = Opening { buffer_memory: 65536, boot, seed: 1, journal_len: None, check_journal };
    drop(OpenFile::open(memory.storage(), opening).unwrap());
    fs::write(out, memory.closed_image().unwrap()).unwrap();
}
