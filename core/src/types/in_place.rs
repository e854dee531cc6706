//! Values that the application writes straight into the slab.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// The second parameter of a [`Record`](crate::types::record::Record): `()`, or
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
}

#[doc(hidden)]
impl<F: FnOnce(&mut [u8]) -> bool> Fill for InPlace<F> {
    fn fill(&self, value: &mut [u8]) -> bool {
        // These bytes may still hold earlier records, which the closure must not see or send again.
        value.fill(0);
        let write = || match self.write.take() {
            Some(write) => write(value),
            None => self.kept.take().map(|kept| value.copy_from_slice(&kept)).is_some(),
        };
        let kept = catch_unwind(AssertUnwindSafe(write)).unwrap_or_else(|panic| {
            self.panic.set(Some(panic));
            false
        });
        self.withdrawn.set(!kept);
        kept
    }

    #[inline]
    fn was_withdrawn(&self) -> bool {
        self.panic.take().map_or(self.withdrawn.get(), |panic| resume_unwind(panic))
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
