//! The hook that runs when one of kuring's threads starts.

use std::ffi::{c_char, c_void};

use crate::builder::kuring_builder;
use crate::context::{Context, kuring_release};
use crate::pointers::borrow;
use crate::status::{Problem, guard, kuring_status};
use crate::text::c_string;

/// Runs on a new thread. `name` is the thread's, such as "kuring-sender", and is good until it returns.
pub type kuring_thread_hook =
    Option<unsafe extern "C" fn(context: *mut c_void, name: *const c_char)>;

/// Has each of the producer's threads call `hook` before its work, for instance to set its priority.
/// Several may do so at once. `release` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_builder_on_thread_start(
    builder: *const kuring_builder,
    hook: kuring_thread_hook,
    context: *mut c_void,
    release: kuring_release,
) -> kuring_status {
    guard(|| {
        // SAFETY: the contract, and the caller gave the function that frees this context.
        let (context, builder) = unsafe { (Context::new(context, release), borrow(builder)?) };
        let hook = hook.ok_or(Problem::Misuse("the hook is NULL"))?;
        // SAFETY: the caller gave a function of this type, and the context that it expects.
        let run = move |name: &str| unsafe { hook(context.pointer(), c_string(&name).as_ptr()) };
        builder.change(|builder| builder.on_thread_start(run));
        Ok(())
    })
}
