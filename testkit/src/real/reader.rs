//! Reads records back through Kafka's Java consumer. `scripts/ReadTopic.java` defines the format.

use std::io::{self, BufReader, Read};
use std::process::Stdio;
use std::thread;

use super::{RealKafka, join};
use crate::error::Result;
use crate::{Error, Record};

/// Each of these calls starts a JVM, which takes a second or two, so read much with one.
impl RealKafka {
    /// The committed records of a partition, by offset.
    pub fn records(&self, topic: &str, partition: i32) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        self.for_each_record(&format!("{topic}:{partition}"), |record| records.push(record))?;
        Ok(records)
    }

    /// All records of a partition, by offset, as a `read_uncommitted` consumer sees them.
    pub fn uncommitted_records(&self, topic: &str, partition: i32) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let partition = format!("{topic}:{partition}");
        self.read("read-uncommitted", &[&partition], |_, record| records.push(record))?;
        Ok(records)
    }

    /// Visits the committed records of a topic. Partitions interleave; each comes by offset.
    pub fn for_each_record(&self, topic: &str, mut visit: impl FnMut(Record)) -> Result<()> {
        self.for_each_record_of(&[topic], |_, record| visit(record))
    }

    /// Visits the committed records of several topics in turn, each with its topic's name.
    pub fn for_each_record_of(
        &self,
        topics: &[&str],
        visit: impl FnMut(&str, Record),
    ) -> Result<()> {
        self.read("read", topics, visit)
    }

    fn read(&self, verb: &str, topics: &[&str], mut visit: impl FnMut(&str, Record)) -> Result<()> {
        // A paused broker in the bootstrap list would hold the consumer up for a request timeout.
        let mut command = self.command(&[verb, &join(&self.responsive_brokers()?)]);
        command.args(topics).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| self.cannot_run(&cause))?;
        let (stdout, stderr) =
            child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        let complaints = thread::spawn(|| io::read_to_string(stderr).unwrap_or_default());

        let mut dump = Dump(BufReader::with_capacity(1 << 16, stdout));
        let read: io::Result<()> = topics.iter().try_for_each(|topic| {
            while let Some(record) = dump.record()? {
                visit(topic, record);
            }
            Ok(())
        });
        // Closing the pipe ends a reader that has more to say.
        drop(dump);
        let status = child.wait().map_err(|cause| self.cannot_run(&cause))?;
        let failure = match read {
            _ if !status.success() => status.to_string(),
            Err(cause) => cause.to_string(),
            Ok(()) => return Ok(()),
        };
        let complaints = complaints.join().unwrap_or_default();
        Err(Error::new(format!("cannot read {topics:?} ({failure}): {}", complaints.trim())))
    }
}

struct Dump<R>(R);

impl<R: Read> Dump<R> {
    /// The next record, or `None` at the end of a topic.
    fn record(&mut self) -> io::Result<Option<Record>> {
        let partition = i32::from_be_bytes(self.array()?);
        if partition < 0 {
            return Ok(None);
        }
        let offset = i64::from_be_bytes(self.array()?);
        let timestamp = i64::from_be_bytes(self.array()?);
        let (key, value) = (self.bytes()?, self.bytes()?);
        let mut headers = Vec::new();
        for _ in 0..i32::from_be_bytes(self.array()?) {
            let key = String::from_utf8(self.bytes()?.unwrap_or_default());
            headers.push((key.map_err(io::Error::other)?, self.bytes()?));
        }
        Ok(Some(Record { partition, offset, timestamp, key, value, headers }))
    }

    fn bytes(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Ok(length) = usize::try_from(i32::from_be_bytes(self.array()?)) else {
            return Ok(None);
        };
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes)?;
        Ok(Some(bytes))
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut array = [0; N];
        self.0.read_exact(&mut array)?;
        Ok(array)
    }
}
