//! kuring at its defaults, through its public API. `flush` tells of any failure.

use anyhow::Result;
use kuring::{Producer, Record, Topic};

use super::{Client, PATIENCE, Setting};
use crate::workload::Destination;

pub(super) struct Kuring {
    producer: Producer,
    topics: Vec<Topic>,
}

impl Client for Kuring {
    fn connect(bootstrap: &str, topics: Vec<String>, settings: &[Setting]) -> Result<Self> {
        // This is the default, but saying so turns a setting that would undo it into an error.
        let mut builder = Producer::builder(bootstrap).set("enable.idempotence", true);
        for Setting { key, value } in settings {
            builder = builder.set(key, value);
        }
        let producer = builder.build()?;
        let topics = topics.iter().map(|name| producer.topic(name)).collect::<Result<_, _>>()?;
        Ok(Self { topics, producer })
    }

    #[inline]
    fn send(&self, _: u64, to: Destination, key: Option<&[u8]>, value: &[u8]) -> Result<()> {
        let mut record = Record::new(value);
        if let Some(key) = key {
            record = record.key(key);
        }
        if let Some(partition) = to.partition {
            record = record.partition(partition);
        }
        self.topics[to.topic].send(record)?;
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(self.producer.flush(PATIENCE)?)
    }

    fn describe(&self) -> String {
        format!("{} over {}, at its defaults", env!("CARGO_PKG_VERSION"), self.producer.backend())
    }
}
