//! What a producer is told to send, what it says of each record, and what the log says.
//!
//! A record's value begins with its number in ten digits. Numbers rise in the order of the sends.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Error, Result, bail};

/// Records with this number or a higher one are another producer's, and are not counted.
pub(crate) const FIRST_UNCOUNTED: usize = 1_000_000_000;

/// Records that one thread sends in order. It gives up at the first send that is refused.
#[derive(Clone, Default)]
pub(crate) struct Load {
    pub(crate) groups: Vec<Group>,
    /// kuring has one task with many calls of `send_async` under way. Java sends as ever.
    pub(crate) is_async: bool,
    /// With 0, records are sent as fast as the producer takes them.
    pub(crate) per_second: u32,
    /// How far in the past the timestamps are. With 0 the producer sets them.
    pub(crate) age: Duration,
}

/// Consecutive records with the same size of value and the same key.
#[derive(Clone)]
pub(crate) struct Group {
    pub(crate) count: usize,
    pub(crate) size: usize,
    pub(crate) key: Option<String>,
}

impl Load {
    /// Keyless records of 100 bytes.
    pub(crate) fn lines(count: usize) -> Self {
        Self::default().then(count, 100, None)
    }

    pub(crate) fn then(mut self, count: usize, size: usize, key: Option<&str>) -> Self {
        self.groups.push(Group { count, size, key: key.map(str::to_owned) });
        self
    }

    pub(crate) fn count(&self) -> usize {
        self.groups.iter().map(|group| group.count).sum()
    }

    /// `TOPIC VERB PER_SECOND AGE_MS FIRST_NUMBER COUNT:SIZE:KEY...`
    pub(crate) fn to_words(&self, topic: &str, first_number: usize) -> Vec<String> {
        let mut words = vec![
            topic.to_owned(),
            if self.is_async { "async" } else { "blocking" }.to_owned(),
            self.per_second.to_string(),
            self.age.as_millis().to_string(),
            first_number.to_string(),
        ];
        words.extend(self.groups.iter().map(|Group { count, size, key }| {
            format!("{count}:{size}:{}", key.as_deref().unwrap_or_default())
        }));
        words
    }

    /// The reverse of [`Load::to_words`].
    pub(crate) fn from_words<'a>(words: &[&'a str]) -> Result<(&'a str, usize, Self)> {
        let [topic, verb, per_second, age_ms, first_number, groups @ ..] = words else {
            bail!("{words:?} is not a load");
        };
        let mut load = Self {
            groups: Vec::new(),
            is_async: *verb == "async",
            per_second: per_second.parse()?,
            age: Duration::from_millis(age_ms.parse()?),
        };
        for group in groups {
            let [count, size, key] = group.splitn(3, ':').collect::<Vec<_>>()[..] else {
                bail!("{group:?} is not a group of records");
            };
            load = load.then(count.parse()?, size.parse()?, (!key.is_empty()).then_some(key));
        }
        Ok((topic, first_number.parse()?, load))
    }
}

/// What a producer said of a record. A failure has the producer's message.
#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    /// The offset is -1 if the producer was not told one.
    Written {
        partition: i32,
        offset: i64,
    },
    NotWritten(String),
    Unknown(String),
}

impl Outcome {
    pub(crate) fn is_written(&self) -> bool {
        matches!(self, Self::Written { .. })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Written { partition, offset } => write!(f, "written {partition} {offset}"),
            Self::NotWritten(message) => write!(f, "not-written {message}"),
            Self::Unknown(message) => write!(f, "unknown {message}"),
        }
    }
}

impl FromStr for Outcome {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        Ok(match line.split_once(' ') {
            Some(("written", place)) => {
                let (partition, offset) = place.split_once(' ').unwrap_or_default();
                Self::Written { partition: partition.parse()?, offset: offset.parse()? }
            }
            Some(("not-written", message)) => Self::NotWritten(message.to_owned()),
            Some(("unknown", message)) => Self::Unknown(message.to_owned()),
            _ => bail!("{line:?} is not an outcome"),
        })
    }
}

/// A record that the Java consumer read.
pub(crate) struct LogEntry {
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    pub(crate) number: usize,
}

impl FromStr for LogEntry {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let [partition, offset, number] = line.split(' ').collect::<Vec<_>>()[..] else {
            bail!("{line:?} is not an entry of a log");
        };
        Ok(Self { partition: partition.parse()?, offset: offset.parse()?, number: number.parse()? })
    }
}
