//! Reads and sets the CPUs and the scheduling policy of threads. Only Linux can, so elsewhere every
//! set of CPUs is empty.

use std::collections::BTreeSet;

use kuring_core::config::CpuList;

#[cfg(not(target_os = "linux"))]
pub(super) use elsewhere::*;
#[cfg(target_os = "linux")]
pub(super) use linux::*;

pub(super) type Cpus = BTreeSet<usize>;

/// How many CPUs the C library's sets hold.
pub(super) const CPUS_MAX: usize = 1024;

pub(super) fn listed(list: &CpuList) -> Cpus {
    (0..CPUS_MAX).filter(|cpu| list.contains(*cpu)).collect()
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod linux {
    use std::os::unix::thread::JoinHandleExt;
    use std::sync::OnceLock;
    use std::thread::JoinHandle;
    use std::{io, mem};

    use libc::{SCHED_FIFO, SCHED_OTHER, SCHED_RR, c_int, cpu_set_t, sched_param};
    use rustix::thread::{CpuSet, sched_getaffinity};

    use super::{CPUS_MAX, Cpus};

    static AT_START: OnceLock<CpuSet> = OnceLock::new();

    /// Linux has no affinity for a process, only for each thread. Once the main thread has pinned
    /// itself, the set that the process was given can no longer be read, so it is read at load.
    // SAFETY: `.init_array` must hold pointers to C functions, and this is one. The loader calls it
    // once, before `main`. It makes one system call and stores the answer, so it needs nothing that
    // Rust's runtime sets up.
    #[unsafe(link_section = ".init_array")]
    #[used]
    static RECORD_AT_START: extern "C" fn() = {
        extern "C" fn record() {
            if let Ok(set) = sched_getaffinity(None) {
                AT_START.get_or_init(|| set);
            }
        }
        record
    };

    pub(in crate::sys) fn of_this_thread() -> Cpus {
        members(sched_getaffinity(None).ok())
    }

    /// The CPUs that the process started with, and any that its main thread has been given since.
    /// A main thread with one CPU is pinned, perhaps to an isolated core, which is not for others.
    pub(in crate::sys) fn of_process() -> Cpus {
        let main = sched_getaffinity(Some(rustix::process::getpid())).ok();
        &members(AT_START.get().copied()) | &members(main.filter(|set| set.count() > 1))
    }

    fn members(set: Option<CpuSet>) -> Cpus {
        (0..CPUS_MAX).filter(|cpu| set.as_ref().is_some_and(|set| set.is_set(*cpu))).collect()
    }

    /// Lets `thread` run only on those of `cpus` that the kernel allows, and returns them.
    pub(in crate::sys) fn confine(thread: &JoinHandle<()>, cpus: &Cpus) -> io::Result<Cpus> {
        let (thread, len) = (thread.as_pthread_t() as libc::pthread_t, size_of::<cpu_set_t>());
        // SAFETY: a `cpu_set_t` is plain integers with a bit for each of `CPUS_MAX`, and `len` is
        // its size. The thread's id is valid, because its handle has not been joined or dropped.
        unsafe {
            let mut set: cpu_set_t = mem::zeroed();
            cpus.range(..CPUS_MAX).for_each(|cpu| libc::CPU_SET(*cpu, &mut set));
            check(libc::pthread_setaffinity_np(thread, len, &raw const set))?;
            check(libc::pthread_getaffinity_np(thread, len, &raw mut set))?;
            Ok((0..CPUS_MAX).filter(|cpu| libc::CPU_ISSET(*cpu, &set)).collect())
        }
    }

    /// Gives `thread` the ordinary policy, if it has inherited a real-time one from the caller.
    pub(in crate::sys) fn leave_real_time(thread: &JoinHandle<()>) -> io::Result<()> {
        // The kernel is asked, because musl has no such function and glibc's threads cache theirs.
        // SAFETY: the call takes only a thread's id, of which 0 is the caller's.
        let policy = unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) };
        if !matches!(policy as c_int, SCHED_FIFO | SCHED_RR) {
            return Ok(());
        }
        let thread = thread.as_pthread_t() as libc::pthread_t;
        // SAFETY: a `sched_param` is plain integers, and the ordinary policy takes priority 0. The
        // thread's id is valid, because its handle has not been joined or dropped.
        unsafe {
            let priority: sched_param = mem::zeroed();
            check(libc::pthread_setschedparam(thread, SCHED_OTHER, &raw const priority))
        }
    }

    fn check(code: c_int) -> io::Result<()> {
        if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use std::io;
    use std::thread::JoinHandle;

    use super::Cpus;

    pub(in crate::sys) fn of_this_thread() -> Cpus {
        Cpus::new()
    }

    pub(in crate::sys) fn of_process() -> Cpus {
        Cpus::new()
    }

    pub(in crate::sys) fn confine(_: &JoinHandle<()>, _: &Cpus) -> io::Result<Cpus> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "threads can be pinned only on Linux"))
    }

    pub(in crate::sys) fn leave_real_time(_: &JoinHandle<()>) -> io::Result<()> {
        Ok(())
    }
}
