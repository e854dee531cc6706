//! Whole records that a test owns, to compare with what comes back.

use std::iter::repeat_with;

use kuring::{Delivery, Error, FailedRecord, Header, Outcome, Record, Topic, Written};

use super::{Rig, Stored, TopicConfig, unix_millis};

pub(crate) const CODECS: [&str; 4] = ["gzip", "snappy", "lz4", "zstd"];
/// The largest batch that a [`strict_topic`] takes.
pub(crate) const STRICT_LEN: usize = 8000;
const HOUR: i64 = 3_600_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Sample {
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) headers: Vec<(String, Option<Vec<u8>>)>,
    pub(crate) timestamp: i64,
}

/// Why a [`strict_topic`] refuses a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    Oversized,
    NullKey,
    TooLate,
    TooEarly,
}

pub(crate) const FLAWS: [Flaw; 4] = [Flaw::Oversized, Flaw::NullKey, Flaw::TooLate, Flaw::TooEarly];

/// A topic that refuses every [`Flaw`].
pub(crate) fn strict_topic(partitions: i32) -> TopicConfig {
    TopicConfig::new(partitions)
        .set("cleanup.policy", "compact")
        .set("max.message.bytes", STRICT_LEN)
        .set("message.timestamp.before.max.ms", HOUR)
        .set("message.timestamp.after.max.ms", HOUR)
}

/// Bytes that no codec can shrink.
pub(crate) fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    repeat_with(|| random.u8(..)).take(len).collect()
}

/// Text that shrinks, and more so at a higher level.
pub(crate) fn prose(seed: u64, len: usize) -> Vec<u8> {
    const WORDS: [&str; 8] =
        ["order ", "placed ", "paid ", "by card ", "shipped ", "to ", "warehouse ", "returned "];
    let mut random = fastrand::Rng::with_seed(seed);
    repeat_with(|| WORDS[random.usize(..WORDS.len())]).flat_map(str::bytes).take(len).collect()
}

impl Sample {
    /// Its key is its own. Neighbours differ in shape, and their timestamps are in no order.
    pub(crate) fn new(number: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(number);
        let header = |index: u64| {
            let value = [Some(prose(number, 9)), None, Some(Vec::new())];
            (["trace", "ключ"][index as usize % 2].to_owned(), value[index as usize % 3].clone())
        };
        Self {
            key: Some(format!("key-{number}").into()),
            value: (number % 11 != 3).then(|| prose(number, number as usize * 37 % 300)),
            headers: (0..number % 7).map(header).collect(),
            timestamp: unix_millis() + random.i64(-HOUR / 2..HOUR / 2),
        }
    }

    pub(crate) fn flawed(number: u64, flaw: Option<Flaw>) -> Self {
        let sample = Self::new(number);
        match flaw {
            None => sample,
            Some(Flaw::Oversized) => Self { value: Some(noise(number, STRICT_LEN + 1)), ..sample },
            Some(Flaw::NullKey) => Self { key: None, ..sample },
            Some(Flaw::TooLate) => Self { timestamp: sample.timestamp + 48 * HOUR, ..sample },
            Some(Flaw::TooEarly) => Self { timestamp: sample.timestamp - 48 * HOUR, ..sample },
        }
    }

    pub(crate) fn send(&self, topic: &Topic, partition: i32) -> Result<Delivery, Error> {
        self.lend(|record| topic.send(record.partition(partition)))
    }

    pub(crate) fn lend<T>(&self, borrower: impl FnOnce(Record<'_>) -> T) -> T {
        let headers = self.headers.iter().map(|(key, value)| {
            value.as_ref().map_or(Header::null(key), |value| Header::new(key, value))
        });
        let headers: Vec<_> = headers.collect();
        let record = self.value.as_ref().map_or_else(Record::tombstone, Record::new);
        let record = self.key.iter().fold(record, Record::key);
        borrower(record.headers(&headers).timestamp(self.timestamp))
    }

    fn of<'a>(
        (key, value): (Option<&[u8]>, Option<&[u8]>),
        headers: impl Iterator<Item = (&'a str, Option<&'a [u8]>)>,
        timestamp: i64,
    ) -> Self {
        let headers = headers.map(|(key, value)| (key.to_owned(), value.map(Vec::from))).collect();
        Self { key: key.map(Vec::from), value: value.map(Vec::from), headers, timestamp }
    }
}

impl From<FailedRecord<'_>> for Sample {
    fn from(failed: FailedRecord<'_>) -> Self {
        let headers = failed.headers().map(|header| (header.key(), header.value()));
        Self::of((failed.key(), failed.value()), headers, failed.timestamp())
    }
}

impl From<&Stored> for Sample {
    fn from(stored: &Stored) -> Self {
        Self::of((stored.key(), stored.value()), stored.headers(), stored.timestamp())
    }
}

impl Flaw {
    /// Asserts that `error` blames `sample` for this flaw, and holds it whole.
    #[track_caller]
    pub(crate) fn assert_blamed(self, error: &Error, sample: &Sample) {
        self.assert_named(error);
        assert_eq!(error.failed_record().map(Sample::from).as_ref(), Some(sample));
    }

    #[track_caller]
    pub(crate) fn assert_named(self, error: &Error) {
        use kuring::ErrorKind::{InvalidRecord, RecordTooLarge};
        let (kind, phrase) = match self {
            Self::Oversized => (RecordTooLarge, "max.message.bytes"),
            Self::NullKey => (InvalidRecord, "without key"),
            Self::TooLate | Self::TooEarly => (InvalidRecord, "out of range"),
        };
        assert_eq!((error.kind(), error.fate()), (kind, Some(kuring::Fate::NotWritten)), "{error}");
        assert!(error.to_string().contains(phrase), "{phrase:?} is not in: {error}");
    }
}

/// All that an [`Outcome`] lends.
#[derive(Debug)]
pub(crate) struct Told {
    pub(crate) place: (String, i32),
    pub(crate) result: Result<Written, Error>,
    pub(crate) record: Option<Sample>,
}

impl From<&Outcome<'_>> for Told {
    fn from(outcome: &Outcome<'_>) -> Self {
        Self {
            place: (outcome.topic().to_owned(), outcome.partition()),
            result: outcome.result().cloned().map_err(Error::clone),
            record: outcome.failed_record().map(Sample::from),
        }
    }
}

impl Rig {
    /// Asserts that the log has just these records, whole, each where and when it was reported.
    #[track_caller]
    pub(crate) fn assert_log_has(&self, reported: &[(Written, Sample)]) {
        assert_is_log_of(&self.read(), reported);
    }
}

#[track_caller]
pub(crate) fn assert_is_log_of(log: &[Stored], reported: &[(Written, Sample)]) {
    let mut reported: Vec<_> = reported.iter().collect();
    reported.sort_by_key(|(written, _)| (written.partition(), written.offset()));
    for (stored, (written, sample)) in log.iter().zip(&reported) {
        assert_eq!(
            (stored.partition(), Some(stored.offset())),
            (written.partition(), written.offset())
        );
        let expected = Sample { timestamp: written.timestamp(), ..sample.clone() };
        assert!(Sample::from(stored) == expected, "another record is at {written:?}");
        let sizes = (stored.key().map(<[u8]>::len), stored.value().map(<[u8]>::len));
        assert_eq!((written.key_size(), written.value_size()), sizes);
        if written.timestamp_type() == kuring::TimestampType::CreateTime {
            assert_eq!(written.timestamp(), sample.timestamp);
        }
    }
    assert_eq!(log.len(), reported.len(), "records in the log, and reported");
}

/// Asserts that each partition's records got rising offsets.
#[track_caller]
pub(crate) fn assert_in_order(reported: &[(Written, Sample)]) {
    let mut places: Vec<_> = reported.iter().map(|(w, _)| (w.partition(), w.offset())).collect();
    places.sort_by_key(|(partition, _)| *partition);
    let disorder = places.windows(2).find(|pair| pair[0] >= pair[1]);
    assert_eq!(disorder, None, "these overtook each other");
}
