//! Comparisons with librdkafka, through kcat.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::any_cluster::claims::write_claims;
use crate::any_cluster::codecs::write_with_each_codec;
use crate::support::*;

#[test]
fn it_reads_each_codec() {
    let (rig, mut reported) = write_with_each_codec(Driver::io_uring());
    reported.iter_mut().for_each(|(_, sample)| sample.headers.clear());
    assert_is_log_of(&rig.cluster.records_by_kcat(&rig.topic).unwrap(), &reported);
}

#[test]
fn it_reads_what_claims_committed() {
    let (rig, mut reported) = write_claims();
    reported.iter_mut().for_each(|(_, sample)| sample.headers.clear());
    assert_is_log_of(&rig.cluster.records_by_kcat(&rig.topic).unwrap(), &reported);
}

/// Each record's value is the partitioner's name.
fn produce(rig: &Rig, partitioner: &str, keys: &[Option<String>]) {
    let mut kcat = Command::new("kcat");
    kcat.args(["-P", "-b", &rig.cluster.bootstrap(), "-t", &rig.topic, "-K", "\t"]);
    kcat.args(["-X", &format!("partitioner={partitioner}"), "-X", "message.timeout.ms=60000"]);
    let mut kcat = kcat.stdin(Stdio::piped()).spawn().unwrap();
    let mut input = kcat.stdin.take().unwrap();
    for key in keys {
        let key = key.as_ref().map_or(String::new(), |key| format!("{key}\t"));
        writeln!(input, "{key}{partitioner}").unwrap();
    }
    drop(input);
    assert!(kcat.wait().unwrap().success());
}

#[test]
fn its_partitioners_put_each_key_where_ours_of_the_same_name_do() {
    // With a prime number of partitions, every bit of a hash counts.
    let rig = Rig::new(Driver::io_uring(), 7);
    let filled = (0..200).map(|n| Some(format!("{}{n}", "ключ:".repeat(n % 9))));
    let keys: Vec<_> = [None, Some(String::new())].into_iter().chain(filled).collect();
    // The keys that a partitioner leaves to chance are skipped.
    let cases = [
        ("consistent", 0),
        ("consistent_random", 2),
        ("murmur2", 0),
        ("murmur2_random", 1),
        ("fnv1a", 0),
        ("fnv1a_random", 1),
    ];
    cases.iter().for_each(|(name, skipped)| produce(&rig, name, &keys[*skipped..]));
    let log = rig.cluster.records_by_kcat(&rig.topic).unwrap();

    for (name, skipped) in cases {
        let (_producer, topic) = rig.start(&[("partitioner", name)]);
        let theirs: Vec<_> = log.iter().filter(|r| r.value() == Some(name.as_bytes())).collect();
        assert_eq!(theirs.len(), keys.len() - skipped);
        let lengths = theirs.iter().map(|stored| stored.key().map(<[u8]>::len));
        assert_eq!(lengths.filter(|len| *len <= Some(0)).count(), 2 - skipped);
        let send = |stored: &&Stored| {
            topic.send(stored.key().into_iter().fold(Record::new(""), Record::key)).unwrap()
        };
        let sent: Vec<_> = theirs.iter().map(send).collect();
        for (ours, theirs) in all_written(sent).iter().zip(theirs) {
            assert_eq!(ours.partition(), theirs.partition(), "{name}: {:?}", theirs.key());
        }
    }
}
