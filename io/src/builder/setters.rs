//! Typed setters. Each calls [`Builder::set`], so the core checks its value like any other.

use std::time::Duration;

use super::Builder;

/// Who must have a record before it counts as written. See [`Builder::acks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Acks {
    /// Every in-sync replica.
    All,
    /// The leader. A record is lost if the leader fails before it is replicated.
    Leader,
    /// Only the socket. No broker answers, so no offset is known.
    None,
}

/// A codec for batches. See [`Builder::compression`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// No compression.
    None,
    /// Needs the cargo feature `gzip`.
    Gzip,
    /// Needs the cargo feature `snappy`.
    Snappy,
    /// Needs the cargo feature `lz4`.
    Lz4,
    /// Needs the cargo feature `zstd`.
    Zstd,
}

/// Typed setters. Each is [`set`](Self::set) with the key that it names, so a value out of range
/// makes [`build`](Self::build) fail. Times other than the linger are rounded up to milliseconds.
impl Builder {
    /// `client.id`: the name that brokers see, in their logs and quotas.
    pub fn client_id(self, id: impl AsRef<str>) -> Self {
        self.set("client.id", id.as_ref())
    }

    /// `acks`. Anything but the default, [`Acks::All`], rules out idempotence.
    pub fn acks(self, acks: Acks) -> Self {
        let value = match acks {
            Acks::All => "all",
            Acks::Leader => "1",
            Acks::None => "0",
        };
        self.set("acks", value)
    }

    /// `enable.idempotence`: a retry neither duplicates nor reorders. It is on by default, and
    /// asking for it makes it an error to give a setting that would turn it off.
    pub fn idempotence(self, enable: bool) -> Self {
        self.set("enable.idempotence", enable)
    }

    /// `linger.ms`: how long a batch that is not full waits for more records. 5 ms by default.
    pub fn linger(self, linger: Duration) -> Self {
        self.set("linger.ms", linger.as_secs_f64() * 1e3)
    }

    /// `batch.size`: the most bytes in a batch. By default batches grow past 16 KiB with the load,
    /// as far as the link to the broker has shown that it can carry, and only with idempotence.
    pub fn batch_size(self, bytes: usize) -> Self {
        self.set("batch.size", bytes)
    }

    /// `buffer.memory`: the size of the slab, all taken at the start. 32 MiB by default.
    pub fn buffer_memory(self, bytes: usize) -> Self {
        self.set("buffer.memory", bytes)
    }

    /// `compression.type`. None by default. A level is set by its key, such as
    /// `compression.zstd.level`.
    pub fn compression(self, codec: Compression) -> Self {
        let value = match codec {
            Compression::None => "none",
            Compression::Gzip => "gzip",
            Compression::Snappy => "snappy",
            Compression::Lz4 => "lz4",
            Compression::Zstd => "zstd",
        };
        self.set("compression.type", value)
    }

    /// `max.block.ms`: how long a send waits for a topic's partitions or for room. 60 s by
    /// default; [`Duration::MAX`] waits without end.
    pub fn max_block(self, limit: Duration) -> Self {
        self.set("max.block.ms", whole_millis(limit))
    }

    /// `delivery.timeout.ms`: the time from a send to its outcome, retries included. 120 s by
    /// default, and it must be above the linger; [`Duration::MAX`] never gives up.
    pub fn delivery_timeout(self, timeout: Duration) -> Self {
        match timeout {
            Duration::MAX => self.set("delivery.timeout.ms", "unlimited"),
            // As a setting, 0 would never give up.
            _ => self.set("delivery.timeout.ms", whole_millis(timeout).max(1)),
        }
    }

    /// `request.timeout.ms`: how long a broker has to answer one request. 30 s by default.
    pub fn request_timeout(self, timeout: Duration) -> Self {
        self.set("request.timeout.ms", whole_millis(timeout))
    }

    /// `transactional.id`, which [`build_transactional`](Self::build_transactional) needs: a name
    /// that no other running producer has, and that this one has again when it restarts.
    pub fn transactional_id(self, id: impl AsRef<str>) -> Self {
        self.set("transactional.id", id.as_ref())
    }

    /// `transaction.timeout.ms`: how long after a transaction's first write the coordinator aborts
    /// it. 60 s by default.
    pub fn transaction_timeout(self, timeout: Duration) -> Self {
        self.set("transaction.timeout.ms", whole_millis(timeout))
    }
}

/// Rounds up, so that a short wait does not become no wait.
fn whole_millis(duration: Duration) -> i64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX)
}
