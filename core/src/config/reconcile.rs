//! The rules for settings that depend on each other: Java's, and librdkafka's for its own names.

use std::time::Duration;

use super::given::Given;
use super::parse::INT_MAX;
use super::{BROKER_MEMORY_BATCHES, Config, Partitioning, invalid};
use crate::base::text::quoted;
use crate::types::error::Error;

/// The largest slab that `queue.buffering.max.kbytes` gives. People set that key to gigabytes,
/// because librdkafka allocates only what it uses.
const QUEUE_BYTES_MAX: usize = 256 << 20;

const BUFFER_MEMORY_MIN: usize = 16 << 10;

/// librdkafka's default for `socket.timeout.ms`.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(60);

impl Config {
    pub(super) fn reconcile(
        &mut self,
        given: &Given<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<(), Error> {
        if self.bootstrap.is_empty() {
            return Err(invalid("bootstrap.servers is required: give at least one host:port"));
        }
        self.security.check()?;
        self.reconcile_idempotence(given, warnings)?;
        self.retries_count_as_librdkafka = given.has("retries") && given.is_for_librdkafka();
        self.reconcile_transactions(warnings)?;
        self.reconcile_partitioning(given)?;
        self.reconcile_delivery_timeout(given)?;
        if let Some(interval) = self.refresh_interval.take() {
            let age_max = given.has("metadata.max.age.ms").then_some(self.metadata_age_max);
            self.metadata_age_max = interval.min(age_max.unwrap_or(interval));
        }
        self.reconcile_request_timeouts(given);
        self.reconcile_buffer_file(given)?;
        if given.has("reconnect.backoff.ms") && !given.has("reconnect.backoff.max.ms") {
            self.reconnect_backoff.max = self.reconnect_backoff.base;
        }
        if !given.has("socket.connection.setup.timeout.max.ms") {
            self.setup_timeout.max = self.setup_timeout.max.max(self.setup_timeout.base);
        }
        // Closing a connection drops the zero-copy bytes that the kernel has yet to send, and only
        // a response shows that there are none.
        if self.acks == 0 && self.zero_copy_from.take().is_some() {
            warnings.push(
                "io.zero.copy.bytes is ignored with acks=0, since a close could drop records that \
                 count as written"
                    .to_owned(),
            );
        }
        // A socket outlives its process, and would send whatever the next producer puts in those pages.
        if self.buffer_path.is_some() && self.zero_copy_from.take().is_some() {
            warnings.push(
                "io.zero.copy.bytes is ignored with buffer.path, since the kernel could still be \
                 sending from the file when the next producer has it"
                    .to_owned(),
            );
        }
        self.reconcile_memory(given, warnings)
    }

    fn reconcile_memory(
        &mut self,
        given: &Given<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<(), Error> {
        if self.buffer_memory < BUFFER_MEMORY_MIN {
            // Java could send nothing with it, so it is likely meant in another unit.
            if given.has_key("buffer.memory")
                && self.batch_size.is_none_or(|size| size > self.buffer_memory)
            {
                return Err(invalid(format!(
                    "buffer.memory={} has no room for a batch; give {BUFFER_MEMORY_MIN} bytes or more",
                    quoted(&self.buffer_memory.to_string())
                )));
            }
            self.buffer_memory = BUFFER_MEMORY_MIN;
            warnings
                .push(format!("buffer.memory is raised to the least, {BUFFER_MEMORY_MIN} bytes"));
        }
        if self.buffer_memory > QUEUE_BYTES_MAX && !given.has_key("buffer.memory") {
            self.buffer_memory = QUEUE_BYTES_MAX;
            warnings.push(format!(
                "queue.buffering.max.kbytes is cut to {} MiB, since kuring takes all of that \
                 memory at the start; for more, give buffer.memory in its place",
                QUEUE_BYTES_MAX >> 20
            ));
        }
        Ok(())
    }

    fn reconcile_idempotence(
        &mut self,
        given: &Given<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<(), Error> {
        let is_asked_for = given.has("enable.idempotence");
        if self.idempotent && (self.acks != -1 || self.retries == 0) {
            if is_asked_for {
                return Err(invalid(
                    "enable.idempotence=true needs acks=all and retries above 0; change those or \
                     set enable.idempotence=false",
                ));
            }
            self.idempotent = false;
        }
        if self.idempotent && self.in_flight_max > BROKER_MEMORY_BATCHES {
            let too_many = format!(
                "max.in.flight{}={} is above the {BROKER_MEMORY_BATCHES} that idempotence allows",
                if given.has_key("max.in.flight") { "" } else { ".requests.per.connection" },
                self.in_flight_max
            );
            // Java and librdkafka both refuse the two together.
            if is_asked_for {
                return Err(invalid(format!(
                    "{too_many}; lower it or set enable.idempotence=false"
                )));
            }
            self.in_flight_max = BROKER_MEMORY_BATCHES;
            warnings.push(format!(
                "{too_many}, so {BROKER_MEMORY_BATCHES} is used; enable.idempotence=false allows \
                 more, but a retry may then duplicate or reorder records"
            ));
        }
        let is_needed = is_asked_for || self.gapless || self.transactional_id.is_some();
        self.idempotence_is_optional = self.idempotent && !is_needed && given.is_for_librdkafka();
        if self.gapless && !self.idempotent {
            return Err(invalid(
                "enable.gapless.guarantee=true needs idempotence: enable.idempotence=true, \
                 acks=all and retries above 0",
            ));
        }
        Ok(())
    }

    fn reconcile_transactions(&mut self, warnings: &mut Vec<String>) -> Result<(), Error> {
        match self.transactional_id {
            Some(_) if !self.idempotent => Err(invalid(
                "transactional.id needs idempotence: enable.idempotence=true, acks=all and \
                 retries above 0",
            )),
            Some(_) if self.gapless => {
                // It would halt a partition at the first abort.
                self.gapless = false;
                warnings
                    .push("enable.gapless.guarantee is ignored: a transaction has no gaps".into());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Refuses what would keep a buffer file from its promise.
    fn reconcile_buffer_file(&mut self, given: &Given<'_>) -> Result<(), Error> {
        if self.buffer_path.is_none() {
            return Ok(());
        }
        if self.transactional_id.is_some() {
            return Err(invalid(
                "buffer.path cannot be used with transactional.id, since a restart aborts the open \
                 transaction; remove one of the two settings",
            ));
        }
        if !self.idempotent {
            return Err(invalid(
                "buffer.path needs idempotence, or a restart could write records twice: \
                 enable.idempotence=true, acks=all and retries above 0",
            ));
        }
        self.idempotence_is_optional = false;
        // A spool must take records even if it starts in an outage.
        if self.delivery_timeout == Duration::MAX && !given.has("metadata.wait") {
            self.waits_for_metadata = false;
        }
        Ok(())
    }

    fn reconcile_partitioning(&mut self, given: &Given<'_>) -> Result<(), Error> {
        use Partitioning::{Java, Random, RoundRobin};
        if self.ignore_keys && !matches!(self.partitioning, Java | Random | RoundRobin) {
            return Err(invalid(
                "partitioner.ignore.keys=true contradicts a partitioner that places records by \
                 their keys; remove one of the two settings",
            ));
        }
        if self.rack_aware && self.rack.is_none() {
            return Err(invalid(
                "partitioner.rack.aware=true needs client.rack; give the broker.rack of the \
                 brokers that are near",
            ));
        }
        self.key_placement_is_ambiguous =
            given.is_for_librdkafka() && !given.has("partitioner.class") && !self.ignore_keys;
        Ok(())
    }

    /// In librdkafka `request.timeout.ms` limits only the broker, so people set it far below what a
    /// round trip may take. The client's own wait is `socket.timeout.ms`.
    fn reconcile_request_timeouts(&mut self, given: &Given<'_>) {
        self.broker_timeout = self.request_timeout;
        let limits_only_the_broker = given.is_for_librdkafka() && given.has("request.timeout.ms");
        if let Some(wait) = self.socket_timeout.or(limits_only_the_broker.then_some(SOCKET_TIMEOUT))
        {
            // Half leaves time to try again after a connection that hangs.
            self.request_timeout = self.request_timeout.max(wait.min(self.delivery_timeout / 2));
        }
    }

    /// In Java, `delivery.timeout.ms` allows for one linger and one request. One that is given shorter
    /// than that works only in librdkafka, and so follows its rule.
    fn reconcile_delivery_timeout(&mut self, given: &Given<'_>) -> Result<(), Error> {
        // Java caps the sum, so that files may set both timeouts to the largest int.
        let one_attempt =
            (self.linger + self.request_timeout).min(Duration::from_millis(INT_MAX as u64));
        if self.delivery_timeout < one_attempt && given.has("delivery.timeout.ms") {
            return self.fit_into_delivery_timeout(given);
        }
        self.delivery_timeout = self.delivery_timeout.max(one_attempt);
        Ok(())
    }

    /// librdkafka asks only that the timeout outlast the linger. A longer request timeout, if it
    /// is given, stays: a batch expires on time even while its request awaits an answer.
    fn fit_into_delivery_timeout(&mut self, given: &Given<'_>) -> Result<(), Error> {
        let (timeout, half) = (self.delivery_timeout, self.delivery_timeout / 2);
        if !given.has("linger.ms") {
            self.linger = self.linger.min(half);
        }
        if timeout <= self.linger {
            let key = if given.has_key("message.timeout.ms") { "message" } else { "delivery" };
            return Err(invalid(format!(
                "{key}.timeout.ms ({timeout:?}) must be above linger.ms, also called \
                 queue.buffering.max.ms ({:?}); raise it or lower that",
                self.linger
            )));
        }
        if !given.has("request.timeout.ms") {
            // A long linger must not leave requests, which include metadata's, no time at all.
            self.request_timeout = self.request_timeout.min((timeout - self.linger).max(half));
        }
        Ok(())
    }
}
