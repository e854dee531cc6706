//! The interceptors of a whole producer, which see every record as bytes.

use kuring_core::accumulator::interception::Observer;
use kuring_core::accumulator::{Accumulator, Topic};
use kuring_core::types::error::Error;
use kuring_core::types::outcome::Written;
use kuring_core::types::record::AnyRecord;

use super::InterceptedRecord;
use super::chain::{Chain, PendingSend};
use crate::scratch::{Buffers, Scratch, Serialized, Spare};

pub(crate) type RawChain = Chain<[u8], [u8]>;

/// A record that has passed a chain, and its send, which the chain must hear of if it fails.
pub(crate) type Intercepted<'a, K = [u8], V = [u8]> = (Serialized, PendingSend<'a, K, V>);

impl RawChain {
    /// What makes these the interceptors of a producer, unless there are none.
    pub(crate) fn observer(&self) -> Option<Box<dyn Observer>> {
        (!self.is_empty()).then(|| Box::new(self.clone()) as _)
    }

    /// The producer's interceptors, if it has any.
    pub(crate) fn of(accumulator: &Accumulator) -> Option<Self> {
        accumulator.observer::<Self>().cloned()
    }

    /// A copy of `given` as the interceptors leave it. `joined` gets the value as it was given, if
    /// that had to be put together first.
    pub(crate) fn run<'a>(
        &'a self,
        accumulator: &Accumulator,
        topic: &'a Topic,
        given: &AnyRecord<'_>,
        joined: &mut Option<Spare>,
    ) -> Result<Intercepted<'a>, Error> {
        let contents =
            topic.contents(accumulator, given, || &mut joined.insert(Spare::take()).0)?;
        let mut scratch = Scratch::take();
        let Buffers { key, value, headers } = &mut scratch.0;
        let mut record = InterceptedRecord::new(topic.name(), contents, headers);
        let pending = self.on_send(topic, &mut record)?.ok_or_else(|| topic.discarded())?;
        let InterceptedRecord { fields, .. } = record;
        let has_key = fields.key.get().map(|bytes| key.extend_from_slice(bytes)).is_some();
        let has_value = fields.value.get().map(|bytes| value.extend_from_slice(bytes)).is_some();
        let (timestamp, partition) = (fields.timestamp, fields.partition);
        drop(fields);
        Ok((Serialized { scratch, has_key, has_value, timestamp, partition, token: None }, pending))
    }
}

impl Observer for RawChain {
    fn hear(&self, result: Result<&Written, &Error>) {
        let topic = result.map_or_else(|error| error.topic().unwrap_or_default(), Written::topic);
        self.on_acknowledgement(topic, result);
    }
}
