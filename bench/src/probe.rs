//! What Linux tells of a process from outside, in the same way whatever its language.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::child::Child;

/// User and system time of all its threads, io_uring's workers included.
#[cfg(target_os = "linux")]
pub(crate) fn cpu_ns(process: u32) -> Result<u64> {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(process as i32))?;
    Ok(std::time::Duration::from(clock.now()?).as_nanos() as u64)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn cpu_ns(_: u32) -> Result<u64> {
    anyhow::bail!("the side-by-side benchmark needs Linux")
}

/// The time of its first thread alone.
pub(crate) fn main_thread_cpu_ns(process: u32) -> Result<u64> {
    let times = fs::read_to_string(format!("/proc/{process}/schedstat"))?;
    Ok(times.split(' ').next().unwrap_or_default().parse()?)
}

/// How often its living threads have left a CPU, by choice or not.
pub(crate) fn context_switches(process: u32) -> Result<u64> {
    let mut total = 0;
    for thread in fs::read_dir(format!("/proc/{process}/task"))? {
        // The thread may have ended meanwhile.
        let status = fs::read_to_string(thread?.path().join("status")).unwrap_or_default();
        for (_, count) in status.lines().filter_map(|line| line.split_once("ctxt_switches:")) {
            total += count.trim().parse::<u64>()?;
        }
    }
    Ok(total)
}

/// The most memory that it has had resident.
pub(crate) fn peak_resident_mib(process: u32) -> Result<f64> {
    Ok(status(process, "VmHWM")?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

/// The highest CPU that this process may run on.
pub(crate) fn last_cpu() -> Result<String> {
    let list = status(std::process::id(), "Cpus_allowed_list")?;
    Ok(list.rsplit([',', '-']).next().unwrap_or_default().to_owned())
}

fn status(process: u32, field: &str) -> Result<String> {
    let path = format!("/proc/{process}/status");
    let status = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Ok(value.with_context(|| format!("{path} has no {field}"))?.trim().to_owned())
}

/// Counts the system calls of all a process's threads, by the kernel's tracepoint.
pub(crate) struct SystemCalls(Child);

impl SystemCalls {
    const EVENT: &str = "raw_syscalls:sys_enter";

    /// Whether `perf` is installed, and may read the tracepoint.
    pub(crate) fn can_be_counted() -> bool {
        let trial = Command::new("perf").args(["stat", "-e", Self::EVENT, "true"]).output();
        trial.is_ok_and(|trial| trial.status.success())
    }

    pub(crate) fn start(process: u32) -> Result<Self> {
        // perf counts for as long as its command runs.
        let mut perf = Command::new("perf");
        perf.args(["stat", "-x,", "--log-fd=1", "-e", Self::EVENT, "-p", &process.to_string()]);
        let mut perf = Child::spawn("perf", perf.args(["--", "sh", "-c", "echo; exec cat"]))?;
        perf.read_line()?;
        Ok(Self(perf))
    }

    pub(crate) fn stop(mut self) -> Result<u64> {
        let output = self.0.finish()?;
        let count = output.split(',').next().unwrap_or_default().trim().parse();
        count.with_context(|| format!("perf reported {output:?}"))
    }
}

pub(crate) fn machine() -> String {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, name)| name.trim());
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    let kernel = nix::sys::utsname::uname().map_or(std::env::consts::OS.to_owned(), |system| {
        format!("{} {}", system.sysname().display(), system.release().display())
    });
    format!("{model}, {cpus} CPUs, {kernel}")
}
