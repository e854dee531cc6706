//! Arbitrary records.

use arbitrary::{Result, Unstructured};
use kuring_core::types::record::{Header, Record};

use crate::any_one_of;
use crate::one_broker::UNIX_MILLIS;

/// A record that owns its parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Content {
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// `None` is null.
    pub key: Option<Vec<u8>>,
    /// `None` is null.
    pub value: Option<Vec<u8>>,
    /// Keys and values, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Content {
    /// Lends it as the record that an application would send.
    pub fn lend<T>(&self, borrower: impl FnOnce(Record<'_>) -> T) -> T {
        borrower(self.record(&self.borrowed_headers()))
    }

    pub(crate) fn borrowed_headers(&self) -> Vec<Header<'_>> {
        let headers = self.headers.iter().map(|(key, value)| {
            value.as_ref().map_or(Header::null(key), |value| Header::new(key, value))
        });
        headers.collect()
    }

    /// `headers` are its [own](Self::borrowed_headers).
    pub(crate) fn record<'a>(&'a self, headers: &'a [Header<'a>]) -> Record<'a> {
        let mut record = self.value.as_ref().map_or(Record::tombstone(), Record::new);
        if let Some(key) = &self.key {
            record = record.key(key);
        }
        // A record keeps headers that are added one by one apart from those in a slice.
        let mut added = 0;
        while added < headers.len() / 2
            && let (key, Some(value)) = &self.headers[added]
        {
            record = record.header(key, value);
            added += 1;
        }
        record.headers(&headers[added..]).timestamp(self.timestamp)
    }

    pub(crate) fn arbitrary(input: &mut Unstructured<'_>) -> Result<Self> {
        let timestamp = match input.int_in_range(0..=3)? {
            0 => UNIX_MILLIS,
            1 => UNIX_MILLIS + i64::from(input.arbitrary::<i8>()?),
            2 => any_one_of(input, &[0, i64::MAX])?,
            _ => input.int_in_range(0..=i64::MAX)? >> input.int_in_range(0..=62)?,
        };
        let (key, value) = (field(input, 200)?, field(input, 20_000)?);
        let header_count = any_one_of(input, &[0, 0, 0, 0, 1, 2, 4, 5, 11, 63, 64])?;
        let mut header = |_| {
            let key = String::from_utf8_lossy(&field(input, 70)?.unwrap_or_default()).into_owned();
            Ok((key, field(input, 200)?))
        };
        let headers = (0..header_count).map(&mut header).collect::<Result<_>>()?;
        Ok(Self { timestamp, key, value, headers })
    }

    pub(crate) fn read_back(record: &kuring_testkit::Record) -> Self {
        let own = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
        Self {
            timestamp: record.timestamp(),
            key: own(record.key()),
            value: own(record.value()),
            headers: record.headers().map(|(key, value)| (key.to_owned(), own(value))).collect(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        let len = |field: &Option<Vec<u8>>| field.as_ref().map_or(0, Vec::len);
        let headers = self.headers.iter().map(|(key, value)| 2 + key.len() + len(value));
        len(&self.key) + len(&self.value) + headers.sum::<usize>()
    }
}

/// Null, empty, or noise, so that a short input can describe a long field.
fn field(input: &mut Unstructured<'_>, len_max: usize) -> Result<Option<Vec<u8>>> {
    let len = match input.int_in_range(0..=7)? {
        0 => return Ok(None),
        1 => 0,
        2 => input.int_in_range(0..=len_max)?,
        // Near where the field's length, or the record's, takes another byte.
        3 => (any_one_of(input, &[64, 8192])? + 1 - input.int_in_range(0..=16)?).min(len_max),
        _ => input.int_in_range(1..=16)?,
    };
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(input.arbitrary::<u8>()?.into()).fill(&mut bytes);
    Ok(Some(bytes))
}
