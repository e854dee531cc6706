//! Coordinators that move, lose answers or refuse.

use kuring_testkit::Fault;
use kuring_testkit::RequestKind::{self, *};

use super::case::*;
use crate::support::*;

const QUICK: [(&str, &str); 2] = [("retry.backoff.ms", "2"), ("reconnect.backoff.ms", "2")];
const IMPATIENT: [(&str, &str); 1] = [("max.block.ms", "400")];
const FOR_EVER: usize = usize::MAX;

/// Repeats a call for as long as its error says so.
fn persist<T>(call: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
    let mut result = call();
    wait_until("the call has a result", || {
        let is_final = !matches!(&result, Err(error) if error.recovery() == Some(Recovery::Retry));
        if !is_final {
            result = call();
        }
        is_final
    });
    result
}

fn begin_impatiently(case: &Case) -> (TransactionalProducer, TransactionalTopic, Transaction) {
    let (producer, topic) = case.start(&IMPATIENT);
    let transaction = persist(|| producer.begin()).unwrap();
    outcome(put(&transaction, &topic, 0, 0).unwrap()).unwrap();
    (producer, topic, transaction)
}

fn requests(case: &Case, kind: RequestKind) -> u64 {
    (1..=3).map(|broker| case.cluster.stats().requests(broker, kind)).sum()
}

fn epochs(case: &Case) -> Vec<i16> {
    case.cluster.batches(&case.topic, 0).unwrap().iter().map(|b| b.producer_epoch()).collect()
}

#[test]
fn each_protocol_makes_its_own_requests_and_no_more() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        for number in 0..2 {
            let transaction = begin_with(&producer, &topic, number);
            put(&transaction, &topic, 0, number).unwrap();
            for next in [1, 2] {
                transaction.send_offsets_to_transaction(&case.offset(next), &case.group()).unwrap();
            }
            transaction.commit().unwrap();
        }
        producer.begin().unwrap().commit().unwrap();
        let kinds = [
            FindCoordinator,
            InitProducerId,
            AddPartitionsToTxn,
            AddOffsetsToTxn,
            TxnOffsetCommit,
            EndTxn,
        ];
        let (counts, version) =
            (kinds.map(|kind| requests(case, kind)), case.cluster.stats().last_produce_version());
        if case.is_v2 {
            assert_eq!(
                (counts, version, epochs(case)),
                ([2, 1, 0, 0, 4, 2], Some(13), vec![0, 0, 1, 1])
            );
        } else {
            assert_eq!((counts, epochs(case)), ([2, 1, 2, 2, 4, 2], vec![0; 4]));
            assert!(version <= Some(11));
        }
        let client_id = format!("producer-{}", case.topic);
        assert_eq!(case.cluster.stats().last_client_id(), Some(&*client_id));
    });
}

#[test]
fn passing_trouble_with_any_request_is_retried() {
    each(|case| {
        let only_v1 = [AddPartitionsToTxn, AddOffsetsToTxn].into_iter().filter(|_| !case.is_v2);
        for kind in only_v1.chain([InitProducerId, TxnOffsetCommit, EndTxn, Produce]) {
            let refusals = [14, 15, 16, 51].map(Fault::error);
            let losses =
                [Fault::disconnect(), Fault::write_then_disconnect(), Fault::write_then_error(7)];
            refusals
                .into_iter()
                .chain(losses)
                .for_each(|f| case.cluster.inject(f.on(kind)).unwrap());
        }
        case.cluster.inject(Fault::error(15).on(FindCoordinator).times(2)).unwrap();
        let (producer, topic) = case.start(&[QUICK[0], QUICK[1], ("retry.backoff.max.ms", "10")]);
        let transaction = begin_with(&producer, &topic, 0);
        transaction.send_offsets_to_transaction(&case.offset(1), &case.group()).unwrap();
        transaction.commit().unwrap();
        assert_eq!((case.cluster.pending_faults(), case.cluster.stats().commits()), (0, 1));
        assert_eq!((case.committed(), case.committed_offset()), (vec![0], Some(1)));
    });
}

#[test]
fn a_transaction_follows_its_coordinators_and_leaders() {
    each(|case| {
        let (producer, topic) = case.start(&QUICK);
        let transaction = begin_with(&producer, &topic, 0);
        let send_offset =
            |next| transaction.send_offsets_to_transaction(&case.offset(next), &case.group());
        send_offset(1).unwrap();
        case.cluster.move_transaction_coordinator(3).unwrap();
        case.cluster.move_group_coordinator(1).unwrap();
        outcome(put(&transaction, &topic, 1, 2).unwrap()).unwrap();
        send_offset(2).unwrap();
        [1, 3].into_iter().for_each(|broker| case.cluster.stop_broker(broker).unwrap());
        put(&transaction, &topic, 0, 1).unwrap();
        send_offset(3).unwrap();
        transaction.commit().unwrap();
        assert_eq!((case.committed(), case.committed_offset()), (vec![0, 1, 2], Some(3)));
    });
}

#[test]
fn the_next_transaction_waits_for_the_markers_of_the_last() {
    each(|case| {
        let (producer, topic) = case.start(&QUICK);
        case.cluster.hold_markers();
        begin_with(&producer, &topic, 0).commit().unwrap();
        let next = producer.begin().unwrap();
        let mut delivery = put(&next, &topic, 0, 1).unwrap();
        assert!(delivery.wait_timeout(MOMENT).is_none());
        case.cluster.release_markers();
        next.commit().unwrap();
        assert_eq!(case.committed(), [0, 1]);
    });
}

#[test]
fn a_commit_that_times_out_is_in_doubt_until_another_commit_settles_it() {
    each(|case| {
        let (producer, topic, transaction) = begin_impatiently(case);
        case.cluster.inject(Fault::error(14).on(EndTxn).times(FOR_EVER)).unwrap();
        assert_fails(transaction.commit(), ErrorKind::InDoubt, Recovery::Retry, "");
        assert_fails(transaction.abort(), ErrorKind::Misuse, None, "only another commit");
        assert_fails(put(&transaction, &topic, 0, 1), ErrorKind::Misuse, None, "commit has begun");
        assert_fails(producer.begin(), ErrorKind::TimedOut, Recovery::Retry, "deadline");
        wait_until("it names the cause", || {
            transaction.commit().unwrap_err().broker_code() == Some(14)
        });

        case.cluster.clear_faults();
        persist(|| transaction.commit()).unwrap();
        transaction.commit().unwrap();
        assert_fails(transaction.abort(), ErrorKind::Misuse, None, "is committed");
        assert_eq!(case.committed(), [0]);
    });
}

#[test]
fn a_commit_in_doubt_goes_on_when_its_handles_are_gone() {
    each(|case| {
        let (producer, _, transaction) = begin_impatiently(case);
        case.cluster.pause_broker(1).unwrap();
        cancel(transaction.commit_async());
        drop(transaction);
        case.cluster.resume_broker(1).unwrap();
        producer.close(PATIENCE).unwrap();
        assert_eq!(case.committed(), [0]);
    });
}

#[test]
fn a_commit_whose_answer_is_lost_for_good_is_never_called_aborted() {
    each(|case| {
        for (number, is_fenced) in [(0, true), (1, false)] {
            let (producer, topic) = case.start(&QUICK);
            let transaction = begin_with(&producer, &topic, number);
            case.cluster.inject(Fault::write_then_never_answer().on(EndTxn)).unwrap();
            cancel(transaction.commit_async());
            wait_until("it is committed", || case.cluster.stats().commits() > number);
            if is_fenced {
                let successor = case.build(&[]);
                successor.init().unwrap();
                case.cluster.drop_connections();
            } else {
                // A busy machine may find the sender late, but it still stops.
                let _ = producer.close(std::time::Duration::ZERO);
            }
            assert_fails(
                transaction.commit(),
                ErrorKind::InDoubt,
                Recovery::Fatal,
                "may or may not",
            );
        }
        assert_eq!(case.committed(), [0, 1]);
    });
}

#[test]
fn a_request_that_may_yet_arrive_cannot_touch_the_next_transaction() {
    each(|case| {
        let (producer, topic) = case.start(&QUICK);
        case.cluster.inject(Fault::disconnect().on(EndTxn)).unwrap();
        begin_with(&producer, &topic, 0).commit().unwrap();
        abort_for_a_failure(&begin_with(&producer, &topic, 1), &topic);
        begin_with(&producer, &topic, 2).commit().unwrap();
        assert_eq!(epochs(case), [0, 1, 2]);
    });
}

#[test]
fn a_refused_sequence_fails_the_transaction_instead_of_starting_an_epoch() {
    each(|case| {
        let (producer, topic) = case.start(&QUICK);
        for code in [45, 59, 48, 120, 29] {
            let transaction = begin_with(&producer, &topic, 90);
            case.cluster.inject(Fault::error(code)).unwrap();
            let refused = outcome(put(&transaction, &topic, 0, 91).unwrap());
            assert_fails(refused, ErrorKind::Broker, Recovery::Abort, "refused");
            let late = assert_fails(
                put(&transaction, &topic, 0, 92),
                ErrorKind::Aborted,
                Recovery::Abort,
                "failed",
            );
            assert_eq!((late.fate(), late.broker_code()), (Some(Fate::NotWritten), Some(code)));
            assert_fails(transaction.commit(), ErrorKind::Aborted, Recovery::Abort, "failed");
            transaction.abort().unwrap();
        }
        begin_with(&producer, &topic, 0).commit().unwrap();
        assert_eq!(case.committed(), [0]);
    });
}

#[test]
fn each_refusal_says_what_to_do_and_that_works() {
    let refusals = [
        (AddPartitionsToTxn, 29, Recovery::Abort),
        (AddPartitionsToTxn, 53, Recovery::Fatal),
        (AddOffsetsToTxn, 30, Recovery::Abort),
        (FindCoordinator, 30, Recovery::Abort),
        (TxnOffsetCommit, 22, Recovery::Abort),
        (TxnOffsetCommit, 49, Recovery::Fatal),
        (EndTxn, 120, Recovery::Abort),
        (EndTxn, 90, Recovery::Fatal),
        (EndTxn, -1, Recovery::Fatal),
    ];
    each(|case| {
        let is_sent = |kind| !(case.is_v2 && matches!(kind, AddPartitionsToTxn | AddOffsetsToTxn));
        let mut count = 0;
        for (kind, code, recovery) in refusals.into_iter().filter(|(kind, ..)| is_sent(*kind)) {
            let (mut producer, mut topic) = case.start(&QUICK);
            case.cluster.inject(Fault::error(code).on(kind)).unwrap();
            let transaction = producer.begin().unwrap();
            put(&transaction, &topic, 0, 99).unwrap();
            let sent = transaction.send_offsets_to_transaction(&case.offset(1), &case.group());
            let error = sent.and_then(|()| transaction.commit()).unwrap_err();
            assert_eq!(
                (error.recovery(), error.broker_code()),
                (Some(recovery), Some(code)),
                "{error}"
            );
            assert_eq!(error.kind() == ErrorKind::InDoubt, code == -1, "{error}");
            match recovery {
                Recovery::Abort => transaction.abort().unwrap(),
                _ => (producer, topic) = case.start(&QUICK),
            }
            begin_with(&producer, &topic, count).commit().unwrap();
            count += 1;
        }
        assert!(case.committed().into_iter().eq(0..count));
        assert_eq!(case.committed_offset(), None);
    });
}

#[test]
fn a_timeout_at_the_last_epoch_leaves_the_next_transaction_one_that_can_be_fenced() {
    let rig = Rig::new(Driver::io_uring(), 1);
    rig.cluster.use_up_epochs("last", 0).unwrap();
    let builder = rig.builder(&[("transaction.timeout.ms", "700")]).transactional_id("last");
    let producer = builder.build_transactional().unwrap();
    let topic = producer.topic(&rig.topic).unwrap();
    for _ in 0..2 {
        let transaction = begin_with(&producer, &topic, 0);
        wait_until("it has timed out", || !rig.cluster.has_open_transaction("last"));
        outcome(put(&transaction, &topic, 0, 1).unwrap()).unwrap_err();
        assert_eq!(transaction.commit().unwrap_err().recovery(), Some(Recovery::Abort));
        transaction.abort().unwrap();
    }
    rig.assert_log([]);
}

#[test]
fn an_expired_transactional_id_is_fatal() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        case.cluster.expire_transactional_id(&case.topic).unwrap();
        let transaction = producer.begin().unwrap();
        outcome(put(&transaction, &topic, 0, 0).unwrap()).unwrap_err();
        assert_fails(transaction.abort(), ErrorKind::Broker, Recovery::Fatal, "has expired");
    });
}

#[test]
fn a_record_or_offsets_that_time_out_fail_the_transaction() {
    each(|case| {
        let (producer, topic, transaction) = begin_impatiently(case);
        case.cluster.inject(Fault::error(14).on(TxnOffsetCommit).times(FOR_EVER)).unwrap();
        let sent =
            persist(|| transaction.send_offsets_to_transaction(&case.offset(1), &case.group()));
        assert_fails(sent, ErrorKind::Aborted, Recovery::Abort, "not stored in time");
        persist(|| transaction.abort()).unwrap();
        drop((producer, topic));

        let (producer, topic) =
            case.start(&[("message.timeout.ms", "300"), ("request.timeout.ms", "30000")]);
        case.cluster.inject(Fault::error(19).times(FOR_EVER)).unwrap();
        let transaction = producer.begin().unwrap();
        put(&transaction, &topic, 0, 1).unwrap();
        assert_fails(
            transaction.commit(),
            ErrorKind::Aborted,
            Recovery::Abort,
            "delivery.timeout.ms",
        );
        transaction.abort().unwrap();
        assert_eq!((case.committed(), case.committed_offset()), (vec![], None));
    });
}
