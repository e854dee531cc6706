//! What a test's own producers log, apart from those of the tests that run beside it.
//!
//! A sender thread runs inside a span that its builder's thread made. So a span's id is simply the
//! number of the capture that made it, and a thread that enters the span joins that capture.

use std::cell::Cell;
use std::fmt::Debug;
use std::sync::{Mutex, Once, OnceLock};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_core::span::Current;

use super::wait_until;

/// The events of each capture, by its number.
static CAPTURES: Mutex<Vec<Vec<(Level, String)>>> = Mutex::new(Vec::new());
/// The library has one kind of span.
static SPAN: OnceLock<&Metadata<'_>> = OnceLock::new();
const UNCAPTURED: usize = u32::MAX as usize;

thread_local! {
    static CAPTURE: Cell<usize> = const { Cell::new(UNCAPTURED) };
}

pub(crate) struct Logs(usize);

impl Logs {
    /// Captures the events of this thread, and of the producers that it builds from now on.
    pub(crate) fn capture() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            tracing::subscriber::set_global_default(Collector).unwrap();
            // Another test's event may have been judged unwanted in the middle of that.
            tracing::callsite::rebuild_interest_cache();
        });
        let mut captures = CAPTURES.lock().unwrap();
        CAPTURE.set(captures.len());
        captures.push(Vec::new());
        Self(CAPTURE.get())
    }

    /// The messages so far of this level or a graver one, in order.
    pub(crate) fn at_least(&self, level: Level) -> Vec<String> {
        let events = CAPTURES.lock().unwrap()[self.0].clone();
        events.into_iter().filter(|(of, _)| *of <= level).map(|(_, message)| message).collect()
    }

    /// Warnings and errors.
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.at_least(Level::WARN)
    }

    /// How many messages of any level have all of `phrases`.
    pub(crate) fn count(&self, phrases: &[&str]) -> usize {
        let has_all = |message: &&String| phrases.iter().all(|phrase| message.contains(phrase));
        self.at_least(Level::TRACE).iter().filter(has_all).count()
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, phrases: &[&str]) {
        wait_until(&format!("{phrases:?} is logged"), || self.count(phrases) > 0);
    }
}

/// A failing test shows what was logged.
impl Drop for Logs {
    fn drop(&mut self) {
        println!("logged: {:#?}", self.at_least(Level::INFO));
    }
}

struct Collector;

impl Subscriber for Collector {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("kuring")
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        SPAN.get_or_init(|| span.metadata());
        this_threads_span()
    }

    fn current_span(&self) -> Current {
        SPAN.get().map_or(Current::none(), |span| Current::new(this_threads_span(), span))
    }

    fn enter(&self, span: &Id) {
        CAPTURE.set(span.into_u64() as usize - 1);
    }

    fn event(&self, event: &Event<'_>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| message += &format!("{value:?}"));
        if let Some(events) = CAPTURES.lock().unwrap().get_mut(CAPTURE.get()) {
            events.push((*event.metadata().level(), message));
        }
    }

    fn exit(&self, _: &Id) {}
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
}

fn this_threads_span() -> Id {
    Id::from_u64(CAPTURE.get() as u64 + 1)
}
