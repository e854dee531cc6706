//! Reads records back through kcat, and so through librdkafka. `scripts/kafka.sh` sets the format.

use super::{RealKafka, join};
use crate::error::Result;
use crate::{Error, Record};

impl RealKafka {
    /// The committed records of a topic, by partition and offset, with every CRC checked.
    ///
    /// Their headers are left out, because kcat has no exact way to print them.
    pub fn records_by_kcat(&self, topic: &str) -> Result<Vec<Record>> {
        let dump = self.run_for_bytes(&["kcat", &join(&self.responsive_brokers()?), topic])?;
        let (mut rest, mut records) = (&dump[..], Vec::new());
        while !rest.is_empty() {
            records.push(record(&mut rest).ok_or_else(|| {
                Error::new(format!("kcat garbled record {} of {topic:?}", records.len()))
            })?);
        }
        records.sort_by_key(|record| (record.partition, record.offset));
        Ok(records)
    }
}

fn record(rest: &mut &[u8]) -> Option<Record> {
    Some(Record {
        partition: number(rest)?.try_into().ok()?,
        offset: number(rest)?,
        timestamp: number(rest)?,
        key: bytes(rest)?,
        value: bytes(rest)?,
        headers: Vec::new(),
    })
}

fn number(rest: &mut &[u8]) -> Option<i64> {
    let digits = rest.split_off(..=rest.iter().position(|&byte| byte == b' ')?)?;
    str::from_utf8(digits).ok()?.trim_end().parse().ok()
}

fn bytes(rest: &mut &[u8]) -> Option<Option<Vec<u8>>> {
    let Ok(length) = usize::try_from(number(rest)?) else { return Some(None) };
    Some(Some(rest.split_off(..length)?.to_vec()))
}
