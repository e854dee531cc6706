//! C's pointers as Rust's references. Each function needs the crate's contract to hold.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, TryLockError};

use crate::status::{Problem, guard};

const NULL: Problem = Problem::Misuse("a pointer that is needed is NULL");

pub(crate) unsafe fn borrow<'a, T>(pointer: *const T) -> Result<&'a T, Problem> {
    // SAFETY: the contract.
    unsafe { pointer.as_ref() }.ok_or(NULL)
}

/// Nothing else may use the value during the call.
pub(crate) unsafe fn borrow_mut<'a, T>(pointer: *mut T) -> Result<&'a mut T, Problem> {
    // SAFETY: the contract.
    unsafe { pointer.as_mut() }.ok_or(NULL)
}

/// The place for a result, which need not hold a value yet.
pub(crate) unsafe fn place<'a, T>(pointer: *mut T) -> Result<&'a mut MaybeUninit<T>, Problem> {
    // SAFETY: the contract.
    unsafe { borrow_mut(pointer.cast()) }
}

/// Gives a result that the caller may decline with null.
pub(crate) unsafe fn put<T>(pointer: *mut T, value: T) {
    // SAFETY: the contract.
    if let Ok(place) = unsafe { place(pointer) } {
        place.write(value);
    }
}

/// What a handle holds for one thread at a time, or `None` while it is in use.
pub(crate) fn try_lock<T>(mutex: &Mutex<T>) -> Result<Option<MutexGuard<'_, T>>, Problem> {
    match mutex.try_lock() {
        Ok(guard) => Ok(Some(guard)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Poisoned(_)) => Err(Problem::Panic),
    }
}

/// Null stands for none, whose length must be 0.
pub(crate) unsafe fn slice<'a, T>(start: *const T, len: usize) -> Result<Option<&'a [T]>, Problem> {
    if len > isize::MAX as usize / size_of::<T>() {
        Err(Problem::Misuse("a length is larger than memory; was it negative?"))
    } else if start.is_null() {
        (len == 0)
            .then_some(None)
            .ok_or(Problem::Misuse("a pointer is NULL, and its length is not 0"))
    } else {
        // SAFETY: the contract, and the checks above.
        Ok(Some(unsafe { std::slice::from_raw_parts(start, len) }))
    }
}

pub(crate) unsafe fn optional_text<'a>(start: *const c_char) -> Result<Option<&'a str>, Problem> {
    // SAFETY: by the contract, text that is not null ends in NUL.
    let text = (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) });
    text.map(CStr::to_str).transpose().map_err(|_| Problem::Misuse("a string is not UTF-8"))
}

pub(crate) unsafe fn text<'a>(start: *const c_char) -> Result<&'a str, Problem> {
    // SAFETY: the contract.
    unsafe { optional_text(start) }?.ok_or(NULL)
}

/// Gives the caller a new handle, or null if `make` fails.
pub(crate) unsafe fn hand_out<T>(
    handle: *mut *mut T,
    make: impl FnOnce() -> Result<T, Problem>,
) -> crate::kuring_status {
    guard(|| {
        // SAFETY: the contract.
        let place = unsafe { place(handle) }?.write(std::ptr::null_mut());
        *place = Box::into_raw(Box::new(make()?));
        Ok(())
    })
}

pub(crate) unsafe fn free<T>(handle: *mut T) {
    guard(|| {
        // SAFETY: by the contract, `hand_out` made it and nothing else uses it any more.
        drop((!handle.is_null()).then(|| unsafe { Box::from_raw(handle) }));
        Ok(())
    });
}
