//! A transaction's flush, mark and prepare under faults, and the text of a prepared one.

use std::time::Duration;

use kuring::PreparedTransaction;
use kuring_testkit::internal::with_model;
use kuring_testkit::{Fault, RequestKind};

use super::case::*;
use super::prepared::*;
use crate::staging::*;
use crate::support::*;

const IMPATIENT: (&str, &str) = ("max.block.ms", "300");
const SAMPLES: &str = include_str!("prepared-format-1.txt");

fn deny_reads(case: &Case) {
    with_model(&case.cluster, |model, _| model.deny_reads(true));
}

#[test]
fn a_flush_and_a_mark_wait_for_the_records_and_end_nothing() {
    each(|case| {
        let (producer, topic) = case.start(&[LINGER_FOR_EVER]);
        let transaction = producer.begin().unwrap();
        put(&transaction, &topic, 0, 0).unwrap();
        let mut mark = transaction.mark();
        assert!(mark.wait_timeout(MOMENT).is_none());
        transaction.flush(PATIENCE).unwrap();
        mark.wait().unwrap();
        assert_eq!((case.uncommitted(), case.committed()), (vec![0], vec![]));

        case.cluster.hold_answers(1).unwrap();
        put(&transaction, &topic, 0, 1).unwrap();
        let late = transaction.flush(MOMENT);
        assert_fails(late, ErrorKind::TimedOut, Recovery::Retry, "deadline");
        case.cluster.release_answers(1).unwrap();
        run(transaction.flush_async(PATIENCE)).unwrap();
        transaction.commit().unwrap();

        let next = producer.begin().unwrap();
        case.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
        put(&next, &topic, 0, 2).unwrap();
        let mark = next.mark();
        transaction.mark().wait().unwrap();
        for failed in [next.flush(PATIENCE), run(mark), next.prepare().map(drop)] {
            assert_fails(failed, ErrorKind::Aborted, Recovery::Abort, "TOPIC_AUTHORIZATION_FAILED");
        }

        let dropped = producer.begin().unwrap();
        put(&dropped, &topic, 0, 3).unwrap();
        let mark = dropped.mark();
        drop(dropped);
        assert_fails(mark.wait(), ErrorKind::Aborted, Recovery::Abort, "aborted");
        assert_eq!(case.committed(), [0, 1]);
    });
}

#[test]
fn a_prepare_that_gave_no_value_does_not_keep_a_drop_or_a_close_from_aborting() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        for closes in [false, true] {
            let transaction = begin_with(&producer, &topic, 0);
            case.cluster.hold_answers(1).unwrap();
            put(&transaction, &topic, 0, 1).unwrap();
            cancel(transaction.prepare_async());
            case.cluster.release_answers(1).unwrap();
            if closes {
                producer.close(PATIENCE).unwrap();
                assert_fails(transaction.prepare(), ErrorKind::Aborted, Recovery::Abort, "aborted");
            }
            drop(transaction);
            wait_until("it is aborted", || !case.is_open());
        }
        assert_eq!(case.committed(), [0; 0]);
    });
}

#[test]
fn a_transaction_that_is_too_old_is_not_prepared() {
    each(|case| {
        let (producer, topic) = case.start(&[("transaction.timeout.ms", "100")]);
        let transaction = producer.begin().unwrap();
        // On a busy machine it can time out before this is written.
        let _ = outcome(put(&transaction, &topic, 0, 0).unwrap());
        std::thread::sleep(Duration::from_millis(100));
        assert_ne!(transaction.prepare().unwrap_err().recovery(), Some(Recovery::Retry));
    });
}

#[test]
fn a_commit_outlasts_lost_answers_and_brokers_that_move() {
    each(|case| {
        let prepared = leave_prepared(case, 0);
        case.cluster.move_transaction_coordinator(2).unwrap();
        case.inject(Fault::error(COORDINATOR_LOAD_IN_PROGRESS).on(RequestKind::EndTxn));
        case.inject(Fault::write_then_disconnect().on(RequestKind::EndTxn));
        restarted(case).commit_prepared(&prepared).unwrap();

        case.build(&[]).init().unwrap();
        case.inject(Fault::error(NOT_LEADER_OR_FOLLOWER).on(RequestKind::Fetch));
        case.inject(Fault::disconnect().on(RequestKind::Fetch));
        restarted(case).commit_prepared(&prepared).unwrap();
        assert_eq!((case.cluster.pending_faults(), case.committed()), (0, vec![0]));
    });
}

#[test]
fn a_commit_that_cannot_finish_says_to_retry_and_a_refused_one_aborts_nothing() {
    each(|case| {
        let prepared = leave_prepared(case, 0);
        case.inject(Fault::never_answer().on(RequestKind::EndTxn));
        let late = case.builder(&[IMPATIENT]).commit_prepared(&prepared).unwrap_err();
        assert_eq!(late.recovery(), Some(Recovery::Retry), "{late}");
        case.cluster.clear_faults();
        for code in [53, 120] {
            case.inject(Fault::error(code).on(RequestKind::EndTxn));
            let refused = restarted(case).commit_prepared(&prepared);
            assert_fails(refused, ErrorKind::Broker, Recovery::Fatal, "refuses");
        }
        assert!(case.is_open());
        assert_committed(case, &prepared);
    });
}

#[test]
fn a_cancelled_commit_does_not_block_its_task_until_the_coordinator_answers() {
    each(|case| {
        let prepared = leave_prepared(case, 0);
        case.inject(Fault::never_answer().on(RequestKind::EndTxn));
        let builder = case.builder(&[("request.timeout.ms", "600000")]);
        let (task, mut commit) =
            start_waiting(async move { builder.commit_prepared_async(&prepared).await });
        wait_until("the coordinator is asked", || {
            assert!(task.poll(&mut commit).is_pending());
            case.cluster.pending_faults() == 0
        });
        let cancel = std::thread::spawn(move || drop(commit));
        wait_until("the drop has returned", || cancel.is_finished());
    });
}

#[test]
fn a_commit_takes_the_settings_of_a_producer_of_large_batches() {
    each(|case| {
        let large = [("batch.size", "4000000"), ("max.request.size", "16000000")];
        case.builder(&large).commit_prepared(&leave_prepared(case, 0)).unwrap();
        assert_eq!(case.committed(), [0]);
    });
}

#[test]
fn a_commit_leaves_the_buffer_file_of_its_settings_alone() {
    each(|case| {
        // Nothing can be opened in a folder that is a file.
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml/buffer");
        case.builder(&[("buffer.path", path)]).commit_prepared(&leave_prepared(case, 0)).unwrap();
        assert_eq!(case.committed(), [0]);
    });
}

#[test]
fn the_log_is_not_believed_while_an_earlier_transaction_is_open_in_it() {
    each(|case| {
        let other = case.builder(&[]).transactional_id("other").build_transactional().unwrap();
        let earlier = begin_with(&other, &other.topic(&case.topic).unwrap(), 9);
        let prepared = leave_prepared(case, 0);
        case.build(&[]).init().unwrap();
        wait_until("it says what it waits for", || {
            let late = case.builder(&[IMPATIENT]).commit_prepared(&prepared).unwrap_err();
            assert_eq!(late.recovery(), Some(Recovery::Retry), "{late}");
            late.to_string().contains("transactions that are open there")
        });
        earlier.commit().unwrap();
        assert_lost(case, &prepared);
    });
}

#[test]
fn a_client_that_may_not_read_is_answered_until_the_id_is_used_again() {
    each(|case| {
        deny_reads(case);
        let (producer, topic) = case.start(&[]);
        let (transaction, prepared) = prepare_with(&producer, &topic, 0);
        transaction.commit().unwrap();
        std::thread::sleep(MOMENT);
        assert_committed(case, &prepared);
        let _later = begin_with(&producer, &topic, 1);
        let again = restarted(case).commit_prepared(&prepared);
        assert_fails(again, ErrorKind::InDoubt, Recovery::Fatal, "grant this client Read");
    });
}

#[test]
fn a_prepare_waits_for_records_that_wait_for_metadata() {
    each(|case| {
        let producer = case.build(&[("metadata.wait", "false")]);
        let transaction = producer.begin().unwrap();
        case.inject(Fault::delay(MOMENT).on(RequestKind::Metadata));
        put(&transaction, &producer.topic(&case.topic).unwrap(), 2, 0).unwrap();
        let prepared = transaction.prepare().unwrap();
        assert!(prepared.to_string().contains(&format!(":{}:2:0:", case.topic)), "{prepared}");
        assert_committed(case, &prepared);
        assert_eq!(case.committed(), [0]);
    });
}

#[test]
fn a_record_whose_topic_never_comes_keeps_its_transaction_from_being_prepared() {
    each(|case| {
        let strict = [("metadata.wait", "false"), ("allow.auto.create.topics", "false")];
        let (producer, topic) = case.start(&strict);
        let transaction = begin_with(&producer, &topic, 9);
        let held = put(&transaction, &producer.topic("typo").unwrap(), 0, 8).unwrap();
        assert_fails(transaction.flush(MOMENT), ErrorKind::TimedOut, Recovery::Retry, "1 record");
        let mut mark = transaction.mark();
        let (task, prepare) = start_waiting(transaction.prepare_async());
        assert!(mark.wait_timeout(MOMENT).is_none());
        transaction.abort().unwrap();
        for ended in [task.finish(prepare).map(drop), mark.wait(), outcome(held).map(drop)] {
            assert_fails(ended, ErrorKind::Aborted, Recovery::Abort, "aborted");
        }
        begin_with(&producer, &topic, 0).commit().unwrap();
        assert_eq!(case.committed(), [0]);
    });
}

#[test]
fn a_value_is_refused_on_another_cluster_that_has_the_same_producer() {
    let [here, there] = [(); 2].map(|()| super::cluster());
    there.set_cluster_id("another").unwrap();
    let builder = |cluster: &super::Kafka| kuring::Producer::builder(cluster.bootstrap());
    let [prepared, _] = [&here, &there].map(|cluster| {
        let producer = builder(cluster).transactional_id("ünï: 1%").build_transactional().unwrap();
        prepare_with(&producer, &producer.topic("t").unwrap(), 0).1
    });
    let refused = builder(&there).commit_prepared(&prepared);
    assert_fails(refused, ErrorKind::Config, Recovery::Fatal, "leads to \"another\"");
    assert!(there.has_open_transaction("ünï: 1%"));
    builder(&here).commit_prepared(&prepared).unwrap();
}

#[test]
fn a_value_is_committed_after_the_cluster_is_upgraded() {
    each(|case| {
        let prepared = leave_prepared(case, 0);
        // Only Kafka 4 can be, and the others commit all the same.
        let _ = case.cluster.set_transaction_version(2);
        assert_committed(case, &prepared);
        assert_eq!(case.committed(), [0]);
    });
}

#[test]
fn the_text_of_format_1_is_still_read_and_means_the_same() {
    let samples: Vec<PreparedTransaction> = SAMPLES.lines().map(|it| it.parse().unwrap()).collect();
    let ids: Vec<_> = samples.iter().map(PreparedTransaction::transactional_id).collect();
    assert_eq!(ids, ["sink-1", "ünï: 1%", "offsets.only", "idle"]);

    // The first sample is the first transaction of a new embedded cluster.
    let cluster = super::cluster();
    cluster.set_cluster_id("MkU3OEVBNTcwNTJENDM2Qk").unwrap();
    let builder = kuring::Producer::builder(cluster.bootstrap()).transactional_id("sink-1");
    let producer = builder.clone().build_transactional().unwrap();
    assert_eq!(prepare_with(&producer, &producer.topic("orders").unwrap(), 0).1, samples[0]);
    builder.commit_prepared(&samples[0]).unwrap();
    assert_eq!(cluster.records("orders", 0).unwrap().len(), 1);
}

#[test]
fn text_that_is_damaged_is_refused_and_text_in_a_file_is_not() {
    let refusal = |text: &str| text.parse::<PreparedTransaction>().unwrap_err().to_string();
    for sample in SAMPLES.lines() {
        let in_a_file: PreparedTransaction = format!("\u{feff} {sample}\r\n\r\n").parse().unwrap();
        assert_eq!(in_a_file.to_string(), sample);
        for at in 0..sample.len() {
            refusal(&sample[..at]);
            refusal(&[&sample[..at], &sample[at + 1..]].concat());
            for bit in 0..7 {
                let mut bytes = sample.as_bytes().to_vec();
                bytes[at] ^= 1 << bit;
                refusal(str::from_utf8(&bytes).unwrap());
            }
        }
    }
    assert!(refusal(SAMPLES).contains("checksum"));
    assert!(refusal("{}").contains("does not begin with"));
    assert!(refusal(&"kuring-txn:".repeat(100_000)).contains("too long"));
    assert!(refusal("kuring-txn:2:more:b2ece6d9").contains("newer format"));
    assert!(refusal("kuring-txn:1:c:id:v2:-1:0::::052c1f66").contains("field"));
}
