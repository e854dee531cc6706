//! What can be seen only through Linux's /proc, and the means of looking.

mod buffer_files;
mod compressing;
mod driving;
mod fallback;
mod forking;
mod idling;
mod leaks;
mod long_outage;
mod page_faults;
mod pinning;
mod signals;
mod sockets;
mod timer;
mod waiting;

use std::path::PathBuf;

use std::fs;
use std::time::Duration;

use crate::support::alone;

/// A thread of this process.
struct Task(PathBuf);

impl Task {
    fn current() -> Self {
        Self(fs::canonicalize("/proc/thread-self").unwrap())
    }

    fn all() -> impl Iterator<Item = Self> {
        fs::read_dir("/proc/self/task").unwrap().map(|entry| Self(entry.unwrap().path()))
    }

    /// The sender thread of the only producer.
    fn sender() -> Self {
        let senders = || Self::all().filter(|task| task.status("Name") == "kuring-sender");
        // A thread is listed for a moment after it has been joined.
        crate::support::wait_until("there is one sender", || senders().count() == 1);
        senders().next().unwrap()
    }

    /// A field of its `status` file, or nothing if the thread has ended.
    fn status(&self, field: &str) -> String {
        let status = fs::read_to_string(self.0.join("status")).unwrap_or_default();
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap_or_default().trim().to_owned()
    }

    /// A field of its `status` file that is a size.
    fn kilobytes(&self, field: &str) -> u64 {
        self.status(field).trim_end_matches(" kB").parse().unwrap()
    }

    fn cpu_time(&self) -> Duration {
        let figures = fs::read_to_string(self.0.join("schedstat")).unwrap();
        Duration::from_nanos(figures.split(' ').next().unwrap().parse().unwrap())
    }

    /// The CPUs that it may run on, as in `0-3,8`.
    fn cpus(&self) -> String {
        self.status("Cpus_allowed_list")
    }

    fn is_asleep(&self) -> bool {
        self.status("State").starts_with('S')
    }

    /// How often it has given up its CPU unforced.
    fn sleeps(&self) -> u64 {
        self.status("voluntary_ctxt_switches").parse().unwrap()
    }
}
