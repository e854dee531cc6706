//! The context of a callback that kuring keeps.

use std::ffi::c_void;

/// Frees a callback's context. It is called once, on any thread, when the callback will not be called
/// again. That may be after kuring_producer_free has returned, since a call that blocks is not waited
/// for. If the function that was given the context fails, it is called at once.
pub type kuring_release = Option<unsafe extern "C" fn(context: *mut c_void)>;

pub(crate) struct Context {
    pointer: *mut c_void,
    release: kuring_release,
}

// SAFETY: each function that takes a context says that kuring's threads use it.
unsafe impl Send for Context {}
// SAFETY: likewise.
unsafe impl Sync for Context {}

impl Context {
    /// `release` must be safe to call once with `pointer`.
    pub(crate) unsafe fn new(pointer: *mut c_void, release: kuring_release) -> Self {
        Self { pointer, release }
    }

    pub(crate) fn pointer(&self) -> *mut c_void {
        self.pointer
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the promise made to `new`.
            unsafe { release(self.pointer) };
        }
    }
}
