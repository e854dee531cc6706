//! A value that is replaced rarely and read with one load: no lock and no reference count.
//!
//! Replaced values are kept until the cell is dropped, so a reader can never be left dangling.
//! That suits a topic's partition table, which is replaced only when its length changes.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use crate::base::sync::atomic::AtomicPtr;
use crate::base::sync::atomic::Ordering::{Acquire, Release};
use crate::base::sync::{Mutex, lock};

#[derive(Debug)]
pub(crate) struct Published<T> {
    current: AtomicPtr<T>,
    /// Every value that was ever published. Readers never take this lock.
    all: Mutex<Vec<Arc<T>>>,
    shares: PhantomData<Arc<T>>,
}

impl<T> Published<T> {
    pub(crate) fn new() -> Self {
        Self {
            current: AtomicPtr::new(ptr::null_mut()),
            all: Mutex::default(),
            shares: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&T> {
        // SAFETY: the pointer is null, or points into an `Arc` that `all` holds until `self` is
        // dropped and that is never written to. This load pairs with the store in `publish`, so the
        // value is fully built.
        unsafe { self.current.load(Acquire).as_ref() }
    }

    /// Publishes an earlier value that satisfies `is_wanted`, or else a new one from `make`. So
    /// switching between two values costs no more memory.
    pub(crate) fn publish(&self, is_wanted: impl Fn(&T) -> bool, make: impl FnOnce() -> T) {
        let mut all = lock(&self.all);
        let index = all.iter().position(|value| is_wanted(value)).unwrap_or_else(|| {
            all.push(Arc::new(make()));
            all.len() - 1
        });
        self.current.store(Arc::as_ptr(&all[index]).cast_mut(), Release);
    }
}
