//! `bootstrap.resolve.timeout.ms`: how long calls wait for a host of `bootstrap.servers` to resolve.
//!
//! After that time they fail at once. Lookups go on, and the first that succeeds ends the limit for good.

use super::NetworkClient;
use crate::base::time::Time;
use crate::config::Config;
use crate::context::Context;
use crate::types::error::{Cause, DENIED, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resolution {
    /// No lookup has begun.
    Pending,
    /// No host has resolved yet, and one must by this time.
    DueBy(Time),
    Overdue,
    /// An address is known, or there is no limit.
    Settled,
}

impl Resolution {
    pub(super) fn new(config: &Config) -> Self {
        let has_ip = config.bootstrap.iter().any(|address| address.literal().is_some());
        if has_ip || config.resolve_timeout.is_none() { Self::Settled } else { Self::Pending }
    }

    pub(super) fn note_lookup(&mut self, cx: &Context) {
        if let (Self::Pending, Some(timeout)) = (*self, cx.config.resolve_timeout) {
            *self = Self::DueBy(cx.now + timeout);
        }
    }

    pub(super) fn deadline(self) -> Time {
        if let Self::DueBy(deadline) = self { deadline } else { Time::NEVER }
    }
}

impl<T> NetworkClient<T> {
    /// Why no host has resolved, once the time for that is over.
    pub(super) fn unresolved(&self) -> Option<Cause> {
        (self.resolution == Resolution::Overdue).then(|| self.trouble())?
    }
}

/// The kind and the text of the error for a call that gives up on a [`NetworkClient::denial`].
pub(crate) fn giving_up_on(denial: &Cause) -> (ErrorKind, &'static str) {
    const UNRESOLVED: &str = "no host of bootstrap.servers was resolved within \
                              bootstrap.resolve.timeout.ms; check the names, or raise that";
    match denial.is_denial {
        true => (ErrorKind::Authentication, DENIED),
        false => (ErrorKind::Config, UNRESOLVED),
    }
}
