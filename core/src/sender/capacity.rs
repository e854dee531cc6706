//! How large the batches to one broker may grow, from what its link has carried so far.
//!
//! Without `batch.size`, a busy partition's batches grow in the slab to about 1 MiB. On a narrow
//! link one such batch outlasts `request.timeout.ms`, and so does each of its retries. So batches
//! are split on their way out until the broker has answered large requests in good time.

use std::time::Duration;

use crate::config::Config;

/// What a link is trusted with before it has carried anything: less than Java's five batches.
const FIRST_ALLOWANCE: usize = 64 << 10;
/// One answer raises the allowance to this many times its request at most, because a traffic
/// shaper lets a short burst through much faster than it lets a stream.
const GROWTH_MAX: usize = 4;
/// A request should be answered within this fraction of `request.timeout.ms`.
const SHARE_OF_TIMEOUT: u32 = 10;

/// The bytes of one request that may be in grown batches.
#[derive(Clone, Copy, Debug)]
pub(super) struct Capacity(usize);

impl Capacity {
    pub(super) fn new() -> Self {
        Self(FIRST_ALLOWANCE)
    }

    /// What is left for a request that has `request_len` bytes of batches already.
    pub(super) fn left_after(self, request_len: usize) -> usize {
        self.0.saturating_sub(request_len)
    }

    /// Learns from a request with `len` bytes of batches that was answered after `latency`.
    pub(super) fn observe(&mut self, len: usize, latency: Duration, config: &Config) {
        let target = config.request_timeout / SHARE_OF_TIMEOUT;
        let in_target = (len as u128 * target.as_nanos()) / latency.as_nanos().max(1);
        let carried = in_target.min((GROWTH_MAX * len) as u128) as usize;
        // A small request that is answered quickly says nothing against a large one.
        self.0 = if latency <= target { self.0.max(carried) } else { self.0.min(carried) };
    }

    /// For when a request has timed out.
    pub(super) fn collapse(&mut self) {
        self.0 = 0;
    }
}
