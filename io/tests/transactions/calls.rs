//! The handles: calls out of turn, bad arguments, sends that fail or wait, cancelling and closing.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::case::*;
use crate::support::*;

#[test]
fn only_the_last_handles_drop_aborts() {
    fn shareable<T: Clone + Send + Sync + 'static>(value: T) -> T {
        value
    }
    each(|case| {
        let (producer, topic) = shareable(case.start(&[]));
        let transaction = shareable(begin_with(&producer, &topic, 0));
        drop(transaction.clone());
        assert_fails(producer.begin(), ErrorKind::Misuse, None, "open already");
        assert!(case.is_open());
        drop(transaction);
        wait_until("it is aborted", || case.cluster.stats().aborts() == 1);
    });
}

#[test]
fn an_old_handle_cannot_touch_the_next_transaction() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        let committed = begin_with(&producer, &topic, 0);
        committed.commit().unwrap();
        let aborted = producer.begin().unwrap();
        aborted.abort().unwrap();
        let current = begin_with(&producer, &topic, 1);
        assert_fails(put(&committed, &topic, 0, 9), ErrorKind::Misuse, None, "is committed");
        assert_fails(
            put(&aborted, &topic, 0, 9),
            ErrorKind::Aborted,
            Recovery::Abort,
            "was aborted",
        );
        assert!(committed.send_offsets_to_transaction(&case.offset(1), &case.group()).is_err());
        assert!(aborted.commit().is_err() && aborted.abort().is_ok());
        drop((committed, aborted));
        current.commit().unwrap();
        assert_eq!((case.committed(), case.committed_offset()), (vec![0, 1], None));
    });
}

#[test]
fn a_send_that_is_refused_or_panics_fails_the_transaction() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        let stranger = case.builder(&[]).transactional_id("other").build_transactional().unwrap();
        let (foreign, huge) = (stranger.topic(&case.topic).unwrap(), vec![0; 2 << 20]);
        type Send<'a> = &'a dyn Fn(&Transaction) -> Result<Delivery, Error>;
        let sends: [(Send<'_>, _); 5] = [
            (&|open| open.send(&topic, Record::new(&huge)), ErrorKind::RecordTooLarge),
            (&|open| Ok(open.try_send(&topic, Record::new(&huge))?), ErrorKind::RecordTooLarge),
            (&|open| run(open.send_async(&topic, Record::new(&huge))), ErrorKind::RecordTooLarge),
            (&|open| put(open, &topic, 3, 0), ErrorKind::UnknownPartition),
            (&|open| put(open, &foreign, 0, 0), ErrorKind::Misuse),
        ];
        for (send, kind) in sends {
            let transaction = begin_with(&producer, &topic, 0);
            assert_fails(send(&transaction), kind, Recovery::Abort, "");
            assert_fails(transaction.commit(), ErrorKind::Aborted, Recovery::Abort, "has failed");
        }
        let transaction = begin_with(&producer, &topic, 0);
        let record = Record::in_place(8, |_: &mut [u8]| -> bool { panic!("as planned") });
        assert!(catch_unwind(AssertUnwindSafe(|| transaction.send(&topic, record))).is_err());
        assert_fails(transaction.commit(), ErrorKind::Aborted, Recovery::Abort, "panicked");
        transaction.abort().unwrap();
        assert_eq!(case.committed(), [0; 0]);
    });
}

#[test]
fn invalid_offsets_fail_the_transaction() {
    each(|case| {
        let (producer, _) = case.start(&[]);
        let wordy = [ConsumerOffset::new("t", 0, 0).metadata("x".repeat(40_000))];
        for (offsets, group, phrase) in [
            (case.offset(-1), case.group(), "count from 0"),
            (wordy, case.group(), "40000 bytes"),
            (case.offset(1), GroupMetadata::new(""), "group.id"),
            (case.offset(1), case.group().member(3, ""), "no member id"),
        ] {
            let transaction = producer.begin().unwrap();
            let sent = transaction.send_offsets_to_transaction(&offsets, &group);
            assert_fails(sent, ErrorKind::Misuse, Recovery::Abort, phrase);
            assert_fails(transaction.commit(), ErrorKind::Aborted, Recovery::Abort, phrase);
        }
    });
}

#[test]
fn a_full_slab_fails_nothing_and_a_commit_waits_for_the_send_that_waits_for_room() {
    each(|case| {
        let (producer, topic) = case.start(&[("buffer.memory", "65536")]);
        let transaction = begin_with(&producer, &topic, 0);
        case.cluster.pause_broker(1).unwrap();
        let try_send = |number| {
            let value = numbered(number, 40_000);
            transaction.try_send(&topic, Record::new(&value).partition(0)).map_err(Error::from)
        };
        wait_until("one fits", || try_send(1).is_ok());
        assert_fails(try_send(2), ErrorKind::Full, Recovery::Retry, "no room");

        let value = numbered(2, 40_000);
        cancel(transaction.send_async(&topic, Record::new(&value).partition(0)));
        thread::scope(|scope| {
            let waiting =
                scope.spawn(|| transaction.send(&topic, Record::new(&value).partition(0)));
            wait_until("it waits", || producer.metrics().waiting_sends == 1);
            cancel(transaction.commit_async());
            case.cluster.resume_broker(1).unwrap();
            waiting.join().unwrap().unwrap();
        });
        transaction.commit().unwrap();
        assert_eq!(case.committed(), [0, 1, 2]);
    });
}

#[test]
fn an_abort_gives_every_record_its_outcome_and_the_close_does_not_count_them() {
    each(|case| {
        let (producer, topic) = case.start(&[LINGER_FOR_EVER]);
        let transaction = producer.begin().unwrap();
        let lingering = put(&transaction, &topic, 0, 0).unwrap();
        transaction.abort().unwrap();
        let error =
            assert_fails(outcome(lingering), ErrorKind::Aborted, Recovery::Abort, "was aborted");
        assert_eq!((error.fate(), case.uncommitted()), (Some(Fate::NotWritten), vec![]));
        producer.close(PATIENCE).unwrap();
    });
}

#[test]
fn cancelled_calls_leave_nothing_half_done() {
    each(|case| {
        let (producer, _) = case.start(&[]);
        cancel(producer.begin_async());
        let transaction = producer.begin().unwrap();
        cancel(transaction.send_offsets_to_transaction_async(&case.offset(5), &case.group()));
        transaction.commit().unwrap();
        assert_eq!(case.committed_offset(), Some(5));
    });
}

#[test]
fn a_callback_cannot_wait_for_the_transaction_and_can_drop_it() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        let (transaction, (tell, heard)) = (producer.begin().unwrap(), mpsc::channel());
        let last = transaction.clone();
        let record = Record::new("a").on_delivery(move |_| tell.send(last.commit()).unwrap());
        transaction.send(&topic, record).unwrap();
        drop(transaction);
        assert_fails(heard.recv().unwrap(), ErrorKind::WouldDeadlock, None, "sender thread");
        wait_until("it is aborted", || case.cluster.stats().aborts() == 1);
    });
}

#[test]
fn with_a_dead_cluster_every_call_ends_by_its_deadline() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        let transaction = begin_with(&producer, &topic, 0);
        (1..=3).for_each(|broker| case.cluster.stop_broker(broker).unwrap());
        let unborn = case.build(&[("max.block.ms", "200")]);
        assert_fails(unborn.init(), ErrorKind::TimedOut, Recovery::Retry, "");
        assert_fails(unborn.begin(), ErrorKind::TimedOut, Recovery::Retry, "");

        let stranded = put(&transaction, &topic, 0, 1).unwrap();
        thread::scope(|scope| {
            let commit = scope.spawn(|| transaction.commit());
            thread::sleep(MOMENT);
            producer.close(Duration::from_millis(100)).unwrap();
            assert_ne!(commit.join().unwrap().unwrap_err().kind(), ErrorKind::InDoubt);
        });
        assert_eq!(outcome(stranded).unwrap_err().recovery(), Some(Recovery::Fatal));
        assert_fails(transaction.abort(), ErrorKind::Closed, Recovery::Fatal, "closed");
    });
}
