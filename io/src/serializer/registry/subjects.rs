//! What one serializer has learnt from the registry, for each topic. Reading it takes no lock.

use std::collections::HashMap;
use std::mem;
use std::panic::{AssertUnwindSafe, RefUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;
use std::time::Duration;

use arc_swap::ArcSwap;
use kuring_core::base::text::quoted;
use kuring_core::base::time::{Backoff, Time};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schema_registry_converter::blocking::schema_registry::SrSettings;
use schema_registry_converter::error::SRCError;
use schema_registry_converter::schema_registry_common::{
    SchemaType, SubjectNameStrategy, SuppliedSchema,
};

use super::SchemaRegistry;
use super::errors::Setback;
use crate::serializer::lookup::{Lookup, Progress};
use crate::serializer::{BoxError, Output};
use crate::sys::clock;
use crate::sys::mutex::lock;

const RETRY_BACKOFF: Backoff =
    Backoff { base: Duration::from_millis(100), max: Duration::from_secs(2) };
/// For this long, sends get a refusal without asking the registry again.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(1);
/// The client puts a subject in its URL as it is.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

/// Asks the registry for what is needed to encode the records of one subject.
type Fetch<T> = dyn Fn(&SrSettings, &SubjectNameStrategy) -> Result<T, SRCError> + Send + Sync;
type NameSubject = dyn Fn(&str, bool) -> String + Send + Sync;
type ByTopic<T> = ArcSwap<HashMap<Box<str>, Arc<Subject<T>>>>;

/// Clones share what has been learnt.
pub(super) struct Subjects<T> {
    source: Arc<Source<T>>,
    name_subject: Arc<NameSubject>,
    /// For values, and for keys.
    by_topic: Arc<[ByTopic<T>; 2]>,
}

struct Source<T> {
    registry: SchemaRegistry,
    /// The schema to register, or `None` to use the subject's latest.
    schema: Option<(SchemaType, String)>,
    fetch: Box<Fetch<T>>,
}

struct Subject<T> {
    name: String,
    source: Arc<Source<T>>,
    found: OnceLock<T>,
    tries: Mutex<Tries>,
}

#[derive(Default)]
struct Tries {
    is_running: bool,
    failures: u32,
    last: Option<Setback>,
    next_at: Time,
    wakers: Vec<Waker>,
}

impl<T: Send + Sync + 'static> Subjects<T> {
    pub(super) fn new(
        registry: &SchemaRegistry,
        schema: Option<(SchemaType, String)>,
        fetch: Box<Fetch<T>>,
    ) -> Self {
        let by_topic_name =
            |topic: &str, is_key| format!("{topic}-{}", if is_key { "key" } else { "value" });
        Self {
            source: Arc::new(Source { registry: registry.clone(), schema, fetch }),
            name_subject: Arc::new(by_topic_name),
            by_topic: Arc::default(),
        }
    }

    pub(super) fn named_by(self, name_subject: Arc<NameSubject>) -> Self {
        Self { source: self.source, name_subject, by_topic: Arc::default() }
    }

    /// Calls `write` with what the registry said of the output's subject. If it has not said yet,
    /// this leaves the lookup in `output`, and fails.
    pub(super) fn write(
        &self,
        output: &mut Output<'_>,
        write: impl FnOnce(&T, &mut Vec<u8>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let by_topic = &self.by_topic[usize::from(output.is_key)];
        let known = by_topic.load();
        let subject = known.get(output.topic);
        if let Some(found) = subject.and_then(|subject| subject.found.get()) {
            return write(found, output.bytes);
        }
        let subject = subject.cloned().unwrap_or_else(|| self.add(output.topic, output.is_key));
        subject.clone().poll(None);
        output.awaited = Some(subject);
        Err("the Schema Registry has not given the schema yet".into())
    }

    fn add(&self, topic: &str, is_key: bool) -> Arc<Subject<T>> {
        let subject = Arc::new(Subject {
            name: (self.name_subject)(topic, is_key),
            source: self.source.clone(),
            found: OnceLock::new(),
            tries: Mutex::default(),
        });
        let before = self.by_topic[usize::from(is_key)].rcu(|known| {
            let mut known = HashMap::clone(known);
            known.entry(topic.into()).or_insert_with(|| subject.clone());
            known
        });
        // Another thread may have added it first.
        before.get(topic).cloned().unwrap_or(subject)
    }
}

impl<T> Clone for Subjects<T> {
    fn clone(&self) -> Self {
        let Self { source, name_subject, by_topic } = self;
        Self {
            source: source.clone(),
            name_subject: name_subject.clone(),
            by_topic: by_topic.clone(),
        }
    }
}

/// A panic cannot leave it half changed: `found` is set once, and `tries` is only a schedule.
impl<T> RefUnwindSafe for Subject<T> {}

/// Tries are started by whoever polls, so none is made for a subject that nobody waits for.
impl<T: Send + Sync + 'static> Lookup for Subject<T> {
    fn poll(self: Arc<Self>, waker: Option<&Waker>) -> Progress {
        let mut tries = lock(&self.tries);
        if self.found.get().is_some() {
            return Progress::Done;
        }
        if !tries.is_running && clock::now() >= tries.next_at {
            // An old refusal says nothing of the new try, since its cause may have been mended.
            tries.last.take_if(|last| !last.is_transient);
            let subject = self.clone();
            match self.source.registry.workers.run(Box::new(move || subject.try_once())) {
                Ok(()) => tries.is_running = true,
                Err(error) => {
                    let error = SRCError::retryable_with_cause(error, "cannot start a thread");
                    tries.fail(self.setback(error));
                }
            }
        }
        let progress = match tries.last.clone() {
            None => Progress::Unanswered,
            Some(Setback { cause, is_transient: true }) => Progress::Failing(cause),
            // Nobody waits after a refusal, and no try is coming that would let go of the waker.
            Some(Setback { cause, is_transient: false }) => return Progress::Refused(cause),
        };
        if let Some(waker) = waker.filter(|new| !tries.wakers.iter().any(|old| old.will_wake(new)))
        {
            tries.wakers.push(waker.clone());
        }
        progress
    }
}

impl<T> Subject<T> {
    /// Blocks until the registry has answered, or the client has given up.
    fn try_once(&self) {
        let fetched = catch_unwind(AssertUnwindSafe(|| self.fetch()))
            .unwrap_or_else(|_| Err(SRCError::non_retryable_without_cause("the client panicked")));
        let failed = fetched.map(|found| self.found.set(found)).err().map(|e| self.setback(e));
        let mut tries = lock(&self.tries);
        tries.is_running = false;
        let to_log = failed.clone().filter(|_| tries.failures == 0);
        failed.into_iter().for_each(|setback| tries.fail(setback));
        let wakers = mem::take(&mut tries.wakers);
        drop(tries);
        // One executor's panic must not end this thread, which has other subjects to look up.
        wakers.into_iter().for_each(|waker| drop(catch_unwind(AssertUnwindSafe(|| waker.wake()))));
        if let Some(Setback { cause, .. }) = to_log {
            tracing::warn!("a lookup failed, and its later failures are not logged: {cause}");
        }
    }

    fn fetch(&self) -> Result<T, SRCError> {
        // These two strategies take the subject as it is given.
        let subject = escaped(&self.name);
        let strategy = match self.source.schema.clone() {
            Some((format, text)) => SubjectNameStrategy::RecordNameStrategyWithSchema(
                SuppliedSchema::new(Some(subject), format, text),
            ),
            None => SubjectNameStrategy::RecordNameStrategy(subject),
        };
        (self.source.fetch)(&self.source.registry.client()?, &strategy)
    }

    fn setback(&self, error: SRCError) -> Setback {
        let registry = self.source.registry.origins();
        Setback::new(&format!("subject {} at {registry}", quoted(&self.name)), error)
    }
}

impl Tries {
    fn fail(&mut self, setback: Setback) {
        let pause = match setback.is_transient {
            true => RETRY_BACKOFF.delay(self.failures, &mut fastrand::Rng::new()),
            false => REFUSAL_LIFETIME,
        };
        self.failures = self.failures.saturating_add(1);
        (self.last, self.next_at) = (Some(setback), clock::now() + pause);
    }
}

/// A subject as part of a URL's path.
pub(super) fn escaped(subject: &str) -> String {
    utf8_percent_encode(subject, ESCAPED).to_string()
}
