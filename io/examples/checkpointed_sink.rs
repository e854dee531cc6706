//! Copies the lines of a file to a topic exactly once, however often it is killed.
//!
//! ```sh
//! KAFKA_BOOTSTRAP_SERVERS=localhost:9092 KAFKA_TRANSACTIONAL_ID=sink-1 \
//!     cargo run --example checkpointed_sink -- INPUT CHECKPOINT TOPIC
//! ```
//!
//! Its position is in a checkpoint file, which no Kafka transaction can include. So it prepares each
//! transaction, saves that with the position, and only then commits. After a crash, the checkpoint
//! says which transaction belongs to the position.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

use kuring::{Builder, ErrorKind, PreparedTransaction, Record, Recovery};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const LINES_PER_CHECKPOINT: usize = 100;

pub(crate) fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [input, checkpoint, topic] = &arguments[..] else {
        return Err("usage: checkpointed_sink INPUT CHECKPOINT TOPIC".into());
    };
    // A prepared transaction has to outlast a restart. This is the most that brokers allow by default.
    let builder = Builder::new().set("transaction.timeout.ms", 900_000).env("KAFKA_")?;
    copy(builder, input.as_ref(), checkpoint.as_ref(), topic, |step| println!("{step}"))
}

/// Any error ends the run, and the next run goes on from the checkpoint.
pub(crate) fn copy(
    builder: Builder,
    input: &Path,
    path: &Path,
    topic: &str,
    mut report: impl FnMut(&str),
) -> Result<()> {
    // This comes before the producer is built, because building it aborts what its id has open.
    let mut checkpoint = Checkpoint::load(path)?;
    if let Some((end, prepared)) = checkpoint.prepared.take() {
        match retry(|| builder.commit_prepared(&prepared)) {
            Ok(()) => checkpoint.committed = end,
            // A file can be read again. A source that cannot would have to raise an alarm here.
            Err(error) if error.kind() == ErrorKind::Lost => report(&error.to_string()),
            Err(error) => return Err(error.into()),
        }
        report("recovered");
        checkpoint.save(path)?;
        report("saved the recovery");
    }

    let producer = builder.build_transactional()?;
    let topic = producer.topic(topic)?;
    let mut input = BufReader::new(File::open(input)?);
    input.seek(SeekFrom::Start(checkpoint.committed))?;
    while !input.fill_buf()?.is_empty() {
        let transaction = retry(|| producer.begin())?;
        report("began");
        for line in (&mut input).split(b'\n').take(LINES_PER_CHECKPOINT) {
            let line = line?;
            transaction.send(&topic, Record::new(line.strip_suffix(b"\r").unwrap_or(&line)))?;
        }
        report("sent");

        let end = input.stream_position()?;
        checkpoint.prepared = Some((end, retry(|| transaction.prepare())?));
        report("prepared");
        checkpoint.save(path)?;
        report("saved the checkpoint");
        retry(|| transaction.commit())?;
        report("committed");

        // The coordinator remembers only an id's last transaction. Without this, a restart would have
        // to read the topic to learn that this one was committed.
        checkpoint = Checkpoint { committed: end, prepared: None };
        checkpoint.save(path)?;
        report("saved the commit");
    }
    Ok(producer.close(Duration::from_secs(30))?)
}

/// Repeats a call for as long as its error says so.
fn retry<T>(
    call: impl Fn() -> std::result::Result<T, kuring::Error>,
) -> std::result::Result<T, kuring::Error> {
    loop {
        match call() {
            Err(error) if error.recovery() == Some(Recovery::Retry) => eprintln!("{error}"),
            result => return result,
        }
    }
}

#[derive(Default)]
struct Checkpoint {
    /// This many bytes of the input are known to be committed.
    committed: u64,
    /// The transaction that has the lines from there up to this position.
    prepared: Option<(u64, PreparedTransaction)>,
}

impl Checkpoint {
    fn load(path: &Path) -> Result<Self> {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            text => text?,
        };
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [committed] => Ok(Self { committed: committed.parse()?, prepared: None }),
            [committed, end, prepared] => Ok(Self {
                committed: committed.parse()?,
                prepared: Some((end.parse()?, prepared.parse()?)),
            }),
            _ => Err(format!("{} is not a checkpoint", path.display()).into()),
        }
    }

    /// A crash leaves either the old checkpoint or the new one.
    fn save(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let mut draft = path.clone().into_os_string();
        draft.push(".new");
        let mut file = File::create(&draft)?;
        writeln!(file, "{}", self.committed)?;
        if let Some((end, prepared)) = &self.prepared {
            writeln!(file, "{end} {prepared}")?;
        }
        file.sync_all()?;
        fs::rename(&draft, &path)?;
        path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    }
}
