//! The monotonic clock and the wall clock. The core reads neither, so that tests can give it any
//! time.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
use std::arch::asm;
use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Instant, SystemTime};

use kuring_core::accumulator::Caller;
use kuring_core::base::time::Time;

/// Building a producer reads this first, so no send ever initializes it.
static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
static NEXT_THREAD_NUMBER: AtomicUsize = AtomicUsize::new(1);

// These are constant and have no destructor, so a thread's first use allocates nothing.
thread_local! {
    static THREAD_NUMBER: Cell<usize> = const { Cell::new(0) };
    static LAST_READING: Cell<Reading> = const { Cell::new(Reading { millis: 0, at_tick: 0, good_for_ticks: 0 }) };
}

/// A reading of the wall clock, and for how many ticks of the cycle counter it stays true.
#[derive(Clone, Copy)]
struct Reading {
    millis: i64,
    at_tick: u64,
    good_for_ticks: u64,
}

pub(crate) fn now() -> Time {
    Time::ZERO + ORIGIN.elapsed()
}

/// Gives the accumulator the clocks and the number of the thread that calls `send`.
pub(crate) struct ThisThread;

impl Caller for ThisThread {
    /// Reading the wall clock costs more than the rest of a send, and the kernel's coarse clock is
    /// wrong by up to a scheduler tick. So the last reading is reused until the CPU's cycle counter
    /// says that the millisecond may have changed.
    #[inline(always)]
    fn unix_millis(&self) -> i64 {
        let last = LAST_READING.get();
        match ticks() {
            Some(tick) if tick.wrapping_sub(last.at_tick) < last.good_for_ticks => last.millis,
            tick => read_wall_clock(tick.unwrap_or(0)),
        }
    }

    fn now(&self) -> Time {
        now()
    }

    #[inline(always)]
    fn thread_number(&self) -> usize {
        if THREAD_NUMBER.get() == 0 {
            THREAD_NUMBER.set(NEXT_THREAD_NUMBER.fetch_add(1, Ordering::Relaxed));
        }
        THREAD_NUMBER.get()
    }
}

/// Adds what a send on this thread writes to here.
#[cfg(target_os = "linux")]
pub(super) fn trace(footprint: &mut kuring_core::accumulator::Footprint) {
    footprint.add(&NEXT_THREAD_NUMBER);
    THREAD_NUMBER.with(|number| footprint.add(number));
    LAST_READING.with(|reading| footprint.add(reading));
}

fn read_wall_clock(at_tick: u64) -> i64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let nanos_left = 1_000_000 - since_epoch.subsec_nanos() % 1_000_000;
    let millis = since_epoch.as_millis() as i64;
    let good_for_ticks = u64::from(nanos_left) * ticks_a_second_min() / 1_000_000_000;
    LAST_READING.set(Reading { millis, at_tick, good_for_ticks });
    millis
}

/// The processor's counter, if it has one that a program may read.
#[inline(always)]
fn ticks() -> Option<u64> {
    // SAFETY: every x86-64 processor has this instruction, and it touches no memory.
    #[cfg(target_arch = "x86_64")]
    return Some(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(target_arch = "aarch64")]
    {
        let count;
        // SAFETY: Linux, macOS and FreeBSD let programs read the virtual counter, or emulate the
        // read where a processor's is faulty. It touches no memory.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) count, options(nostack, preserves_flags)) };
        Some(count)
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    None
}

/// No x86-64 counter is slower than 500 MHz. Assuming so needs no calibration, and on a faster one
/// costs only a few dozen extra readings in a millisecond.
#[cfg(not(target_arch = "aarch64"))]
fn ticks_a_second_min() -> u64 {
    500_000_000
}

/// Arm's counters run at anything from a few MHz to 1 GHz, and a register says which. Half of that
/// allows for a wall clock that is being slewed, at the price of some 15 readings in a millisecond.
#[cfg(target_arch = "aarch64")]
fn ticks_a_second_min() -> u64 {
    let hertz: u64;
    // SAFETY: a program that may read the counter may read its frequency. It touches no memory.
    unsafe { asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nomem, nostack, preserves_flags)) };
    u64::from(hertz as u32) / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cached_clock_is_never_a_millisecond_behind() {
        let precise = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        for _ in 0..500_000 {
            let (before, cached, after) = (precise(), ThisThread.unix_millis(), precise());
            assert!((before..=after).contains(&cached), "{cached} is outside {before}..={after}");
        }
    }

    #[test]
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    fn the_counter_is_at_least_as_fast_as_assumed() {
        let (first, began) = (ticks().unwrap(), Instant::now());
        std::thread::sleep(std::time::Duration::from_millis(20));
        let (elapsed, last) = (began.elapsed(), ticks().unwrap());
        let assumed = elapsed.as_secs_f64() * ticks_a_second_min() as f64;
        assert!(0.0 < assumed && assumed <= (last - first) as f64, "{assumed}, {first}..{last}");
    }
}
