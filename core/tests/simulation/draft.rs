//! Records of every shape, each of which carries its number so that it can be found in a log.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use kuring_core::types::failed_record::FailedRecord;
use kuring_core::types::record::{Header, Record};
use kuring_testkit::Record as Logged;

use crate::simulation::context::Context;
use crate::simulation::scenario::Scenario;
use crate::simulation::theme::{Sickness, Theme};

const ID_LEN: usize = 4;
const HOUR_MS: i64 = 3_600_000;
/// More than a batch header and a record's own framing take.
pub(crate) const OVERHEAD_MAX: usize = 100;

#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub(crate) topic: usize,
    pub(crate) partition: Option<i32>,
    pub(crate) timestamp: Option<i64>,
    pub(crate) has_token: bool,
    pub(crate) keeps_receipt: bool,
    pub(crate) has_callback: bool,
    /// A record that its writer withdraws goes just before it.
    pub(crate) follows_withdrawal: bool,
    pub(crate) key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(&'static str, Option<Vec<u8>>)>,
}

impl Draft {
    /// An explicit partition is now and then one past the topic's first ones, which may exist.
    pub(crate) fn draw(scenario: &Scenario, cx: &mut Context) -> Self {
        let topic = cx.random.usize(..scenario.topics.len());
        let partitions = scenario.topics[topic].partitions + i32::from(cx.chance(0.01));
        let (explicit, keyed) = match scenario.theme {
            Theme::Sick(Sickness::Keyless { .. }) => (0.0, 0.0),
            // A key would hide whether its record is for the sick partition.
            Theme::Sick(Sickness::Partition) => (0.8, 0.0),
            _ => (0.4, if scenario.topics[topic].compacted { 0.9 } else { 0.5 }),
        };
        let key = cx.chance(keyed).then(|| noise(12, cx));
        let mut value = cx.chance(0.95).then(|| noise(scenario.value_len_max, cx));
        value.iter_mut().filter(|_| scenario.is_compressible).for_each(|value| value.fill(0));
        let mut headers: Vec<_> = (0..cx.pick(&[0, 0, 0, 1, 6]))
            .map(|_| (cx.pick(&["", "a", "trace"]), cx.chance(0.8).then(|| noise(8, cx))))
            .collect();
        if [&key, &value].into_iter().flatten().all(|field| field.len() < ID_LEN) {
            headers.insert(0, ("id", Some(vec![0; ID_LEN])));
        }
        Self {
            topic,
            partition: cx.chance(explicit).then(|| cx.random.i32(0..partitions)),
            timestamp: draw_timestamp(scenario, cx),
            has_token: cx.chance(0.7),
            keeps_receipt: cx.chance(0.7),
            has_callback: cx.chance(0.2),
            follows_withdrawal: cx.chance(0.03),
            key,
            value,
            headers,
        }
    }

    /// A value with an empty key, whose outcome is heard through its receipt.
    pub(crate) fn plain(topic: usize, partition: i32, value_len: usize) -> Self {
        Self {
            topic,
            partition: Some(partition),
            timestamp: None,
            has_token: false,
            keeps_receipt: true,
            has_callback: false,
            follows_withdrawal: false,
            key: Some(Vec::new()),
            value: Some(vec![0x5a; value_len]),
            headers: Vec::new(),
        }
    }

    /// Writes `id` where [`id_of`] looks for it.
    pub(crate) fn number(&mut self, id: usize) {
        let first_header = self.headers.first_mut().and_then(|(_, value)| value.as_mut());
        let fields = [self.value.as_mut(), self.key.as_mut(), first_header];
        let place = fields.into_iter().flatten().find_map(|field| field.first_chunk_mut());
        *place.expect("every draft has room for its id") = (id as u32).to_be_bytes();
    }

    pub(crate) fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    /// Numbers the record, and lends it to `send`.
    pub(crate) fn lend<T>(&mut self, id: usize, send: impl FnOnce(Record<'_>) -> T) -> T {
        self.number(id);
        let record = self.value.as_ref().map_or_else(Record::tombstone, Record::new);
        let record = if self.has_token { record.token(id as u64) } else { record };
        self.lend_with_value(record, send)
    }

    /// Adds all but the token to a record that has the value, and lends that to `send`.
    pub(crate) fn lend_with_value<W, T>(
        &self,
        record: Record<'_, W>,
        send: impl FnOnce(Record<'_, W>) -> T,
    ) -> T {
        let headers = self.headers.iter().map(|(key, value)| {
            value.as_ref().map_or(Header::null(key), |value| Header::new(key, value))
        });
        let headers: Vec<_> = headers.collect();
        let mut record = record.headers(&headers);
        record = self.key.iter().fold(record, Record::key);
        record = self.partition.into_iter().fold(record, Record::partition);
        send(self.timestamp.into_iter().fold(record, Record::timestamp))
    }

    pub(crate) fn likeness(&self, timestamp: i64) -> Likeness {
        let headers = self.headers.iter().map(|(key, value)| (*key, value.as_deref()));
        Likeness::new(self.key.as_deref(), self.value(), headers.collect(), timestamp)
    }

    pub(crate) fn has_the_bytes_of(&self, logged: &Logged) -> bool {
        let headers = self.headers.iter().map(|(key, value)| (*key, value.as_deref()));
        (self.key.as_deref(), self.value.as_deref()) == (logged.key(), logged.value())
            && headers.eq(logged.headers())
    }

    /// Whether `failed` is this record, whole.
    pub(crate) fn is(&self, failed: FailedRecord<'_>) -> bool {
        let headers = self.headers.iter().map(|(key, value)| (*key, value.as_deref()));
        (self.key.as_deref(), self.value.as_deref()) == (failed.key(), failed.value())
            && headers.eq(failed.headers().map(|header| (header.key(), header.value())))
    }

    /// No less than the length of a batch that holds this record alone.
    pub(crate) fn batch_len_bound(&self) -> usize {
        let len = |field: &Option<Vec<u8>>| field.as_ref().map_or(0, Vec::len);
        let headers = self.headers.iter().map(|(key, value)| 2 + key.len() + len(value));
        OVERHEAD_MAX + len(&self.key) + len(&self.value) + headers.sum::<usize>()
    }
}

/// Enough of a record to tell which it is, and whether it is whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Likeness {
    pub(crate) id: usize,
    hash: u64,
}

type Field<'a> = Option<&'a [u8]>;

impl Likeness {
    pub(crate) fn of(failed: FailedRecord<'_>) -> Self {
        let headers = failed.headers().map(|header| (header.key(), header.value()));
        Self::new(failed.key(), failed.value(), headers.collect(), failed.timestamp())
    }

    fn new(key: Field<'_>, value: Field<'_>, headers: Vec<(&str, Field<'_>)>, time: i64) -> Self {
        let id = id_in([value, key, headers.first().and_then(|header| header.1)]);
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        Self { id: id.unwrap_or(usize::MAX), hash: hasher.hash_one((key, value, headers, time)) }
    }
}

pub(crate) fn id_of(logged: &Logged) -> usize {
    let first_header = logged.headers().next().and_then(|header| header.1);
    id_in([logged.value(), logged.key(), first_header])
        .expect("the log has a record that was never sent")
}

fn id_in(fields: [Field<'_>; 3]) -> Option<usize> {
    let id = fields.into_iter().flatten().find_map(<[u8]>::first_chunk)?;
    Some(u32::from_be_bytes(*id) as usize)
}

fn draw_timestamp(scenario: &Scenario, cx: &mut Context) -> Option<i64> {
    if scenario.is_backfill() {
        let age = cx.pick(&[48, 48, 48, 48, 48, 24, 12]) * HOUR_MS;
        return cx.chance(0.95).then(|| cx.wall_ms() - age + cx.random.i64(0..5000));
    }
    cx.chance(0.2).then(|| match scenario.is_forgiving() {
        // A batch in doubt may fail if it is old enough for a broker to have forgotten its producer.
        true => cx.wall_ms() - (cx.random.i64(0..HOUR_MS) >> cx.random.u8(..22)),
        false => cx.random.i64(0..1 << 40) >> cx.random.u8(..41),
    })
}

fn noise(len_max: usize, cx: &mut Context) -> Vec<u8> {
    let mut bytes = vec![0; cx.random.usize(..=len_max) >> cx.random.u8(..3)];
    // The rest stays zero, so that some batches shrink and some do not.
    let random_len = bytes.len() >> cx.pick(&[0, 0, 2]);
    cx.random.fill(&mut bytes[..random_len]);
    bytes
}
