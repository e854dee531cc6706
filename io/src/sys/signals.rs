//! Keeps the library's threads from taking a signal that is meant for the host.
//!
//! The kernel gives a process's signal to any thread that does not block it. A host that blocks
//! SIGTERM to `sigwait` for it would be killed through one of ours, and one that counts on a signal
//! to interrupt its own system call would never wake.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::ptr;

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, c_int, sigset_t};

/// The signals that a thread's own instruction raises. Blocking them would not stop them, but would
/// skip the handlers that report a crash or a stack overflow.
const SYNCHRONOUS: [c_int; 7] = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];

/// Holds the thread's earlier mask, and restores it when dropped.
pub(super) struct SignalsBlocked(sigset_t);

impl SignalsBlocked {
    pub(super) fn on_this_thread() -> io::Result<Self> {
        let (mut blocked, mut earlier) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
        // SAFETY: both pointers are to sets on this stack. A `sigset_t` is plain integers, so one
        // that starts zeroed is initialized, however much of it these calls write.
        unsafe {
            libc::sigfillset(blocked.as_mut_ptr());
            for signal in SYNCHRONOUS {
                libc::sigdelset(blocked.as_mut_ptr(), signal);
            }
            match libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), earlier.as_mut_ptr()) {
                0 => Ok(Self(earlier.assume_init())),
                code => Err(io::Error::from_raw_os_error(code)),
            }
        }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: `self.0` is the initialized mask that `pthread_sigmask` returned earlier. The
        // last argument may be null, which means that the old mask is not wanted.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.0, ptr::null_mut()) };
    }
}
