//! Keeping a warning that repeats from flooding the log.

use std::time::Duration;

use super::time::Time;

const INTERVAL: Duration = Duration::from_secs(30);

/// Lets one kind of warning through once in 30 seconds.
#[derive(Debug, Default)]
pub(crate) struct LogThrottle {
    silent_until: Time,
}

impl LogThrottle {
    pub(crate) fn allows(&mut self, now: Time) -> bool {
        let allows = now >= self.silent_until;
        if allows {
            self.silent_until = now + INTERVAL;
        }
        allows
    }
}
