//! The fake monotonic clock, and the wall clock that follows it.

use kuring_core::accumulator::Caller;
use kuring_core::base::time::Time;

/// The time as one application thread sees it. It moves only when it is set.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// The monotonic time.
    pub now: Time,
    /// What the wall clock shows when `now` is zero. Changing it makes the wall clock jump.
    pub wall_origin_ms: i64,
    is_wall_stopped: bool,
    thread: usize,
}

impl Clock {
    /// A clock at [`Time::ZERO`], whose wall clock starts at `unix_millis`.
    pub fn starting_at(unix_millis: i64) -> Self {
        Self { now: Time::ZERO, wall_origin_ms: unix_millis, is_wall_stopped: false, thread: 0 }
    }

    /// A clock whose wall clock always shows `unix_millis`, so that timestamps are predictable.
    pub fn with_wall_stopped_at(unix_millis: i64) -> Self {
        Self { is_wall_stopped: true, ..Self::starting_at(unix_millis) }
    }

    /// The same time, as the [`Caller`] of the application thread with this number.
    pub fn on_thread(self, thread: usize) -> Self {
        Self { thread, ..self }
    }

    /// The milliseconds since [`Time::ZERO`].
    #[inline]
    pub fn elapsed_ms(&self) -> i64 {
        self.now.since(Time::ZERO).as_millis() as i64
    }
}

impl Caller for Clock {
    #[inline]
    fn unix_millis(&self) -> i64 {
        self.wall_origin_ms + if self.is_wall_stopped { 0 } else { self.elapsed_ms() }
    }

    fn now(&self) -> Time {
        self.now
    }

    #[inline]
    fn thread_number(&self) -> usize {
        self.thread
    }
}
