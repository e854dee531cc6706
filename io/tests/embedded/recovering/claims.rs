//! Claims that are open when their producer ends, and those that have committed less than they took.

use kuring::Claim;

use super::*;

fn claim(topic: &Topic, number: u64) -> Claim<'_> {
    let mut claim = topic.claim(Record::new("").partition(0).token(number), 300).unwrap();
    claim.fill(0xff);
    claim[..100].copy_from_slice(&numbered(number, 100));
    claim
}

fn assert_log_is_whole(site: &Site, numbers: Range<u64>) {
    let log = site.cluster.records(&site.topic, 0).unwrap();
    let values: Vec<_> = log.iter().map(|stored| stored.value().unwrap().to_vec()).collect();
    assert_eq!(values, numbers.map(|number| numbered(number, 100)).collect::<Vec<_>>());
}

#[test]
fn a_crash_keeps_short_commits_and_loses_open_claims() {
    let site = Site::new(1);
    let (producer, topic, _heard) = site.open(&[LINGER_FOR_EVER]);
    topic.ready(PATIENCE).unwrap();
    // The first has a record behind it, so it is padded. The second gives its rest back.
    let padded = claim(&topic, 0);
    send(&topic, 0, 1..2);
    drop(padded.commit(100).unwrap());
    drop(claim(&topic, 2).commit(100).unwrap());
    let _in_the_middle = claim(&topic, 98);
    send(&topic, 0, 3..4);
    let _at_the_end = claim(&topic, 99);
    // Dropping the last handle would wait for these claims.
    site.crash(producer.clone());

    let (next, _topic, heard) = site.open(&[]);
    assert_eq!((found(&next), next.recovered().unwrap().last_token()), ((4, 0, 0), Some(3)));
    next.close(PATIENCE).unwrap();
    assert_written(&heard, 0..4);
    assert_log_is_whole(&site, 0..4);
}

#[test]
fn a_padded_batch_in_doubt_is_written_once() {
    let site = Site::new(1);
    let (producer, topic, _heard) = site.open(&[LINGER_FOR_EVER]);
    site.leave_in_doubt((&producer, &topic), &[]);
    let padded = claim(&topic, 1);
    send(&topic, 0, 2..3);
    drop(padded.commit(100).unwrap());
    producer.flush(Duration::ZERO).unwrap_err();
    site.wait_for_in_flight(1, 1);
    site.crash(producer);
    site.answer_again();

    let (next, _topic, heard) = site.open(&[]);
    assert_eq!(found(&next), (2, 2, 0));
    next.close(PATIENCE).unwrap();
    assert_written(&heard, 1..3);
    assert_log_is_whole(&site, 0..3);
}

#[test]
fn a_commit_after_the_close_is_kept_and_says_so() {
    let site = Site::new(1);
    let (producer, topic, _heard) = site.open(&[LINGER_FOR_EVER]);
    topic.ready(PATIENCE).unwrap();
    let late = claim(&topic, 0);
    send(&topic, 0, 1..2);
    producer.close(Duration::ZERO).unwrap_err();
    assert_eq!(outcome(late.commit(100).unwrap()).unwrap_err().kind(), ErrorKind::Kept);
    drop((producer, topic));
    wait_until("the file is closed", || kuring::BufferReader::open(&site.path()).is_ok());

    let (next, _topic, heard) = site.open(&[]);
    next.close(PATIENCE).unwrap();
    assert_written(&heard, 0..2);
    assert_log_is_whole(&site, 0..2);
}
