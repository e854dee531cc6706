//! Time as the caller passes it in, and the backoff curve.

use std::ops::Add;
use std::time::Duration;

/// A monotonic instant, counted from an origin that the caller chooses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(u64);

impl Time {
    /// The origin.
    pub const ZERO: Self = Self(0);
    /// Later than every deadline. Adding to it changes nothing.
    pub const NEVER: Self = Self(u64::MAX);

    /// How long after `earlier` this is, or zero.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub(crate) fn nanos(self) -> u64 {
        self.0
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)))
    }
}

/// A delay that doubles from `base` to `max`, with a fifth of jitter either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backoff {
    /// The first delay.
    pub base: Duration,
    /// The longest delay.
    pub max: Duration,
}

impl Backoff {
    /// The delay after `earlier_failures` failures in a row before this one.
    pub fn delay(self, earlier_failures: u32, random: &mut fastrand::Rng) -> Duration {
        if self.base >= self.max {
            return self.max;
        }
        let doubled = self.base.saturating_mul(1 << earlier_failures.min(31)).min(self.max);
        doubled.mul_f64(0.8 + 0.4 * random.f64()).min(self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_with_jitter_and_stops_at_its_maximum() {
        let ms = Duration::from_millis;
        let mut random = fastrand::Rng::with_seed(1);
        let backoff = Backoff { base: ms(100), max: ms(1000) };
        for (failures, low, high) in [(0, 80, 120), (2, 320, 480), (4, 800, 1000), (99, 800, 1000)]
        {
            for _ in 0..100 {
                assert!((ms(low)..=ms(high)).contains(&backoff.delay(failures, &mut random)));
            }
        }
        assert_eq!(Backoff { base: ms(70), max: ms(50) }.delay(3, &mut random), ms(50));
    }

    #[test]
    fn a_huge_timeout_saturates() {
        assert_eq!(Time::ZERO + Duration::MAX, Time::NEVER);
        assert_eq!(Time::NEVER + Duration::from_secs(1), Time::NEVER);
    }
}
