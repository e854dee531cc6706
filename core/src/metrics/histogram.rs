//! Histograms of durations: the snapshot that users read, and the counters behind it.

use std::time::Duration;

use super::counters::Counter;

/// Durations, counted in buckets with the bounds 10, 25, 50 and 100 µs, which then double up to
/// about 105 s.
#[derive(Clone, Debug)]
pub struct Histogram {
    counts: [u64; BUCKETS],
    sum: Duration,
}

const FINE_BOUNDS: [Duration; 3] =
    [Duration::from_micros(10), Duration::from_micros(25), Duration::from_micros(50)];
const FIRST_DOUBLED: Duration = Duration::from_micros(100);
const BUCKETS: usize = FINE_BOUNDS.len() + 22;

impl Histogram {
    /// How many durations there are.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their sum.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// Each bucket's upper bound, with how many durations are at most that long. The last bound is
    /// [`Duration::MAX`].
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.counts.iter().enumerate().scan(0, |total, (index, count)| {
            *total += count;
            Some((bound_of(index), *total))
        })
    }

    /// The lowest bound that the `fraction` (0 to 1) of the durations does not exceed.
    pub fn quantile(&self, fraction: f64) -> Option<Duration> {
        let rank = ((self.count() as f64 * fraction.min(1.0)).ceil() as u64).max(1);
        self.buckets().find(|(_, total)| *total >= rank).map(|(bound, _)| bound)
    }
}

#[derive(Debug, Default)]
pub(crate) struct LiveHistogram {
    counts: [Counter; BUCKETS],
    sum_micros: Counter,
}

impl LiveHistogram {
    pub(crate) fn add(&self, duration: Duration) {
        let nanos = duration.as_nanos() as u64;
        self.counts[bucket_of(nanos)].add(1);
        // Rounded, or the mean of short durations would be too low. Nanoseconds could overflow.
        self.sum_micros.add((nanos + 500) / 1000);
    }

    pub(super) fn snapshot(&self) -> Histogram {
        Histogram {
            counts: self.counts.each_ref().map(Counter::get),
            sum: Duration::from_micros(self.sum_micros.get()),
        }
    }
}

fn bucket_of(nanos: u64) -> usize {
    FINE_BOUNDS.iter().position(|bound| nanos <= bound.as_nanos() as u64).unwrap_or_else(|| {
        let doublings = nanos.div_ceil(FIRST_DOUBLED.as_nanos() as u64).next_power_of_two().ilog2();
        (FINE_BOUNDS.len() + doublings as usize).min(BUCKETS - 1)
    })
}

fn bound_of(bucket: usize) -> Duration {
    match bucket.checked_sub(FINE_BOUNDS.len()) {
        None => FINE_BOUNDS[bucket],
        Some(_) if bucket == BUCKETS - 1 => Duration::MAX,
        Some(doublings) => FIRST_DOUBLED * (1 << doublings),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_counted_under_the_first_bound_that_it_does_not_exceed() {
        let micros = Duration::from_micros;
        let live = LiveHistogram::default();
        assert_eq!(live.snapshot().quantile(0.5), None);
        [0, 10, 11, 100, 101, 800, 999_000_000].into_iter().for_each(|us| live.add(micros(us)));
        let histogram = live.snapshot();
        let expected = [(10, 2), (25, 3), (50, 3), (100, 4), (200, 5), (400, 5), (800, 6)];
        assert!(histogram.buckets().take(7).eq(expected.map(|(us, count)| (micros(us), count))));
        assert_eq!((histogram.count(), histogram.sum()), (7, micros(999_001_022)));
        assert_eq!(
            [0.0, 0.5, 1.0].map(|q| histogram.quantile(q)),
            [micros(10), micros(100), Duration::MAX].map(Some)
        );
    }

    #[test]
    fn each_bound_is_the_last_duration_of_its_bucket() {
        for bucket in 0..BUCKETS - 1 {
            let nanos = bound_of(bucket).as_nanos() as u64;
            assert_eq!((bucket_of(nanos), bucket_of(nanos + 1)), (bucket, bucket + 1));
        }
    }
}
