//! Running interceptors in order, so that one that panics harms no other.

use std::any::type_name;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kuring_core::accumulator::Topic;
use kuring_core::base::text::quoted;
use kuring_core::types::error::{Error, ErrorKind, Failure};
use kuring_core::types::outcome::{Outcome, Written};
use kuring_core::types::record::{Record, with_callback};

use super::{InterceptedRecord, Interceptor};

pub(crate) struct Chain<K: ?Sized, V: ?Sized>(Arc<[Arc<Link<K, V>>]>);

struct Link<K: ?Sized, V: ?Sized> {
    interceptor: Box<dyn Interceptor<K, V>>,
    name: &'static str,
    has_panicked: AtomicBool,
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Chain<K, V> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn followed_by<I: Interceptor<K, V>>(&self, interceptor: I) -> Self {
        let link = Link {
            interceptor: Box::new(interceptor),
            name: type_name::<I>(),
            has_panicked: AtomicBool::new(false),
        };
        Self(self.0.iter().cloned().chain([Arc::new(link)]).collect())
    }

    /// `None` if the record was discarded. An interceptor that panics fails the send, since it may be
    /// the one that was to redact or encrypt the record.
    pub(crate) fn on_send<'a>(
        &'a self,
        topic: &'a Topic,
        record: &mut InterceptedRecord<'_, K, V>,
    ) -> Result<Option<PendingSend<'a, K, V>>, Error> {
        for link in self.0.iter() {
            if !link.catch_panic("on_send", topic.name(), || link.interceptor.on_send(record)) {
                let what = format!("the interceptor {} panicked", link.name);
                let error = topic.unsent(Failure::new(ErrorKind::Withdrawn, what));
                self.on_acknowledgement(topic.name(), Err(&error));
                return Err(error);
            }
            if record.fields.is_discarded {
                return Ok(None);
            }
        }
        Ok(Some(PendingSend { chain: self, topic, is_finished: self.0.is_empty() }))
    }

    /// Gives `record` a callback that passes its outcome to the interceptors, and then to
    /// `callback`.
    pub(crate) fn attach<'a>(
        &self,
        record: Record<'a>,
        callback: Option<impl FnOnce(&Outcome<'_>) + Send + 'static>,
    ) -> Record<'a> {
        if self.0.is_empty() {
            return match callback {
                Some(callback) => record.on_delivery(callback),
                None => record,
            };
        }
        let chain = self.clone();
        with_callback(record, callback.is_some(), move |outcome| {
            chain.on_acknowledgement(outcome.topic(), outcome.result());
            if let Some(callback) = callback {
                callback(outcome);
            }
        })
    }

    pub(super) fn on_acknowledgement(&self, topic: &str, result: Result<&Written, &Error>) {
        for link in self.0.iter() {
            link.catch_panic("on_acknowledgement", topic, || {
                link.interceptor.on_acknowledgement(result)
            });
        }
    }
}

impl<K: ?Sized, V: ?Sized> Default for Chain<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: ?Sized, V: ?Sized> Clone for Chain<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: ?Sized, V: ?Sized> Link<K, V> {
    /// Runs `call`, and returns false if it panicked. Only an interceptor's first panic is logged.
    fn catch_panic(&self, method: &str, topic: &str, call: impl FnOnce()) -> bool {
        let Err(panic) = catch_unwind(AssertUnwindSafe(call)) else { return true };
        if !self.has_panicked.swap(true, Relaxed) {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| panic.downcast_ref().copied()).unwrap_or_default();
            tracing::error!(
                "topic {topic}: the interceptor {} panicked in {method} with {}; its later panics \
                 are not logged",
                self.name,
                quoted(text)
            );
        }
        false
    }
}

/// A send that the interceptors have seen, and that has not been accepted yet. If it fails, is
/// cancelled or panics, this calls their `on_acknowledgement`.
pub(crate) struct PendingSend<'a, K: ?Sized + 'static, V: ?Sized + 'static> {
    chain: &'a Chain<K, V>,
    topic: &'a Topic,
    is_finished: bool,
}

impl<K: ?Sized, V: ?Sized> PendingSend<'_, K, V> {
    pub(crate) fn finish<T>(mut self, sent: Result<T, Error>) -> Result<T, Error> {
        self.is_finished = true;
        sent.inspect_err(|error| self.chain.on_acknowledgement(self.topic.name(), Err(error)))
    }

    /// The same for a typed send, whose record one of the producer's interceptors may have discarded.
    pub(crate) fn finish_typed<T>(mut self, sent: Result<T, Error>) -> Result<Option<T>, Error> {
        if sent.as_ref().is_err_and(|error| error.kind() == ErrorKind::Discarded) {
            self.is_finished = true;
            return Ok(None);
        }
        self.finish(sent).map(Some)
    }
}

impl<K: ?Sized, V: ?Sized> Drop for PendingSend<'_, K, V> {
    fn drop(&mut self) {
        if !self.is_finished {
            let what = "the send was cancelled, or panicked, before the record was accepted";
            let error = self.topic.unsent(Failure::new(ErrorKind::Withdrawn, what));
            self.chain.on_acknowledgement(self.topic.name(), Err(&error));
        }
    }
}
