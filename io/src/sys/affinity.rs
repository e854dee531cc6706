//! CPU affinity of the library's threads: pinning the sender to `sender.cpu`, and freeing the other
//! threads from a pin that they inherited.

use kuring_core::types::error::{ErrorKind, Failure};

fn cannot_pin(cpu: usize, why: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorKind::Config, format!("sender.cpu={cpu}: {why}"))
}

#[cfg(target_os = "linux")]
pub(crate) use linux::{pin, unpin};

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod linux {
    use std::sync::OnceLock;

    use kuring_core::types::error::Error;
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    use super::cannot_pin;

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

    /// Pins the calling thread.
    pub(crate) fn pin(cpu: usize) -> Result<(), Error> {
        let allowed = process_cpus();
        if !allowed.contains(&cpu) {
            return Err(
                cannot_pin(cpu, format!("this process may run only on CPUs {allowed:?}")).into()
            );
        }
        run_on(&[cpu]).map_err(|error| {
            let failure = cannot_pin(cpu, format!("the kernel refused: {error}"));
            failure.with_source(std::io::Error::from(error)).into()
        })
    }

    /// Frees the calling thread from a pin that it inherited.
    pub(crate) fn unpin() {
        if sched_getaffinity(None).is_ok_and(|inherited| inherited.count() == 1)
            && let Err(error) = run_on(&process_cpus())
        {
            tracing::warn!("a kuring thread stays on the one CPU that it inherited: {error}");
        }
    }

    /// The CPUs that the process started with, and any that its main thread has been given since.
    fn process_cpus() -> Vec<usize> {
        let main = sched_getaffinity(Some(rustix::process::getpid())).ok();
        let is_allowed =
            |cpu: &usize| main.iter().chain(AT_START.get()).any(|set| set.is_set(*cpu));
        (0..CpuSet::MAX_CPU).filter(is_allowed).collect()
    }

    fn run_on(cpus: &[usize]) -> rustix::io::Result<()> {
        let mut set = CpuSet::new();
        cpus.iter().for_each(|cpu| set.set(*cpu));
        sched_setaffinity(None, &set)
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn pin(cpu: usize) -> Result<(), kuring_core::types::error::Error> {
    Err(cannot_pin(cpu, "threads can be pinned only on Linux").into())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn unpin() {}
