//! Which of a producer's outcome queues a token goes to, and how a delivery tag says so.
//!
//! A tag has no byte to spare, and every bit of a token is the user's. But a key's length is never
//! below -1, so those values are free for a record whose token is not for the producer's own sink:
//!
//! ```text
//! key length:  | 1 | the queue: 15 | the key's length plus one, or 65,535 if that is no less: 16 |
//! ```
//!
//! The length of a longer key is read from the record.

use super::RecordInfo;

const NAMES_QUEUE: i32 = i32::MIN;
const LONG_KEY: i32 = 0xffff;

/// The number of an outcome queue. No two queues of a producer ever have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId(u16);

impl QueueId {
    /// The listener or the queue that the producer was built with, if any.
    pub const OWN: Self = Self(0);
    /// With one more, a long key would read as a null one.
    pub(crate) const MAX: u16 = 0x7ffe;

    pub(crate) fn new(number: usize) -> Option<Self> {
        u16::try_from(number).ok().filter(|number| *number <= Self::MAX).map(Self)
    }

    #[inline(always)]
    pub(crate) fn get(self) -> usize {
        self.0.into()
    }

    #[inline(always)]
    pub(crate) fn is_own(self) -> bool {
        self == Self::OWN
    }
}

impl RecordInfo {
    /// What a tag stores for a token that goes to `queue`.
    #[inline(always)]
    pub(crate) fn naming(self, queue: QueueId) -> Self {
        if queue.is_own() {
            return self;
        }
        let short_len = self.key_len.min(LONG_KEY - 1) + 1;
        Self { key_len: NAMES_QUEUE | i32::from(queue.0) << 16 | short_len, ..self }
    }

    #[inline(always)]
    pub(crate) fn names_queue(self) -> bool {
        self.key_len < -1
    }

    #[inline(always)]
    pub(crate) fn queue(self) -> QueueId {
        QueueId(if self.names_queue() { ((self.key_len & !NAMES_QUEUE) >> 16) as u16 } else { 0 })
    }

    /// The key's length, if it [names a queue](Self::names_queue) and the key is not too long.
    #[inline(always)]
    pub(crate) fn short_key_len(self) -> Option<i32> {
        Some(self.key_len & LONG_KEY).filter(|len| *len != LONG_KEY).map(|len| len - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_gives_back_every_queue_and_every_short_length() {
        for key_len in [-1, 0, 1, 65_533, 65_534, 65_535, i32::MAX] {
            let info = RecordInfo { timestamp: 5, key_len, value_len: -1 };
            assert_eq!((info.naming(QueueId::OWN), info.queue()), (info, QueueId::OWN));
            for queue in (1..).map_while(QueueId::new) {
                let stored = info.naming(queue);
                assert_eq!(stored.queue(), queue);
                assert_eq!(stored.short_key_len(), (key_len < 65_534).then_some(key_len));
            }
        }
    }
}
