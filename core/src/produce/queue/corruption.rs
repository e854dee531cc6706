//! Telling what a broker means by `CORRUPT_MESSAGE`.
//!
//! From Kafka 2.4 on it means bytes that were damaged on the way, which a retry mends. Other
//! services also say it of an invalid record, which would then hold up its partition until it timed
//! out, and take its neighbours with it. Only persistence tells the two apart.

use std::time::Duration;

use crate::base::time::Time;
use crate::context::Context;

const ANSWERS_MIN: u32 = 5;
/// Or a quarter of `delivery.timeout.ms` if that is less, so that the neighbours still have time.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Corruption {
    #[default]
    Unseen,
    /// This many answers in a row have said so, since then.
    Seen { answers: u32, since: Time },
    /// The partition's broker says it of invalid records.
    MeansInvalidRecord,
}

impl Corruption {
    /// Notes one more such answer, and says whether a plain retry is still worth it.
    pub(super) fn may_pass(&mut self, cx: &Context) -> bool {
        let patience = PATIENCE.min(cx.config.delivery_timeout / 4);
        *self = match *self {
            Self::Unseen => Self::Seen { answers: 1, since: cx.now },
            Self::Seen { answers, since } if answers < ANSWERS_MIN || cx.now < since + patience => {
                Self::Seen { answers: answers.saturating_add(1), since }
            }
            Self::Seen { .. } | Self::MeansInvalidRecord => Self::MeansInvalidRecord,
        };
        !matches!(self, Self::MeansInvalidRecord)
    }

    pub(super) fn acknowledged(&mut self) {
        if matches!(self, Self::Seen { .. }) {
            *self = Self::Unseen;
        }
    }
}
