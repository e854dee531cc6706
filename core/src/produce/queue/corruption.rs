//! Telling what a broker means by `CORRUPT_MESSAGE`.
//!
//! From Kafka 2.4 on it means bytes that were damaged on the way, which a retry mends. Other
//! services also say it of an invalid record, which would then hold up its partition until it timed
//! out, and take its neighbours with it. Only persistence tells the two apart.

use std::time::Duration;

use crate::base::time::Time;
use crate::context::Context;

/// The wait for one answer counts for one part in this many of the patience at most. A longer one is
/// an outage, which says nothing about the record.
const RETRIES_MIN: u32 = 5;
/// Or a quarter of `delivery.timeout.ms` if that is less, so that the neighbours still have time.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Corruption {
    #[default]
    Unseen,
    /// Answers have said so for this long, with no acknowledgement between them.
    Seen { lasted: Duration, last_at: Time },
    /// The partition's broker says it of invalid records.
    MeansInvalidRecord,
}

impl Corruption {
    /// Notes one more such answer, and says whether a plain retry is still worth it.
    pub(super) fn may_pass(&mut self, cx: &Context) -> bool {
        let patience = PATIENCE.min(cx.config.delivery_timeout / 4);
        *self = match *self {
            Self::Unseen => Self::Seen { lasted: Duration::ZERO, last_at: cx.now },
            Self::Seen { lasted, last_at } => {
                match lasted + cx.now.since(last_at).min(patience / RETRIES_MIN) {
                    lasted if lasted < patience => Self::Seen { lasted, last_at: cx.now },
                    _ => Self::MeansInvalidRecord,
                }
            }
            Self::MeansInvalidRecord => Self::MeansInvalidRecord,
        };
        !matches!(self, Self::MeansInvalidRecord)
    }

    pub(super) fn acknowledged(&mut self) {
        if matches!(self, Self::Seen { .. }) {
            *self = Self::Unseen;
        }
    }
}
