//! Hearing of forks, so that a child's copy of a producer gives errors instead of waiting.
#![allow(unsafe_code)]

use std::io;
use std::sync::LazyLock;

pub(crate) fn watch() -> io::Result<()> {
    extern "C" fn in_child() {
        kuring_core::fork::enter_child();
    }
    // SAFETY: the handler only adds to an atomic, which a child of a threaded process may do.
    static CODE: LazyLock<i32> =
        LazyLock::new(|| unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    if *CODE == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(*CODE)) }
}
