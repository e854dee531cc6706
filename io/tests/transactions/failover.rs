//! Transactions through the deaths of their coordinators, as a part of `real_failover`.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use kuring::{ConsumerOffset, GroupMetadata};

use crate::support::*;
use crate::{Killed, ONE_AT_A_TIME};

const EACH: u64 = 30;

#[test]
fn transactions_outlive_their_coordinators() {
    let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let config = TopicConfig::new(3).replicas(3).set("min.insync.replicas", 2);
    let rig = Rig::with_topic(Driver::io_uring(), config);
    let (kafka, name) = (&rig.cluster, &rig.topic);
    let builder = rig.builder(&[("max.block.ms", "120000")]).transactional_id(name);
    let producer = builder.transaction_timeout(5 * PATIENCE).build_transactional().unwrap();
    let topic = producer.topic(name).unwrap();
    let (rounds, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let is_aborted = |round: u64| round % 4 == 3;

    let transact = |round: u64| -> Result<(), Error> {
        let transaction = producer.begin()?;
        for number in round * EACH..(round + 1) * EACH {
            let partition = (number % 3) as i32;
            transaction.send(&topic, Record::new(&numbered(number, 100)).partition(partition))?;
        }
        let offsets = [ConsumerOffset::new(name, 0, round as i64)];
        transaction.send_offsets_to_transaction(&offsets, &GroupMetadata::new(name))?;
        if is_aborted(round) { transaction.abort() } else { transaction.commit() }
    };
    thread::scope(|scope| {
        let killer = scope.spawn(|| {
            let await_progress = || {
                let goal = rounds.load(Relaxed) + 20;
                wait_until("transactions go on", || {
                    rounds.load(Relaxed) > goal || is_over.load(Relaxed)
                });
            };
            for _ in 0..2 {
                await_progress();
                let victim = Killed::new(kafka, kafka.transaction_coordinator(name).unwrap());
                await_progress();
                drop(victim);
                kafka.wait_until_settled(name).unwrap();
            }
        });
        while !killer.is_finished() {
            let result = transact(rounds.load(Relaxed));
            is_over.store(result.is_err(), Relaxed);
            result.unwrap();
            rounds.fetch_add(1, Relaxed);
        }
    });
    producer.close(PATIENCE).unwrap();
    kafka.wait_for_markers(name).unwrap();

    let committed = (0..rounds.load(Relaxed) * EACH).filter(|number| !is_aborted(number / EACH));
    let mut expected: Vec<u64> = committed.collect();
    let last_round = expected.last().map(|number| (number / EACH) as i64);
    expected.sort_by_key(|number| number % 3);
    rig.assert_log(expected);
    assert_eq!(kafka.committed_offset(name, name, 0).unwrap().map(|at| at.offset()), last_round);
    println!("{rounds:?} transactions through two deaths of their coordinator, and none failed");
}
