//! Runs a typed record through the interceptors and the serializers, to make a plain record.

use std::sync::Arc;

use kuring_core::accumulator::interception::Contents;
use kuring_core::base::text::quoted;
use kuring_core::types::error::{Cause, Error, ErrorKind, Failure};

use super::TypedRecord;
use crate::interceptor::{Chain, Intercepted, InterceptedRecord};
use crate::scratch::{Buffers, Scratch, Serialized};
use crate::serializer::{BoxError, Output, Serializer};
use crate::topic::Topic;

/// The most errors of a chain of sources that a message shows, since the chain may be a loop.
const SOURCES_MAX: usize = 8;

/// All the user's code that a record passes on its way to a send.
pub(super) struct Pipeline<K: ?Sized, V: ?Sized> {
    pub(super) interceptors: Chain<K, V>,
    pub(super) key: Arc<dyn Serializer<K>>,
    pub(super) value: Arc<dyn Serializer<V>>,
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Pipeline<K, V> {
    /// `None` if an interceptor discarded the record.
    pub(super) fn run<'a>(
        &'a self,
        topic: &'a Topic,
        given: &TypedRecord<'_, K, V>,
    ) -> Result<Option<Intercepted<'a, K, V>>, Error> {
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
        let Some(pending) = pending.map_err(|error| topic.counted(error))? else {
            return Ok(None);
        };
        let InterceptedRecord { fields, headers, .. } = record;
        let mut output =
            Output { topic: topic.name(), is_key: true, bytes: key, headers, is_null: false };
        let present = write(&*self.key, fields.key.get(), &mut output).and_then(|has_key| {
            let mut output = Output { is_key: false, bytes: value, is_null: false, ..output };
            Ok((has_key, write(&*self.value, fields.value.get(), &mut output)?))
        });
        let (has_key, has_value) = match present {
            Ok(present) => present,
            Err(failure) => return pending.finish(Err(topic.counted(topic.unsent(*failure)))),
        };
        let (timestamp, partition, token) = (fields.timestamp, fields.partition, given.token);
        drop(fields);
        let serialized = Serialized { scratch, has_key, has_value, timestamp, partition, token };
        Ok(Some((serialized, pending)))
    }
}

impl<K: ?Sized, V: ?Sized> Clone for Pipeline<K, V> {
    fn clone(&self) -> Self {
        let Self { interceptors, key, value } = self;
        Self { interceptors: interceptors.clone(), key: key.clone(), value: value.clone() }
    }
}

/// Serializes a key or a value, and returns false if the result is null.
fn write<T: ?Sized + 'static>(
    serializer: &dyn Serializer<T>,
    data: Option<&T>,
    output: &mut Output<'_>,
) -> Result<bool, Box<Failure>> {
    let Some(data) = data else { return Ok(false) };
    serializer.serialize(data, output).map_err(|error| explain(error, output.is_key))?;
    Ok(!output.is_null)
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
