//! A producer whose sender runs in the program's own loop.

use std::cell::{Cell, RefCell, RefMut};
use std::ffi::c_int;
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use kuring::{Builder, Driver};

use crate::builder::kuring_builder;
use crate::pointers::{borrow, place, put};
use crate::producer::kuring_producer;
use crate::status::{Problem, guard, kuring_status};

/// The sender of a producer that has no thread for it. Only the thread that built it may use it or
/// free it, and any other gets KURING_MISUSE. Any thread may use the producer.
///
/// On the driver's thread, a call that waits, such as kuring_flush, runs turns meanwhile.
#[derive(Debug)]
pub struct kuring_driver {
    thread: u64,
    driver: RefCell<Driver>,
}

impl kuring_driver {
    /// `Driver` is not `Send`, and this is the only way to it.
    fn get(&self) -> Result<RefMut<'_, Driver>, Problem> {
        if self.thread != this_thread() {
            return Err(Problem::Misuse(
                "a driver belongs to the thread that built it; build it on the thread that runs it",
            ));
        }
        let busy =
            "the driver is in a turn, as when it calls the logger; make the call after the turn";
        self.driver.try_borrow_mut().map_err(|_| Problem::Misuse(busy))
    }
}

/// Like kuring_build, but starts no sender thread. The calling thread does that work, by calling
/// kuring_driver_turn. The producer and the driver may be freed in either order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_build_driven(
    builder: *const kuring_builder,
    producer: *mut *mut kuring_producer,
    driver: *mut *mut kuring_driver,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        build(builder, producer, driver, |builder| {
            let (producer, outcomes, driver) = builder.build_polled_driven()?;
            Ok((kuring_producer::plain(producer, outcomes), driver))
        })
    }
}

/// The same for kuring_build_transactional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_build_transactional_driven(
    builder: *const kuring_builder,
    producer: *mut *mut kuring_producer,
    driver: *mut *mut kuring_driver,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        build(builder, producer, driver, |builder| {
            let (producer, driver) = builder.build_transactional_driven()?;
            Ok((kuring_producer::transactional(producer), driver))
        })
    }
}

/// Sends what is ready, waits up to `timeout_ns` for something to happen, and queues the outcomes that
/// have come. It may return early, and with 0 or less it never sleeps. It returns KURING_CLOSED once
/// the producer has closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_driver_turn(
    driver: *const kuring_driver,
    timeout_ns: i64,
) -> kuring_status {
    guard(|| {
        let timeout = Duration::from_nanos(timeout_ns.try_into().unwrap_or(0));
        // SAFETY: the contract.
        let is_open = unsafe { borrow(driver) }?.get()?.turn(timeout);
        is_open.then_some(()).ok_or(Problem::Closed)
    })
}

/// Gives the one descriptor to wait on for reading, by level or by edge. It stays the same until the
/// driver is freed. Never read it or close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_driver_fd(
    driver: *const kuring_driver,
    fd: *mut c_int,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let fd = place(fd)?.write(-1);
        *fd = borrow(driver)?.get()?.as_raw_fd();
        Ok(())
    })
}

/// Arms the descriptor, and gives how long this thread may sleep. Call it last before each wait of
/// your own loop, and kuring_driver_turn with 0 after that wait.
///
/// The descriptor becomes readable if a turn is needed sooner. A send from this thread makes no
/// system call and leaves it as it is, so after one, call this again before you sleep.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_driver_before_sleep(
    driver: *const kuring_driver,
    timeout_ns: *mut i64,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe { arm(driver, timeout_ns, Driver::before_sleep) }
}

/// The same for a callback of a loop that is not yours, such as Asio's or libuv's, where other code
/// runs before the thread sleeps. Its sends make the descriptor readable too, at the price of one
/// system call for the first of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_driver_before_await(
    driver: *const kuring_driver,
    timeout_ns: *mut i64,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe { arm(driver, timeout_ns, Driver::before_await) }
}

/// Frees a driver, or NULL. A producer that is not closed is first closed, which may take
/// request.timeout.ms. After an error the driver is not freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_driver_free(driver: *mut kuring_driver) -> kuring_status {
    guard(|| {
        // SAFETY: the contract.
        let Some(handle) = (unsafe { driver.as_ref() }) else { return Ok(()) };
        drop(handle.get()?);
        // SAFETY: by the contract `build` made it, and `get` has shown that this is its thread and
        // that no call further up the stack is using it.
        drop(unsafe { Box::from_raw(driver) });
        Ok(())
    })
}

unsafe fn build(
    builder: *const kuring_builder,
    producer: *mut *mut kuring_producer,
    driver: *mut *mut kuring_driver,
    start: impl FnOnce(Builder) -> Result<(kuring_producer, Driver), Problem>,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        put(producer, ptr::null_mut());
        put(driver, ptr::null_mut());
        let (producer, driver) = (place(producer)?, place(driver)?);
        let (made, sender) = start(borrow(builder)?.get())?;
        let sender = kuring_driver { thread: this_thread(), driver: sender.into() };
        producer.write(Box::into_raw(made.into()));
        driver.write(Box::into_raw(sender.into()));
        Ok(())
    })
}

unsafe fn arm(
    driver: *const kuring_driver,
    timeout_ns: *mut i64,
    arm: impl FnOnce(&mut Driver) -> Duration,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let timeout_ns = place(timeout_ns)?.write(0);
        *timeout_ns = arm(&mut *borrow(driver)?.get()?).as_nanos().try_into().unwrap_or(i64::MAX);
        Ok(())
    })
}

/// A number that no other thread ever has. `thread::current` would not do, because C++ destroys its
/// static objects after the thread's locals have gone.
fn this_thread() -> u64 {
    static NUMBERED: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(NUMBERED.fetch_add(1, Ordering::Relaxed) + 1);
    }
    NUMBER.get()
}
