//! What was reported of each numbered record, and whether the log bears it out.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::*;

const UNHEARD: u64 = 0;
const NOT_WRITTEN: u64 = 1;
const UNKNOWN: u64 = 2;
const HEARD_TWICE: u64 = 3;

/// A lane is one thread's run of numbers, which it sends in order.
pub(crate) struct Ledger {
    lane_len: u64,
    /// One of the constants above, or a [`place`].
    entries: Vec<AtomicU64>,
    written: AtomicU64,
}

/// How many records had each fate.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Fates {
    pub(crate) written: u64,
    pub(crate) not_written: u64,
    pub(crate) unknown: u64,
}

impl Ledger {
    pub(crate) fn new(lanes: u64, lane_len: u64) -> Self {
        let entries = (0..lanes * lane_len).map(|_| UNHEARD.into()).collect();
        Self { lane_len, entries, written: 0.into() }
    }

    pub(crate) fn numbers(&self, lane: u64) -> Range<u64> {
        lane * self.lane_len..(lane + 1) * self.lane_len
    }

    /// It does not panic, because a listener's panic would be swallowed.
    pub(crate) fn enter(&self, number: u64, result: Result<&Written, &Error>) {
        let entry = match result {
            Ok(written) => place(written.partition(), written.offset().unwrap_or(-1)),
            Err(error) if error.fate() == Some(Fate::NotWritten) => NOT_WRITTEN,
            Err(_) => UNKNOWN,
        };
        if self.entries[number as usize].swap(entry, Relaxed) != UNHEARD {
            self.entries[number as usize].store(HEARD_TWICE, Relaxed);
        }
        self.written.fetch_add(result.is_ok().into(), Relaxed);
    }

    pub(crate) fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    /// Reads the topic back, and holds it to the outcomes. `sent` has each lane's count of sends.
    pub(crate) fn audit(&self, rig: &Rig, sent: &[u64]) -> Fates {
        let (mut is_logged, mut last) = (vec![false; self.entries.len()], HashMap::new());
        let check = |stored: Stored| {
            let number = number_in(&stored);
            assert!(
                !std::mem::replace(&mut is_logged[number as usize], true),
                "{number} is doubled"
            );
            let entry = self.entries[number as usize].load(Relaxed);
            let found = place(stored.partition(), stored.offset());
            assert!([found, UNKNOWN].contains(&entry), "{number} is at {found:x}, not {entry:x}");
            let before = last.insert((stored.partition(), number / self.lane_len), number);
            assert!(before < Some(number), "{number} is behind {before:?}");
        };
        rig.cluster.for_each_record(&rig.topic, check).unwrap();

        let mut fates = Fates::default();
        let lanes = (0..).zip(sent).map(|(lane, count)| self.numbers(lane).take(*count as usize));
        for number in lanes.flatten() {
            match self.entries[number as usize].load(Relaxed) {
                UNHEARD => panic!("{number} has no outcome"),
                HEARD_TWICE => panic!("{number} has two outcomes"),
                NOT_WRITTEN => fates.not_written += 1,
                UNKNOWN => fates.unknown += 1,
                _ if is_logged[number as usize] => fates.written += 1,
                _ => panic!("{number} was reported as written, and is lost"),
            }
        }
        fates
    }
}

fn place(partition: i32, offset: i64) -> u64 {
    (partition as u64 + 1) << 48 | offset as u64
}
