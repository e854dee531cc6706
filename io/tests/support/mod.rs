//! What the whole-product tests share. A test program gives `Kafka` and `cluster()` at its root.
#![allow(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "each test program uses a part of this"
)]

mod alone;
mod black_hole;
mod driver;
mod executor;
mod gapless;
mod host;
mod ledger;
mod load;
mod logs;
pub(crate) mod real;
mod rig;
mod rounds;
mod sample;
mod server;

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

pub(crate) use alone::{alone, alone_after};
pub(crate) use black_hole::flood_around_a_frozen_broker;
pub(crate) use driver::{Driver, over_both_drivers};
pub(crate) use executor::{
    ManualTask, on_each_executor, on_one_thread, on_two_threads, start_waiting,
};
pub(crate) use gapless::{GAPLESS, assert_halted};
pub(crate) use host::{Host, is_readable};
pub(crate) use kuring::{Delivery, Error, ErrorKind, Fate, Record, Topic, Written};
pub(crate) use kuring_testkit::{Record as Stored, TopicConfig};
pub(crate) use ledger::{Fates, Ledger};
pub(crate) use load::{Load, RaiseOnDrop};
pub(crate) use logs::Logs;
pub(crate) use macro_rules_attribute::apply;
pub(crate) use rig::{Heard, Rig};
pub(crate) use rounds::Rounds;
pub(crate) use sample::*;
pub(crate) use server::with_server;

/// How long to wait for what must happen. Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// How long to wait for what must not happen.
pub(crate) const MOMENT: Duration = Duration::from_millis(150);

/// A batch that is not full leaves only if something hurries it.
pub(crate) const LINGER_FOR_EVER: (&str, &str) = ("linger.ms", "3600000");

/// A value of `len` bytes, at least 8, that begins with `number`.
pub(crate) fn numbered(number: u64, len: usize) -> Vec<u8> {
    let mut value = vec![b'.'; len];
    value[..8].copy_from_slice(&number.to_be_bytes());
    value
}

pub(crate) fn number_in(record: &Stored) -> u64 {
    u64::from_be_bytes(*record.value().and_then(<[u8]>::first_chunk).expect("a numbered record"))
}

/// Sends one numbered record of 100 bytes.
pub(crate) fn send_to(topic: &Topic, partition: i32, number: u64) -> Delivery {
    topic.send(Record::new(&numbered(number, 100)).partition(partition)).unwrap()
}

/// Sends numbered records of 100 bytes, to each of the first `partitions` in turn.
pub(crate) fn send_around(topic: &Topic, partitions: u64, numbers: Range<u64>) -> Vec<Delivery> {
    numbers.map(|number| send_to(topic, (number % partitions) as i32, number)).collect()
}

#[track_caller]
pub(crate) fn outcome(mut delivery: Delivery) -> Result<Written, Error> {
    delivery.wait_timeout(PATIENCE).expect("the record has no outcome")
}

pub(crate) fn all_written(deliveries: impl IntoIterator<Item = Delivery>) -> Vec<Written> {
    deliveries.into_iter().map(|delivery| outcome(delivery).unwrap()).collect()
}

/// Asserts an error's kind, and that its text has each of `phrases`.
#[track_caller]
pub(crate) fn assert_error(error: &Error, kind: ErrorKind, phrases: &[&str]) {
    println!("{error:?}");
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(error.to_string().contains(phrase), "{phrase:?} is not in: {error}");
    }
}

/// The records that a flush or close found not written, unknown and pending.
#[track_caller]
pub(crate) fn undelivered(error: &Error) -> (u64, u64, u64) {
    let counts = error.undelivered().unwrap_or_else(|| panic!("no counts in: {error}"));
    (counts.not_written, counts.unknown, counts.pending)
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

pub(crate) fn unix_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

pub(crate) fn number_from_environment(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}
