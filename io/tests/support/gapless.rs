//! What the tests of `enable.gapless.guarantee` share.

use kuring::{ErrorKind, Fate, Producer, Record, Topic};

use super::assert_error;

pub(crate) const GAPLESS: (&str, &str) = ("enable.gapless.guarantee", "true");

/// Asserts that a gapless partition refuses records, and that the status has `phrase` in its cause.
#[track_caller]
pub(crate) fn assert_halted(producer: &Producer, topic: &Topic, partition: i32, phrase: &str) {
    let record = || Record::new("late").key("late").partition(partition);
    for error in [topic.send(record()).unwrap_err(), topic.try_send(record()).unwrap_err().into()] {
        assert_error(&error, ErrorKind::Halted, &["enable.gapless.guarantee"]);
        assert_eq!((error.partition(), error.fate()), (Some(partition), Some(Fate::NotWritten)));
    }
    let status = producer.status();
    assert_eq!(status.state(), kuring::State::Fatal);
    assert!(status.cause().unwrap().contains(phrase), "{phrase:?} is not in: {status:?}");
}
