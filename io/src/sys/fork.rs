//! Detects forks, so that a child process neither waits for its parent's threads nor takes their
//! locks.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::LazyLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::{io, ptr};

use kuring_core::base::fork::Origin;

/// Registers, once, a handler that counts forks. Each send compares that count, because asking for
/// the process id would be a system call.
pub(crate) fn watch() -> io::Result<()> {
    extern "C" fn in_child() {
        kuring_core::base::fork::enter_child();
    }
    // SAFETY: in the child of a threaded process, a handler may do only what is async-signal-safe.
    // This one only adds to an atomic.
    static CODE: LazyLock<i32> =
        LazyLock::new(|| unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    if *CODE == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(*CODE)) }
}

/// A static that starts from its default again in the child of each fork, once [`watch`] has been
/// called. A `OnceLock` would not do, since a fork may copy it while another thread holds it.
pub(crate) struct PerProcess<T: 'static>(AtomicPtr<(Origin, T)>, PhantomData<&'static T>);

impl<T: Default + Sync> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    pub(crate) fn get(&self) -> &'static T {
        loop {
            let current = self.0.load(Acquire);
            // SAFETY: the pointer is null, or came from `Box::into_raw` below. A box that has been
            // stored is never freed and never borrowed mutably. The exchange that stored it has
            // release ordering, so this acquiring load sees its contents.
            match unsafe { current.as_ref() } {
                Some((origin, value)) if !origin.is_a_parent() => return value,
                _ => {
                    let fresh = Box::into_raw(Box::new((Origin::here(), T::default())));
                    if self.0.compare_exchange(current, fresh, AcqRel, Acquire).is_err() {
                        // SAFETY: `fresh` came from `Box::into_raw` just above. The exchange
                        // failed, so no other thread has the pointer.
                        drop(unsafe { Box::from_raw(fresh) });
                    }
                }
            }
        }
    }
}
