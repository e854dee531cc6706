//! Copies the new lines of an audit log to a topic, once each, however often it is killed.
//!
//! ```sh
//! KAFKA_BOOTSTRAP_SERVERS=localhost:9092 KAFKA_BUFFER_PATH=/var/spool/audit/kafka.buffer \
//!     cargo run --example audit_feed -- LOG TOPIC
//! ```
//!
//! It needs no checkpoint and no transaction. Each record's token is the position in the log just
//! after its line, and the buffer file remembers the last token that was accepted. All before that is
//! in Kafka or in the file, so the next run reads on from there, even while Kafka is down.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use kuring::{Builder, ErrorKind, Record};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub(crate) fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [log, topic] = &arguments[..] else { return Err("usage: audit_feed LOG TOPIC".into()) };
    feed(Builder::new().env("KAFKA_")?, log.as_ref(), topic, Duration::from_secs(10))
}

/// At the end of the log it waits for `patience`, and leaves what is unsent to the next run.
pub(crate) fn feed(builder: Builder, log: &Path, topic: &str, patience: Duration) -> Result<()> {
    // No record gives up in an outage. The listener also hears of those from earlier runs.
    let builder = builder.set("delivery.timeout.ms", "unlimited").listener(|end, outcome| {
        match outcome.result() {
            // No later run reads this line again, so somebody has to look at it.
            Err(error) if error.kind() != ErrorKind::Kept => {
                eprintln!("the line that ends at byte {end} has failed: {error}");
            }
            _ => {}
        }
    });
    let producer = builder.build()?;
    let topic = producer.topic(topic)?;

    // A crash of the host loses the position, and so does losing the file. Starting again loses no
    // line, and consumers can tell the repeated ones by their header.
    let recovered = producer.recovered().ok_or("set KAFKA_BUFFER_PATH")?;
    let mut position = recovered.last_token().unwrap_or(0);
    println!("recovered {} records, and reading on from byte {position}", recovered.records());

    let mut log = BufReader::new(File::open(log)?);
    if log.get_ref().metadata()?.len() < position {
        return Err("the log is shorter than it was; a new log needs a new buffer file".into());
    }
    log.seek(SeekFrom::Start(position))?;
    let mut line = Vec::new();
    // A last line with no ending is still being written.
    while log.read_until(b'\n', &mut line)? > 0
        && let Some(event) = line.strip_suffix(b"\n")
    {
        let start = position.to_string();
        position += line.len() as u64;
        let event = event.strip_suffix(b"\r").unwrap_or(event);
        // A line's first word is its account, whose events stay in order.
        let account = event.split(|byte| *byte == b' ').next().unwrap_or_default();
        topic.send(Record::new(event).key(account).header("position", &start).token(position))?;
        line.clear();
    }
    println!("accepted all up to byte {position}");

    let Err(error) = producer.close(patience) else { return Ok(()) };
    match error.undelivered() {
        Some(left) if left.not_written + left.unknown + left.pending == 0 => {
            println!("{} records wait for the next run: {error}", left.kept);
            Ok(())
        }
        _ => Err(error.into()),
    }
}
