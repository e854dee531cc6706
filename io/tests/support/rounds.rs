//! One transaction after another from several threads, doing what each error advises.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kuring::{ConsumerOffset, GroupMetadata, Recovery, Transaction, TransactionalTopic};

use super::*;

const THREADS: u64 = 3;
const EACH: u64 = 20;
const ROUND_LEN: u64 = THREADS * EACH;

/// How a transaction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum End {
    Committed,
    Abandoned,
    Failed,
}

/// The ends of the transactions that were run. None of their errors was fatal.
pub(crate) struct Rounds(Vec<End>);

impl Rounds {
    /// The topic's name is also the transactional id, and the group whose offset counts the rounds.
    pub(crate) fn run(
        rig: &Rig,
        settings: &[(&str, &str)],
        rest: Duration,
        is_over: &AtomicBool,
    ) -> Self {
        let builder = rig.builder(settings).transactional_id(&rig.topic);
        let producer = builder.transaction_timeout(10 * PATIENCE).build_transactional().unwrap();
        let topic = producer.topic(&rig.topic).unwrap();
        let mut ends = Vec::new();
        while !is_over.load(Relaxed) {
            let (round, transaction) = (ends.len() as u64, retry(|| producer.begin()).unwrap());
            let end = write(&transaction, &topic, round).and_then(|()| match round % 5 {
                4 => Ok(End::Abandoned),
                _ => retry(|| transaction.commit()).map(|()| End::Committed),
            });
            let end = end.unwrap_or_else(|error| {
                assert_eq!(error.recovery(), Some(Recovery::Abort), "{error}");
                println!("round {round} is aborted: {error}");
                End::Failed
            });
            if end != End::Committed {
                retry(|| transaction.abort()).unwrap();
            }
            ends.push(end);
            thread::sleep(rest);
        }
        producer.close(PATIENCE).unwrap();
        Self(ends)
    }

    /// Asserts that a consumer sees all of the committed transactions, once and in order, and
    /// nothing of the others. Returns how many committed, were abandoned and failed.
    pub(crate) fn audit(&self, rig: &Rig) -> [usize; 3] {
        let (mut counts, mut last) = (vec![0; self.0.len()], HashMap::new());
        let check = |stored: Stored| {
            let number = number_in(&stored);
            counts[(number / ROUND_LEN) as usize] += 1;
            // A key keeps to its partition, so a second copy would be out of order.
            let before = last.insert((stored.partition(), number / EACH % THREADS), number);
            assert!(before < Some(number), "{number} is behind {before:?}");
        };
        rig.cluster.for_each_record(&rig.topic, check).unwrap();
        for (round, (end, count)) in self.0.iter().zip(counts).enumerate() {
            assert_eq!(count, if *end == End::Committed { ROUND_LEN } else { 0 }, "round {round}");
        }
        let stored = rig.cluster.committed_offset(&rig.topic, &rig.topic, 0).unwrap();
        let last_committed = self.0.iter().rposition(|end| *end == End::Committed);
        assert_eq!(stored.map(|at| at.offset() as usize), last_committed);
        let count = |end| self.0.iter().filter(|other| **other == end).count();
        [End::Committed, End::Abandoned, End::Failed].map(count)
    }
}

fn write(transaction: &Transaction, topic: &TransactionalTopic, round: u64) -> Result<(), Error> {
    let send = |number| {
        let value = numbered(number, 100);
        transaction.send(topic, Record::new(&value).key(&value[7..8])).map(drop)
    };
    let firsts = (0..THREADS).map(|thread| round * ROUND_LEN + thread * EACH);
    thread::scope(|scope| {
        let spawn = |first| scope.spawn(move || (first..first + EACH).try_for_each(send));
        let threads: Vec<_> = firsts.map(spawn).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    let offsets = [ConsumerOffset::new(topic.name(), 0, round as i64)];
    transaction.send_offsets_to_transaction(&offsets, &GroupMetadata::new(topic.name()))
}

fn retry<T>(call: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
    let began = Instant::now();
    loop {
        match call() {
            Err(error) if error.recovery() == Some(Recovery::Retry) => {
                assert!(began.elapsed() < 5 * PATIENCE, "{error}");
            }
            result => return result,
        }
    }
}
