//! How large the batches to one broker may grow, from what its link has carried so far.
//!
//! Without `batch.size`, a busy partition's batches grow in the slab to about 1 MiB. On a narrow
//! link one such batch outlasts `request.timeout.ms`, and so does each of its retries. So batches
//! are split on their way out until the broker has answered large requests in good time.

use std::time::Duration;

use crate::base::time::Time;
use crate::context::Context;

/// What a link is trusted with before it has carried anything: less than Java's five batches.
const FIRST_ALLOWANCE: usize = 64 << 10;
/// One answer raises the allowance to this many times its request at most, because a traffic
/// shaper lets a short burst through much faster than it lets a stream.
const GROWTH_MAX: usize = 4;
/// A request should be answered within this fraction of `request.timeout.ms`.
const SHARE_OF_TIMEOUT: u32 = 10;

/// The bytes of one request that may be in grown batches.
#[derive(Clone, Copy, Debug)]
pub(super) struct Capacity {
    allowance: usize,
    /// When a request was last lost with its connection.
    lost_at: Option<Time>,
    grows_after: Time,
}

impl Default for Capacity {
    fn default() -> Self {
        Self { allowance: FIRST_ALLOWANCE, lost_at: None, grows_after: Time::ZERO }
    }
}

impl Capacity {
    /// What is left for a request that has `request_len` bytes of batches already.
    pub(super) fn left_after(self, request_len: usize) -> usize {
        self.allowance.saturating_sub(request_len)
    }

    /// Learns from a request with `len` bytes of batches that was answered after `latency`.
    pub(super) fn observe(&mut self, len: usize, latency: Duration, cx: &Context) {
        let target = cx.config.request_timeout / SHARE_OF_TIMEOUT;
        let in_target = (len as u128 * target.as_nanos()) / latency.as_nanos().max(1);
        let carried = in_target.min((GROWTH_MAX * len) as u128) as usize;
        // A small request that is answered quickly says nothing against a large one.
        if latency > target {
            self.allowance = self.allowance.min(carried);
        } else if cx.now >= self.grows_after {
            self.allowance = self.allowance.max(carried);
        }
    }

    /// Learns from a request that will get no response. A connection that breaks once is chance, but
    /// a link that is cut again and again may never last for as long as a large request takes.
    pub(super) fn note_loss(&mut self, timed_out: bool, cx: &Context) {
        let timeout = cx.config.request_timeout;
        // The requests of one connection are lost at the same instant, and count as one loss.
        if self.lost_at.replace(cx.now).is_some_and(|at| at < cx.now && cx.now <= at + timeout) {
            (self.allowance, self.grows_after) = (0, cx.now + timeout);
        } else if timed_out {
            self.allowance = 0;
        }
    }
}
