//! What holds on the embedded cluster and on real Kafka, where the Java consumer reads it back.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use kuring::State;

use super::case::*;
use crate::support::*;

#[test]
fn a_consumer_sees_what_was_committed_and_nothing_else() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        begin_with(&producer, &topic, 0).commit().unwrap();
        begin_with(&producer, &topic, 1).abort().unwrap();
        drop(begin_with(&producer, &topic, 2));
        producer.begin().unwrap().commit().unwrap();
        producer.begin().unwrap().abort().unwrap();
        begin_with(&producer, &topic, 3).commit().unwrap();
        let open = begin_with(&producer, &topic, 4);
        assert_eq!((case.committed(), case.uncommitted()), (vec![0, 3], vec![0, 1, 2, 3, 4]));

        producer.close(PATIENCE).unwrap();
        assert!(!case.is_open(), "the close aborted it");
        assert_fails(open.commit(), ErrorKind::Aborted, Recovery::Abort, "was aborted");
        assert_fails(producer.begin(), ErrorKind::Closed, Recovery::Fatal, "closed");
    });
}

#[test]
fn bursts_are_committed_and_aborted_whole() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        let values: Vec<_> = (0..900).map(|number| numbered(number, 100)).collect();
        let burst = |at: usize| values[at..at + 300].iter().map(|it| Record::new(it).partition(0));

        let failed = producer.begin().unwrap();
        let stopped = failed.send_all(&topic, burst(0).chain([Record::new("").timestamp(-1)]));
        let stopped = stopped.unwrap_err();
        assert_eq!((stopped.accepted(), stopped.error().recovery()), (300, Some(Recovery::Abort)));
        assert_eq!(failed.try_send_all(&topic, burst(0)).unwrap_err().accepted(), 0);
        failed.commit().unwrap_err();
        failed.abort().unwrap();

        let transaction = producer.begin().unwrap();
        let mut first = transaction.send_all(&topic, burst(0)).unwrap();
        transaction.try_send_all(&topic, burst(300)).unwrap();
        run(transaction.send_all_async(&topic, burst(600))).unwrap();
        first.wait().unwrap();
        transaction.commit().unwrap();
        assert_eq!(transaction.send_all(&topic, burst(0)).unwrap_err().accepted(), 0);
        assert!(case.committed().into_iter().eq(0..900));
    });
}

#[test]
fn one_transaction_spans_threads_topics_and_brokers() {
    const EACH: u64 = 500;
    each(|case| {
        let second = format!("{}-second", case.topic);
        case.cluster.create_topic(&second, 3).unwrap();
        let (producer, first) = case.start(&[LINGER_FOR_EVER, ("batch.size", "2000")]);
        let topics = [first, producer.topic(&second).unwrap()];
        for round in 0..6 {
            let transaction = producer.begin().unwrap();
            thread::scope(|scope| {
                for lane in 0..6 {
                    let (transaction, topic) = (transaction.clone(), &topics[lane as usize / 3]);
                    let mut numbers = round * EACH..(round + 1) * EACH;
                    scope.spawn(move || {
                        numbers
                            .try_for_each(|n| put(&transaction, topic, lane % 3, n).map(drop))
                            .unwrap()
                    });
                }
            });
            if round % 3 == 1 { transaction.abort() } else { transaction.commit() }.unwrap();
        }
        let expected = (0..6 * EACH).filter(|number| number / EACH % 3 != 1).collect::<Vec<_>>();
        assert!(case.committed() == expected.repeat(3));
        let mut found = vec![Vec::new(); 3];
        let note = |record: Stored| found[record.partition() as usize].push(number_in(&record));
        case.cluster.for_each_record(&second, note).unwrap();
        assert!(found == vec![expected; 3]);
    });
}

#[test]
fn a_commit_that_races_with_sends_has_just_those_that_were_accepted() {
    each(|case| {
        let (producer, topic) = case.start(&[("buffer.memory", "131072")]);
        let (next, mut accepted) = (AtomicU64::new(0), BTreeSet::new());
        for _ in 0..10 {
            let (transaction, start) = (producer.begin().unwrap(), next.load(Ordering::Relaxed));
            let send = || {
                let number = next.fetch_add(1, Ordering::Relaxed);
                let sent = put(&transaction, &topic, (number % 3) as i32, number);
                sent.map(|_| number)
                    .map_err(|error| assert_eq!(error.kind(), ErrorKind::Misuse))
                    .ok()
            };
            thread::scope(|scope| {
                let senders =
                    [(); 3].map(|()| scope.spawn(|| std::iter::from_fn(send).collect::<Vec<_>>()));
                wait_until("records are sent", || next.load(Ordering::Relaxed) > start + 300);
                transaction.commit().unwrap();
                accepted.extend(senders.into_iter().flat_map(|sender| sender.join().unwrap()));
            });
        }
        let mut found = case.committed();
        found.sort_unstable();
        assert!(found.iter().eq(&accepted));
    });
}

#[test]
fn every_call_has_an_async_twin_and_compression_works() {
    each(|case| {
        let producer = case.build(&[("compression.type", "lz4"), ("compression.threads", "1")]);
        let topic = producer.topic(&case.topic).unwrap();
        run(async {
            producer.init_async().await?;
            for number in 0..3 {
                let transaction = producer.begin_async().await?;
                let value = numbered(number, 1000);
                transaction.send_async(&topic, Record::new(&value).partition(0)).await?.await?;
                transaction.try_send(&topic, Record::new(&value).partition(1))?;
                let offsets = case.offset(number as i64);
                transaction.send_offsets_to_transaction_async(&offsets, &case.group()).await?;
                if number < 2 {
                    transaction.commit_async().await?
                } else {
                    transaction.abort_async().await?
                }
            }
            producer.close_async(PATIENCE).await
        })
        .unwrap();
        assert_eq!((case.committed(), case.committed_offset()), (vec![0, 1, 0, 1], Some(1)));
    });
}

#[test]
fn offsets_are_committed_with_the_transaction_and_only_for_a_current_member() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        let transaction = producer.begin().unwrap();
        let last = ConsumerOffset::new(&case.topic, 0, 7).leader_epoch(0).metadata("näme");
        let offsets = [case.offset(3)[0].clone(), ConsumerOffset::new(&case.topic, 2, 9), last];
        transaction.send_offsets_to_transaction(&offsets, &case.group()).unwrap();
        transaction.send_offsets_to_transaction(&[], &case.group()).unwrap();
        assert_eq!(case.committed_offset(), None);
        transaction.commit().unwrap();
        assert_eq!(case.committed_offset(), Some(7));
        let [first, third] =
            [0, 2].map(|at| case.cluster.committed_offset(&case.topic, &case.topic, at));
        let first = first.unwrap().unwrap();
        assert_eq!((first.leader_epoch(), first.metadata()), (0, "näme"));
        assert_eq!(third.unwrap().unwrap().offset(), 9);

        let join = |instance: Option<&str>| {
            let member = super::join_group(&case.cluster, &case.topic, instance);
            let group = case.group().member(member.generation(), member.member_id());
            instance.into_iter().fold(group, GroupMetadata::instance_id)
        };
        let (zombie, replaced, current) = (join(None), join(Some("pod")), join(Some("pod")));
        for (group, code) in [(zombie, "UNKNOWN_MEMBER_ID"), (replaced, "FENCED_INSTANCE_ID")] {
            let transaction = begin_with(&producer, &topic, 0);
            let sent = transaction.send_offsets_to_transaction(&case.offset(8), &group);
            assert_fails(sent, ErrorKind::Aborted, Recovery::Abort, code);
            assert_fails(transaction.commit(), ErrorKind::Aborted, Recovery::Abort, code);
            transaction.abort().unwrap();
        }
        assert_eq!(case.committed_offset(), Some(7));
        let transaction = begin_with(&producer, &topic, 1);
        transaction.send_offsets_to_transaction(&case.offset(8), &current).unwrap();
        transaction.commit().unwrap();
        assert_eq!((case.committed(), case.committed_offset()), (vec![1], Some(8)));
    });
}

#[test]
fn a_successor_aborts_what_was_left_open_and_fences_its_predecessor() {
    type Step = fn(&Case, &Transaction, &TransactionalTopic);
    let next_steps: [Step; 4] = [
        |_, _, _| {},
        |_, open, topic| drop(outcome(put(open, topic, 0, 90).unwrap()).unwrap_err()),
        |_, open, topic| drop(outcome(put(open, topic, 1, 91).unwrap()).unwrap_err()),
        |case, open, _| {
            drop(open.send_offsets_to_transaction(&case.offset(1), &case.group()).unwrap_err())
        },
    ];
    each(|case| {
        for (number, next_step) in (0..).zip(next_steps) {
            let (zombie, old_topic) = case.start(&[]);
            let open = begin_with(&zombie, &old_topic, 99);
            let successor = case.build(&[]);
            successor.init().unwrap();
            assert!(!case.is_open());

            next_step(case, &open, &old_topic);
            assert!(open.commit().is_err());
            assert_fails(open.abort(), ErrorKind::Fenced, Recovery::Fatal, "transactional.id");
            assert_fails(zombie.begin(), ErrorKind::Fenced, Recovery::Fatal, "fenced");
            assert_eq!(zombie.status().state(), State::Fatal);
            begin_with(&successor, &successor.topic(&case.topic).unwrap(), number)
                .commit()
                .unwrap();
        }
        assert_eq!((case.committed(), case.committed_offset()), (vec![0, 1, 2, 3], None));
    });
}

#[test]
fn a_busy_predecessor_does_not_keep_its_successor_out() {
    each(|case| {
        let (zombie, topic) = case.start(&[("linger.ms", "0")]);
        let rounds = AtomicU64::new(0);
        thread::scope(|scope| {
            let busy = scope.spawn(|| -> Result<(), Error> {
                loop {
                    let transaction = zombie.begin()?;
                    let sent = put(&transaction, &topic, 0, rounds.fetch_add(1, Ordering::Relaxed));
                    sent.and_then(|_| transaction.commit()).or_else(|_| transaction.abort())?;
                }
            });
            wait_until("it is busy", || rounds.load(Ordering::Relaxed) > 5);
            case.build(&[]).init().unwrap();
            assert_eq!(busy.join().unwrap().unwrap_err().recovery(), Some(Recovery::Fatal));
        });
    });
}

#[test]
fn a_transaction_that_outlasts_its_timeout_is_aborted() {
    each(|case| {
        for sends_more in [false, true] {
            let (producer, topic) = case.start(&[("transaction.timeout.ms", "700")]);
            let transaction = producer.begin().unwrap();
            // On a busy machine it can time out before this is written.
            let _ = outcome(put(&transaction, &topic, 0, 0).unwrap());
            wait_until("it has timed out", || !case.is_open());
            if sends_more && let Ok(late) = put(&transaction, &topic, 0, 1) {
                outcome(late).unwrap_err();
            }
            assert!(transaction.commit().is_err());
            if case.is_v2 {
                transaction.abort().unwrap();
                producer.begin().unwrap().commit().unwrap();
            } else {
                let cause = "transaction.timeout.ms";
                assert_fails(transaction.abort(), ErrorKind::Fenced, Recovery::Fatal, cause);
            }
        }
        assert_eq!(case.committed(), [0; 0]);
    });
}

#[test]
fn a_timeout_above_the_brokers_maximum_is_refused() {
    each(|case| {
        let producer = case.build(&[("transaction.timeout.ms", "900001")]);
        assert_fails(
            producer.init(),
            ErrorKind::Config,
            Recovery::Fatal,
            "transaction.max.timeout.ms",
        );
        let unready = producer.topic(&case.topic).unwrap().ready(PATIENCE).unwrap_err();
        assert_eq!(unready.broker_code(), Some(50));
    });
}

#[test]
fn a_record_that_the_broker_refuses_fails_the_transaction_and_a_large_batch_does_not() {
    let config =
        TopicConfig::new(3).set("cleanup.policy", "compact").set("max.message.bytes", 2000);
    each_with(config, |case| {
        let (producer, topic) = case.start(&[LINGER_FOR_EVER]);
        let send = |transaction: &Transaction, number, len| {
            let value = numbered(number, len);
            transaction.send(&topic, Record::new(&value).key(&value[..8]).partition(0)).unwrap()
        };
        for kind in [ErrorKind::InvalidRecord, ErrorKind::RecordTooLarge] {
            let transaction = producer.begin().unwrap();
            send(&transaction, 90, 100);
            let bad = match kind {
                ErrorKind::InvalidRecord => put(&transaction, &topic, 0, 91).unwrap(),
                _ => send(&transaction, 91, 3000),
            };
            assert_fails(transaction.commit(), ErrorKind::Aborted, Recovery::Abort, "has failed");
            let error = outcome(bad).unwrap_err();
            assert_eq!((error.kind(), error.recovery()), (kind, Some(Recovery::Abort)));
            transaction.abort().unwrap();
        }
        let transaction = producer.begin().unwrap();
        (0..100).for_each(|number| drop(send(&transaction, number, 100)));
        transaction.commit().unwrap();
        assert!(case.committed().into_iter().eq(0..100));
    });
}

/// Under version 1 only a transaction that fails takes an epoch.
pub(crate) fn outlast_the_epochs(case: &Case) {
    case.cluster.use_up_epochs(&case.topic, 1).unwrap();
    let (producer, topic) = case.start(&[]);
    for number in 0..6 {
        let transaction = begin_with(&producer, &topic, number);
        match number % 2 {
            0 => abort_for_a_failure(&transaction, &topic),
            _ => transaction.commit().unwrap(),
        }
    }
    assert_eq!(case.committed(), [1, 3, 5]);
}

#[test]
fn a_commit_waits_for_a_claim_and_a_dropped_claim_fails_its_transaction() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        let transaction = begin_with(&producer, &topic, 0);
        let mut claim = transaction.claim(&topic, Record::new("").partition(0), 500).unwrap();
        claim[..8].copy_from_slice(&numbered(1, 8));
        let mut commit = std::pin::pin!(transaction.commit_async());
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        assert!(commit.as_mut().poll(&mut context).is_pending());
        claim.commit(8).unwrap();
        run(commit).unwrap();

        let transaction = begin_with(&producer, &topic, 2);
        drop(transaction.try_claim(&topic, Record::new(""), 500).unwrap());
        assert_fails(
            transaction.commit(),
            ErrorKind::Aborted,
            Recovery::Abort,
            "claim was dropped",
        );
        transaction.abort().unwrap();
        assert_eq!(case.committed(), [0, 1]);
    });
}
