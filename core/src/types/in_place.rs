//! Values that the application writes straight into the slab.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::types::outcome::QueueId;
use crate::types::record::{Callback, Record, Value};

/// The second parameter of a [`Record`]: `()`, or
/// [`InPlace`] for one made by [`in_place`](crate::types::record::Record::in_place).
/// It cannot be implemented elsewhere.
pub trait ValueWriter: Fill {}

impl<W: Fill> ValueWriter for W {}

/// What the send path needs of a [`ValueWriter`]. `kuring` does not export this trait, so users
/// cannot implement either.
pub trait Fill {
    /// Writes the value, and says whether the record is to be kept. It must not unwind.
    #[doc(hidden)]
    fn fill(&self, value: &mut [u8]) -> bool;

    /// Called once the record's reservation is committed. It resumes a panic that `fill` caught.
    #[doc(hidden)]
    fn was_withdrawn(&self) -> bool;

    /// Takes the value that `fill` wrote for a send that was then refused, to write it next time.
    #[doc(hidden)]
    fn keep(&self, _value: &mut Vec<u8>) {}

    /// Whether it has a closure, which the send path should inline.
    #[doc(hidden)]
    #[inline(always)]
    fn has_closure() -> bool
    where
        Self: Sized,
    {
        false
    }

    /// Itself, if the record is a claim's. The layers above know its type.
    #[doc(hidden)]
    fn claimant(&self) -> Option<&dyn Any> {
        None
    }
}

impl Fill for () {
    fn fill(&self, _: &mut [u8]) -> bool {
        true
    }

    #[inline(always)]
    fn was_withdrawn(&self) -> bool {
        false
    }
}

/// The closure of a record made by [`in_place`](crate::types::record::Record::in_place).
pub struct InPlace<F> {
    write: Cell<Option<F>>,
    kept: Cell<Option<Vec<u8>>>,
    withdrawn: Cell<bool>,
    panic: Cell<Option<Box<dyn Any + Send>>>,
}

impl<F> InPlace<F> {
    #[inline]
    pub(crate) fn new(write: F) -> Self {
        Self {
            write: Cell::new(Some(write)),
            kept: Cell::new(None),
            withdrawn: Cell::new(false),
            panic: Cell::new(None),
        }
    }

    /// For a record whose closure has been called already.
    #[cold]
    fn fill_again(&self, value: &mut [u8]) -> bool {
        let kept = self.kept.take();
        match &kept {
            Some(kept) => value.copy_from_slice(kept),
            None => value.fill(0),
        }
        self.withdrawn.set(kept.is_none());
        kept.is_some()
    }
}

#[doc(hidden)]
impl<F: FnOnce(&mut [u8]) -> bool> Fill for InPlace<F> {
    #[inline(always)]
    fn has_closure() -> bool {
        true
    }

    #[inline(always)]
    fn fill(&self, value: &mut [u8]) -> bool {
        let Some(write) = self.write.take() else { return self.fill_again(value) };
        let zero_and_write = AssertUnwindSafe(move || {
            // These bytes may still hold earlier records, which the closure must not see or send again.
            // Zeroing them here lets the compiler leave out all that the closure overwrites.
            value.fill(0);
            write(value)
        });
        let kept = catch_unwind(zero_and_write).unwrap_or_else(|panic| {
            self.panic.set(Some(panic));
            false
        });
        self.withdrawn.set(!kept);
        kept
    }

    #[inline(always)]
    fn was_withdrawn(&self) -> bool {
        self.withdrawn.get() && self.panic.take().is_none_or(|panic| resume_unwind(panic))
    }

    fn keep(&self, value: &mut Vec<u8>) {
        self.kept.set(Some(std::mem::take(value)));
    }
}

impl<F> fmt::Debug for InPlace<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InPlace").finish_non_exhaustive()
    }
}

/// Who is to hear a record's outcome. A claim keeps this of its record until the commit.
#[derive(Debug)]
pub(crate) struct Hearers {
    token: Option<u64>,
    queue: QueueId,
    callback: Option<Box<Callback>>,
}

impl Hearers {
    pub(crate) const NOBODY: Self = Self { token: None, queue: QueueId::OWN, callback: None };

    /// It takes the record's callback.
    #[inline(always)]
    pub(crate) fn of<W: ?Sized>(record: &Record<'_, W>) -> Self {
        Self { token: record.token, queue: record.queue.get(), callback: record.callback.take() }
    }

    /// A record with all that a delivery tag stores, which of a key is only its length.
    #[inline(always)]
    pub(crate) fn into_record(self, key: Option<&[u8]>, value_len: usize) -> Record<'_> {
        // Every field is named, so that a new one cannot be forgotten here.
        Record {
            key,
            value: Value::InPlace(value_len),
            headers: Default::default(),
            timestamp: None,
            partition: None,
            token: self.token,
            queue: self.queue.into(),
            has_callback: self.callback.is_some(),
            callback: self.callback.into(),
            writer: (),
        }
    }
}

impl<'a, W> Record<'a, W> {
    /// The same record with another value.
    pub(crate) fn with_value<V>(self, value: Value<'a>, writer: V) -> Record<'a, V> {
        let Self {
            key, headers, timestamp, partition, token, queue, callback, has_callback, ..
        } = self;
        Record {
            key,
            value,
            headers,
            timestamp,
            partition,
            token,
            queue,
            callback,
            has_callback,
            writer,
        }
    }
}
