//! Whether another try can help.

use super::{Error, ErrorKind, Recovery};
use crate::protocol::ErrorCode;

impl Error {
    /// Whether sending the same record again through this producer, or making the same call again,
    /// may succeed. It is true where the cause can pass by itself, as for Java's
    /// `RetriableException`: a full buffer, a timeout, a lost connection, a topic or partition that
    /// does not exist yet, or a broker's code that Kafka calls retriable.
    ///
    /// **It does not say that a second send is safe.** If the [`fate`](Self::fate) is
    /// [`Unknown`](super::Fate::Unknown), the first may be in the log too. The second also lands
    /// behind the records that were sent in between.
    ///
    /// The producer has already retried within `retries` and `delivery.timeout.ms`, and a mistyped
    /// topic never comes, so pause between tries and limit their number.
    ///
    /// In a transaction it is true only if the [`recovery`](Self::recovery) is
    /// [`Retry`](Recovery::Retry). It is false for [`Undelivered`](ErrorKind::Undelivered), because
    /// a second flush sends nothing again: ask the errors of the records. It is also false for a
    /// record whose failure halts its partition, under `enable.gapless.guarantee`.
    pub fn is_retriable(&self) -> bool {
        if let Some(recovery) = self.recovery {
            return recovery == Recovery::Retry;
        }
        if let Some(is_retriable) = self.failure().and_then(|failure| failure.is_retriable) {
            return is_retriable;
        }
        let code = self.broker_code().map(ErrorCode);
        match self.kind() {
            ErrorKind::Full
            | ErrorKind::TimedOut
            | ErrorKind::Network
            | ErrorKind::Interrupted
            | ErrorKind::UnknownTopic
            | ErrorKind::UnknownPartition => true,
            ErrorKind::NotReady => code.is_none_or(ErrorCode::is_retriable),
            // Without a code, the producer gave the batch up to keep order or to avoid a duplicate.
            // A record that is sent again gets a new sequence, so a refused one does not matter.
            ErrorKind::Broker => {
                code.is_none_or(|code| code.is_retriable() || code.refuses_sequence())
            }
            _ => false,
        }
    }
}
