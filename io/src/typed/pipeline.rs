//! Runs a typed record through the interceptors and the serializers, to make a plain record.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kuring_core::accumulator::interception::Contents;
use kuring_core::base::text::quoted;
use kuring_core::types::error::{Cause, Error, ErrorKind, Failure};

use super::TypedRecord;
use super::line::failure_of;
use crate::delivery::Delivery;
use crate::interceptor::{Chain, Intercepted, InterceptedRecord};
use crate::scratch::{Buffers, Scratch, Serialized};
use crate::serializer::lookup::{Lookup, Progress};
use crate::serializer::{BoxError, Output, Serializer};
use crate::topic::Topic;

/// The most errors of a chain of sources that a message shows, since the chain may be a loop.
const SOURCES_MAX: usize = 8;

/// All the user's code that a record passes on its way to a send.
pub(super) struct Pipeline<K: ?Sized, V: ?Sized> {
    pub(super) interceptors: Chain<K, V>,
    serializers: Arc<Serializers<K, V>>,
}

struct Serializers<K: ?Sized, V: ?Sized> {
    key: Part<K>,
    value: Part<V>,
}

struct Part<T: ?Sized> {
    serializer: Box<dyn Serializer<T>>,
    /// The serializer has said that it needs no lookup, or no more.
    is_prepared: AtomicBool,
}

/// Why the pipeline gave no record to send.
pub(super) enum Hold {
    /// The record failed or was discarded, and this is the result of its send.
    Ended(Result<Option<Delivery>, Error>),
    /// The record must be run through again, once this has succeeded.
    Lookup(Arc<dyn Lookup>),
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Pipeline<K, V> {
    pub(super) fn new(key: impl Serializer<K>, value: impl Serializer<V>) -> Self {
        let serializers = Arc::new(Serializers { key: Part::new(key), value: Part::new(value) });
        Self { interceptors: Chain::default(), serializers }
    }

    /// Starts the lookups that a record with these parts needs, and gives one that has not ended.
    #[inline]
    pub(super) fn prepare(
        &self,
        topic: &Topic,
        has_key: bool,
        has_value: bool,
    ) -> Option<Arc<dyn Lookup>> {
        let Serializers { key, value } = &*self.serializers;
        let of_key = has_key.then(|| key.prepare(topic, true)).flatten();
        let of_value = has_value.then(|| value.prepare(topic, false)).flatten();
        of_key.or(of_value)
    }

    pub(super) fn run<'a>(
        &'a self,
        topic: &'a Topic,
        given: &TypedRecord<'_, K, V>,
    ) -> Result<Intercepted<'a, K, V>, Hold> {
        if let Some(lookup) = self.prepare(topic, given.key.is_some(), given.value.is_some()) {
            return Err(Hold::Lookup(lookup));
        }
        let mut scratch = Scratch::take();
        let Buffers { key, value, headers } = &mut scratch.0;
        let contents = Contents {
            key: given.key,
            value: given.value,
            headers: &given.headers,
            timestamp: given.timestamp,
            partition: given.partition,
        };
        let mut record = InterceptedRecord::new(topic.name(), contents, headers);
        let pending = self.interceptors.on_send(topic.shared(), &mut record);
        let pending = pending.map_err(|error| Hold::Ended(Err(topic.counted(error))))?;
        let pending = pending.ok_or(Hold::Ended(Ok(None)))?;
        let InterceptedRecord { fields, headers, .. } = record;
        let mut output = Output::new(topic.name(), true, key, headers);
        let mut present = self
            .serializers
            .key
            .write(fields.key.get(), &mut output)
            .map(|has_key| (has_key, false));
        if let Ok((has_key, _)) = present {
            output = Output::new(topic.name(), false, value, headers);
            present = self
                .serializers
                .value
                .write(fields.value.get(), &mut output)
                .map(|has_value| (has_key, has_value));
        }
        let (has_key, has_value) = match (present, output.awaited) {
            (Ok(present), _) => present,
            // A serializer that wraps another could not say beforehand that it needs a lookup.
            (Err(_), Some(lookup)) => {
                let _ = pending.finish::<()>(Err(topic.unsent(failure_of(Progress::Unanswered))));
                return Err(Hold::Lookup(lookup));
            }
            (Err(failure), None) => {
                return Err(Hold::Ended(
                    pending.finish(Err(topic.counted(topic.unsent(*failure)))),
                ));
            }
        };
        let (timestamp, partition, token) = (fields.timestamp, fields.partition, given.token);
        drop(fields);
        let serialized = Serialized { scratch, has_key, has_value, timestamp, partition, token };
        Ok((serialized, pending))
    }
}

impl<K: ?Sized, V: ?Sized> Clone for Pipeline<K, V> {
    fn clone(&self) -> Self {
        Self { interceptors: self.interceptors.clone(), serializers: self.serializers.clone() }
    }
}

impl<T: ?Sized + 'static> Part<T> {
    fn new(serializer: impl Serializer<T>) -> Self {
        Self { serializer: Box::new(serializer), is_prepared: AtomicBool::new(false) }
    }

    #[inline]
    fn prepare(&self, topic: &Topic, is_key: bool) -> Option<Arc<dyn Lookup>> {
        if self.is_prepared.load(Relaxed) {
            return None;
        }
        let Buffers { value, headers, .. } = &mut Buffers::default();
        let mut output = Output::new(topic.name(), is_key, value, headers);
        self.serializer.prepare(&mut output);
        self.is_prepared.fetch_or(output.awaited.is_none(), Relaxed);
        output.awaited
    }

    /// Serializes a key or a value, and returns false if the result is null.
    fn write(&self, data: Option<&T>, output: &mut Output<'_>) -> Result<bool, Box<Failure>> {
        let Some(data) = data else { return Ok(false) };
        self.serializer.serialize(data, output).map_err(|error| explain(error, output.is_key))?;
        Ok(!output.is_null)
    }
}

#[cold]
fn explain(error: BoxError, is_key: bool) -> Box<Failure> {
    let first: &dyn std::error::Error = &*error;
    let causes = std::iter::successors(Some(first), |error| error.source()).take(SOURCES_MAX);
    let text = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    let what = format!("the {} serializer failed", if is_key { "key" } else { "value" });
    Box::new(
        Failure::new(ErrorKind::Serialization, what)
            .because(Cause::new(quoted(&text)).with_source(error)),
    )
}
