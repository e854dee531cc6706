//! A forked child has its parent's producers, and none of their threads.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use kuring::{Outcome, Recovery, State};
use pollster::block_on;
use rustix::process::{Pid, WaitOptions, waitpid};

use super::alone;
use crate::support::*;

/// Runs `body` in a forked child, which has its own copy of `inherited`.
pub(super) fn in_child<T>(inherited: T, body: impl FnOnce(T)) -> T {
    // SAFETY: the child runs only `body`, and glibc's allocator survives a fork.
    let Some(child) = Pid::from_raw(unsafe { libc::fork() }) else {
        // SAFETY: the call only sets a timer, which ends a child that hangs.
        unsafe { libc::alarm(30) };
        let result = catch_unwind(AssertUnwindSafe(|| body(inherited)));
        // SAFETY: the child must not return into the test harness.
        unsafe { libc::_exit(result.is_err().into()) }
    };
    let (_, status) = waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap();
    assert_eq!(status.exit_status(), Some(0), "the child failed or hung: {status:?}");
    inherited
}

#[track_caller]
fn assert_forked<T>(result: Result<T, Error>) -> Error {
    let error = result.err().unwrap();
    assert_error(&error, ErrorKind::Closed, &["forked", "build a new producer"]);
    error
}

#[apply(over_both_drivers)]
fn every_call_fails_at_once_and_the_parent_goes_on(driver: Driver) {
    alone(|| {
        let rig = Rig::on_one_broker(driver, 1);
        let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
        let (delivery, mark) = (send_to(&topic, 0, 0), producer.mark());
        let scope = producer.scope();
        scope.send(&topic, Record::new(&numbered(3, 8))).unwrap();
        let inherited = (producer, topic, delivery, mark);

        let (producer, topic, ..) = in_child(inherited, |(producer, topic, delivery, mark)| {
            assert_eq!(assert_forked(delivery.wait()).fate(), Some(Fate::Unknown));
            assert_forked(mark.wait());
            assert_forked(scope.send(&topic, Record::new("")));
            assert_forked(scope.flush(PATIENCE));
            assert_forked(scope.mark().wait());
            assert_forked(topic.send(Record::new("")));
            assert_forked(topic.try_send(Record::new("")).map_err(Error::from));
            assert_forked(block_on(topic.send_async(Record::new(""))));
            assert_forked(topic.ready(PATIENCE));
            assert_forked(producer.topic("other"));
            assert_forked(producer.cluster());
            assert_forked(producer.purge(PATIENCE));
            assert_forked(producer.flush(PATIENCE));
            assert_forked(block_on(producer.flush_async(PATIENCE)));
            assert_forked(producer.close(PATIENCE));
            assert_forked(block_on(producer.close_async(PATIENCE)));
            assert_eq!(producer.status().state(), State::Fatal);
            assert!(producer.metrics().topics.is_empty());

            let (_own_producer, own_topic) = rig.start(&[]);
            drop((producer, topic));
            outcome(send_to(&own_topic, 0, 1)).unwrap();
        });
        send_to(&topic, 0, 2);
        producer.close(PATIENCE).unwrap();
        scope.flush(PATIENCE).unwrap();
        rig.assert_log([1, 0, 3, 2]);
    });
}

/// The child sees zeros in place of the slab, which holds the tokens of outcomes that are not polled.
#[test]
fn outcomes_that_wait_in_the_slab_stay_the_parents() {
    alone(|| {
        let rig = Rig::on_one_broker(Driver::POLL, 1);
        let (producer, topic, outcomes) = rig.start_polled(&[]);
        topic.send(Record::new("").token(7)).unwrap();
        producer.flush(PATIENCE).unwrap();

        let (_producer, _, mut outcomes) =
            in_child((producer, topic, outcomes), |mut inherited| {
                assert_eq!(inherited.2.poll(10, |_, _| ()), 0);
            });
        let written =
            |token, outcome: &Outcome<'_>| assert!(token == 7 && outcome.result().is_ok());
        assert_eq!(outcomes.poll(10, written), 1);
    });
}

#[apply(over_both_drivers)]
fn a_transaction_stays_the_parents_to_end(driver: Driver) {
    alone(|| {
        let rig = Rig::on_one_broker(driver, 1);
        let producer = rig.builder(&[]).transactional_id("parent").build_transactional().unwrap();
        let (topic, transaction) = (producer.topic(&rig.topic).unwrap(), producer.begin().unwrap());
        transaction.send(&topic, Record::new(&numbered(0, 8))).unwrap();

        let transaction = in_child(transaction, |transaction| {
            let sent = transaction.send(&topic, Record::new("")).map(drop);
            assert_forked(transaction.flush(PATIENCE));
            assert_forked(transaction.mark().wait());
            assert_forked(transaction.prepare());
            for result in [sent, transaction.commit(), transaction.abort(), producer.init()] {
                assert_eq!(assert_forked(result).recovery(), Some(Recovery::Fatal));
            }
        });
        transaction.commit().unwrap();
        rig.assert_log([0]);
    });
}

#[test]
fn a_claim_stays_the_parents() {
    alone(|| {
        let (rig, folder) =
            (Rig::on_one_broker(Driver::io_uring(), 1), tempfile::tempdir().unwrap());
        let path = folder.path().join("buffer");
        let (_producer, topic) = rig.start(&[("buffer.path", path.to_str().unwrap())]);
        let claims = [0, 1].map(|number| {
            let mut claim = topic.claim(Record::new(""), 100).unwrap();
            claim[..8].copy_from_slice(&numbered(number, 8));
            claim
        });
        let claims = in_child(claims, |[committed, dropped]| {
            assert_forked(committed.commit(4));
            drop(dropped);
        });
        rig.assert_log_is_as(&all_written(claims.map(|claim| claim.commit(8).unwrap())));
    });
}
