//! Prepared transactions, on the embedded cluster and on real Kafka.

use kuring::{Builder, PreparedTransaction, State};

use super::case::*;
use crate::support::*;

/// What a new process has: the settings, and no producer.
pub(crate) fn restarted(case: &Case) -> Builder {
    case.builder(&[]).transactional_id(&case.topic)
}

/// Prepares a transaction of one record. The value goes through its text, as in a checkpoint.
#[track_caller]
pub(crate) fn prepare_with(
    producer: &TransactionalProducer,
    topic: &TransactionalTopic,
    number: u64,
) -> (Transaction, PreparedTransaction) {
    let transaction = producer.begin().unwrap();
    put(&transaction, topic, 0, number).unwrap();
    let prepared = transaction.prepare().unwrap().to_string().parse().unwrap();
    (transaction, prepared)
}

/// Leaves a prepared transaction with no producer.
#[track_caller]
pub(crate) fn leave_prepared(case: &Case, number: u64) -> PreparedTransaction {
    let (producer, topic) = case.start(&[]);
    prepare_with(&producer, &topic, number).1
}

#[track_caller]
pub(crate) fn assert_committed(case: &Case, prepared: &PreparedTransaction) {
    restarted(case).commit_prepared(prepared).unwrap();
    assert_fails(restarted(case).abort_prepared(prepared), ErrorKind::Misuse, None, "is committed");
}

#[track_caller]
pub(crate) fn assert_lost(case: &Case, prepared: &PreparedTransaction) {
    let committed = restarted(case).commit_prepared(prepared);
    assert_fails(committed, ErrorKind::Lost, Recovery::Fatal, "its records are lost");
    restarted(case).abort_prepared(prepared).unwrap();
}

fn has_forgotten(producer: &TransactionalProducer, case: &Case) -> bool {
    producer.metrics().topics.iter().all(|topic| topic.name != case.topic)
}

#[test]
fn it_outlives_its_producer_and_a_new_process_commits_or_aborts_it() {
    each(|case| {
        let (producer, topic) = case.start(&[LINGER_FOR_EVER]);
        let transaction = producer.begin().unwrap();
        (0..3).for_each(|number| drop(put(&transaction, &topic, number as i32, number).unwrap()));
        transaction.send_offsets_to_transaction(&case.offset(7), &case.group()).unwrap();
        let prepared = run(transaction.prepare_async()).unwrap();
        assert_eq!(prepared.to_string().contains(":v2:"), case.is_v2, "{prepared}");
        assert_eq!(transaction.prepare().unwrap(), prepared);
        assert_fails(put(&transaction, &topic, 0, 9), ErrorKind::Misuse, None, "prepare");
        assert_fails(producer.begin(), ErrorKind::Misuse, None, "a prepared transaction is open");
        drop(transaction);
        assert_fails(producer.begin(), ErrorKind::Misuse, Recovery::Fatal, "commit_prepared");
        assert_eq!(producer.status().state(), State::Fatal);
        producer.close(PATIENCE).unwrap();
        assert!(case.is_open());
        assert_eq!(case.committed_offset(), None);

        run(case.builder(&[]).commit_prepared_async(&prepared)).unwrap();
        assert_committed(case, &prepared);

        let unwanted = leave_prepared(case, 3);
        run(restarted(case).abort_prepared_async(&unwanted)).unwrap();
        assert_lost(case, &unwanted);
        assert_eq!((case.committed(), case.committed_offset()), (vec![0, 1, 2], Some(7)));
    });
}

#[test]
fn an_old_value_keeps_its_answer_and_never_ends_a_later_transaction() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        begin_with(&producer, &topic, 0).commit().unwrap();
        let (transaction, committed) = prepare_with(&producer, &topic, 1);
        transaction.commit().unwrap();
        assert_committed(case, &committed);

        let later = begin_with(&producer, &topic, 2);
        assert_committed(case, &committed);
        assert!(case.is_open());
        let aborted = later.prepare().unwrap();
        later.abort().unwrap();
        assert_committed(case, &committed);
        assert_lost(case, &aborted);

        let later = begin_with(&producer, &topic, 3);
        assert_lost(case, &aborted);
        later.commit().unwrap();
        assert_lost(case, &aborted);
        assert_committed(case, &committed);

        case.build(&[]).init().unwrap();
        assert_lost(case, &aborted);
        assert_committed(case, &committed);
        assert_eq!(case.committed(), [0, 1, 3]);
    });
}

#[test]
fn one_that_has_timed_out_is_lost_to_its_own_producer_and_to_a_new_process() {
    each(|case| {
        let timeout = super::SHORT_TIMEOUT_MS.to_string();
        let (producer, topic) = case.start(&[("transaction.timeout.ms", &timeout)]);
        let (transaction, prepared) = prepare_with(&producer, &topic, 0);
        super::time_out(&case.cluster, &case.topic);
        assert_lost(case, &prepared);
        assert_fails(transaction.commit(), ErrorKind::Lost, Recovery::Fatal, "records are lost");
        assert_fails(producer.begin(), ErrorKind::Lost, Recovery::Fatal, "records are lost");

        let (successor, topic) = case.start(&[]);
        begin_with(&successor, &topic, 1).commit().unwrap();
        assert_lost(case, &prepared);
        assert_eq!(case.committed(), [1]);
    });
}

#[test]
fn one_whose_id_was_built_again_before_its_commit_is_lost() {
    each(|case| {
        let prepared = leave_prepared(case, 0);
        case.build(&[]).init().unwrap();
        assert_lost(case, &prepared);
    });
}

#[test]
fn its_producer_learns_what_another_process_did_with_it() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        let (transaction, prepared) = prepare_with(&producer, &topic, 0);
        restarted(case).commit_prepared(&prepared).unwrap();
        transaction.commit().unwrap();

        let (transaction, prepared) = prepare_with(&producer, &topic, 1);
        restarted(case).commit_prepared(&prepared).unwrap();
        let (successor, topic) = case.start(&[]);
        let (newest, _) = prepare_with(&successor, &topic, 2);
        transaction.commit().unwrap();
        assert_fails(producer.begin(), ErrorKind::Fenced, Recovery::Fatal, "fenced");
        newest.commit().unwrap();
        assert_eq!(case.committed(), [0, 1, 2]);
    });
}

#[test]
fn a_predecessor_that_begins_again_does_not_abort_its_successors_transaction() {
    each(|case| {
        let (zombie, old_topic) = case.start(&[]);
        prepare_with(&zombie, &old_topic, 0).0.commit().unwrap();
        let prepared = leave_prepared(case, 1);
        let again = zombie.begin().and_then(|again| {
            put(&again, &old_topic, 0, 9)?;
            again.commit()
        });
        again.unwrap_err();
        drop(zombie);
        assert_committed(case, &prepared);
    });
}

/// To forget a topic, a producer needs a new epoch. Under version 2 its last commit has brought one.
#[test]
fn an_idle_predecessor_that_forgets_a_topic_does_not_abort_its_successors_transaction() {
    each(|case| {
        let (zombie, old_topic) = case.start(&[("metadata.max.idle.ms", "5000")]);
        begin_with(&zombie, &old_topic, 0).commit().unwrap();
        let prepared = leave_prepared(case, 1);
        drop(old_topic);
        let is_fenced = || zombie.status().state() == State::Fatal;
        super::forget_topics_until(&zombie, || is_fenced() || has_forgotten(&zombie, case));
        assert_committed(case, &prepared);
        assert_eq!(is_fenced(), !case.is_v2);
    });
}

#[test]
fn a_topic_that_was_forgotten_and_is_used_again_loses_nothing() {
    each(|case| {
        let (producer, topic) = case.start(&[("metadata.max.idle.ms", "5000")]);
        begin_with(&producer, &topic, 0).commit().unwrap();
        drop(topic);
        super::forget_topics_until(&producer, || has_forgotten(&producer, case));
        begin_with(&producer, &producer.topic(&case.topic).unwrap(), 1).commit().unwrap();
        assert_eq!(case.committed(), [0, 1]);
    });
}

#[test]
fn an_abort_in_which_nothing_failed_asks_for_no_epoch() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        let (first, before) = prepare_with(&producer, &topic, 0);
        first.commit().unwrap();
        begin_with(&producer, &topic, 1).abort().unwrap();
        let (last, after) = prepare_with(&producer, &topic, 2);
        last.commit().unwrap();
        // The prepared transaction took one, and under version 2 so does every end.
        let epoch = |value: PreparedTransaction| -> i16 {
            value.to_string().split(':').nth(6).unwrap().parse().unwrap()
        };
        assert_eq!(epoch(after) - epoch(before), if case.is_v2 { 2 } else { 1 });
        assert_eq!(case.committed(), [0, 2]);
    });
}

#[test]
fn an_empty_one_ends_nothing_and_cannot_be_lost() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        let transaction = producer.begin().unwrap();
        let empty = transaction.prepare().unwrap();
        transaction.commit().unwrap();
        let _later = begin_with(&producer, &topic, 0);
        restarted(case).commit_prepared(&empty).unwrap();
        restarted(case).abort_prepared(&empty).unwrap();
        assert!(case.is_open());
    });
}

#[test]
fn one_without_records_is_in_doubt_once_the_coordinator_has_forgotten_it() {
    each(|case| {
        let (producer, _) = case.start(&[]);
        let transaction = producer.begin().unwrap();
        transaction.send_offsets_to_transaction(&case.offset(7), &case.group()).unwrap();
        let prepared = transaction.prepare().unwrap();
        transaction.commit().unwrap();
        assert_committed(case, &prepared);
        case.build(&[]).init().unwrap();
        let again = restarted(case).commit_prepared(&prepared);
        assert_fails(again, ErrorKind::InDoubt, Recovery::Fatal, "may be committed or lost");
    });
}

#[test]
fn one_whose_topic_is_gone_is_in_doubt_once_the_coordinator_has_forgotten_it() {
    each(|case| {
        let prepared = leave_prepared(case, 0);
        assert_committed(case, &prepared);
        case.build(&[]).init().unwrap();
        case.cluster.delete_topic(&case.topic).unwrap();
        let assert_in_doubt = |phrase| {
            let again = restarted(case).commit_prepared(&prepared);
            assert_fails(again, ErrorKind::InDoubt, Recovery::Fatal, phrase);
        };
        assert_in_doubt("UNKNOWN_TOPIC_OR_PARTITION");
        case.cluster.create_topic(&case.topic, 1).unwrap();
        assert_in_doubt("no longer there");
        let (producer, topic) = case.start(&[]);
        begin_with(&producer, &topic, 1).commit().unwrap();
        assert_in_doubt("no longer there");
    });
}

#[test]
fn the_last_epoch_of_a_producer_id_is_like_any_other() {
    each(|case| {
        case.cluster.use_up_epochs(&case.topic, 1).unwrap();
        let (producer, topic) = case.start(&[]);
        let mut values = Vec::new();
        for number in 0..4 {
            let (transaction, prepared) = prepare_with(&producer, &topic, number);
            restarted(case).commit_prepared(&prepared).unwrap();
            transaction.commit().unwrap();
            values.push(prepared);
            values.iter().for_each(|prepared| assert_committed(case, prepared));
        }
        assert!(values[1].to_string().contains(":32766:"), "{}", values[1]);
        assert_eq!(case.committed(), [0, 1, 2, 3]);
    });
}

#[test]
fn a_value_keeps_its_answer_when_its_id_has_expired() {
    each(|case| {
        let aborted = leave_prepared(case, 0);
        let committed = leave_prepared(case, 1);
        restarted(case).commit_prepared(&committed).unwrap();
        super::expire(&case.cluster, &case.topic);
        assert_committed(case, &committed);
        assert_lost(case, &aborted);
    });
}
