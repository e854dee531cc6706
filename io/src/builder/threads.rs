//! The builder's hook for the start of each thread.

use std::sync::Arc;

use super::Builder;

impl Builder {
    /// Calls `hook` on each thread that the producer starts, with the thread's name, such as
    /// `kuring-sender` or `kuring-dns`.
    ///
    /// It runs after the thread has been given its CPUs and its scheduling policy, and before any of
    /// its work. So whatever the hook sets stays. If it panics, that is logged and the thread goes on.
    /// `build` waits for the sender's call, and other threads start at any time.
    ///
    /// The timer and a Schema Registry's threads serve the whole process. They call the hook of the
    /// oldest open producer that has one.
    ///
    /// ```
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// let (tell, started) = std::sync::mpsc::channel();
    /// let producer = kuring::Producer::builder(cluster.bootstrap())
    ///     .on_thread_start(move |name| drop(tell.send(name.to_owned())))
    ///     .build()?;
    /// assert_eq!(started.recv()?, "kuring-sender");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_thread_start(mut self, hook: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.start_hook = Some(Arc::new(hook));
        self
    }
}
