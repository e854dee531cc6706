//! Settings and callbacks, and starting a producer from them.

use std::ffi::c_char;
use std::sync::{Mutex, PoisonError};

use kuring::Builder;

use crate::pointers::{borrow, free, hand_out, optional_text, slice, text};
use crate::producer::kuring_producer;
use crate::status::{Problem, guard, kuring_status};

/// The settings and the callbacks of a producer that is not started yet.
#[derive(Debug)]
pub struct kuring_builder(Mutex<Builder>);

impl kuring_builder {
    pub(crate) fn change(&self, change: impl FnOnce(Builder) -> Builder) {
        // The old one is dropped outside the lock, because that may call a `kuring_release`.
        let _replaced = {
            let mut builder = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let changed = change(builder.clone());
            std::mem::replace(&mut *builder, changed)
        };
    }

    pub(crate) fn get(&self) -> Builder {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// One of the settings in docs/settings.md.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct kuring_setting {
    /// Such as "bootstrap.servers".
    pub key: *const c_char,
    /// Such as "localhost:9092".
    pub value: *const c_char,
}

/// Starts a producer from a properties file, unless that is NULL, and then from `count` settings.
/// It does not wait for the cluster.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_producer_new(
    properties_file: *const c_char,
    settings: *const kuring_setting,
    count: usize,
    producer: *mut *mut kuring_producer,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe { hand_out(producer, || plain(builder(properties_file, settings, count)?)) }
}

/// The same for a producer that sends only in transactions. It needs a transactional.id, and begins
/// at once to fence every earlier producer with that id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_producer_new_transactional(
    properties_file: *const c_char,
    settings: *const kuring_setting,
    count: usize,
    producer: *mut *mut kuring_producer,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe { hand_out(producer, || transactional(builder(properties_file, settings, count)?)) }
}

/// Takes what kuring_producer_new does, for a producer that needs callbacks too, or that you drive.
/// The settings are checked when it is built.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_builder_new(
    properties_file: *const c_char,
    settings: *const kuring_setting,
    count: usize,
    builder: *mut *mut kuring_builder,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        hand_out(builder, || {
            Ok(kuring_builder(self::builder(properties_file, settings, count)?.into()))
        })
    }
}

/// Gives one more setting. A later value for a key replaces an earlier one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_builder_set(
    builder: *const kuring_builder,
    key: *const c_char,
    value: *const c_char,
) -> kuring_status {
    guard(|| {
        // SAFETY: the contract.
        let (builder, key, value) = unsafe { (borrow(builder)?, text(key)?, text(value)?) };
        builder.change(|builder| builder.set(key, value));
        Ok(())
    })
}

/// As kuring_producer_new. The builder can be used again, and its producers share its callbacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_build(
    builder: *const kuring_builder,
    producer: *mut *mut kuring_producer,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe { hand_out(producer, || plain(borrow(builder)?.get())) }
}

/// As kuring_producer_new_transactional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_build_transactional(
    builder: *const kuring_builder,
    producer: *mut *mut kuring_producer,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe { hand_out(producer, || transactional(borrow(builder)?.get())) }
}

/// Frees a builder, or NULL. Its producers go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_builder_free(builder: *mut kuring_builder) {
    // SAFETY: the contract.
    unsafe { free(builder) }
}

fn plain(builder: Builder) -> Result<kuring_producer, Problem> {
    let (producer, outcomes) = builder.build_polled()?;
    Ok(kuring_producer::plain(producer, outcomes))
}

fn transactional(builder: Builder) -> Result<kuring_producer, Problem> {
    Ok(kuring_producer::transactional(builder.build_transactional()?))
}

unsafe fn builder(
    properties_file: *const c_char,
    settings: *const kuring_setting,
    count: usize,
) -> Result<Builder, Problem> {
    // SAFETY: the contract.
    let (path, settings) = unsafe { (optional_text(properties_file)?, slice(settings, count)?) };
    let builder =
        path.into_iter().try_fold(kuring::Producer::builder(""), Builder::properties_file)?;
    settings.unwrap_or_default().iter().try_fold(builder, |builder, setting| {
        // SAFETY: the contract.
        Ok(unsafe { builder.set(text(setting.key)?, text(setting.value)?) })
    })
}
