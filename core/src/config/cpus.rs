//! A set of CPUs, written as `taskset -c` and the kernel write one.

use std::fmt;
use std::ops::RangeInclusive;

use super::parse::{INT_MAX, number};

/// One or more CPUs, as in `0-3,8`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuList(Vec<RangeInclusive<usize>>);

impl CpuList {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let range = |entry: &str| {
            let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
            let first = number(first.trim(), 0..=INT_MAX).ok()?;
            Some(first..=number(last.trim(), first..=INT_MAX).ok()?)
        };
        let ranges: Option<_> = text.split(',').map(range).collect();
        ranges.map(Self).ok_or_else(|| "expected CPUs counted from 0, such as 3 or 0-3,8".into())
    }

    /// Whether the list names `cpu`.
    pub fn contains(&self, cpu: usize) -> bool {
        self.0.iter().any(|range| range.contains(&cpu))
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = |range: &RangeInclusive<usize>| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        f.write_str(&self.0.iter().map(entry).collect::<Vec<_>>().join(","))
    }
}
