//! kuring at its defaults, through its public API. `flush` tells of any failure.

use anyhow::Result;
use kuring::{Producer, Record, Topic};

use super::{Client, PATIENCE, Setting};
use crate::workload::TOPIC;

pub(super) struct Kuring {
    producer: Producer,
    topic: Topic,
}

impl Client for Kuring {
    fn connect(bootstrap: &str, settings: &[Setting]) -> Result<Self> {
        // This is the default, but saying so turns a setting that would undo it into an error.
        let mut builder = Producer::builder(bootstrap).set("enable.idempotence", true);
        for Setting { key, value } in settings {
            builder = builder.set(key, value);
        }
        let producer = builder.build()?;
        Ok(Self { topic: producer.topic(TOPIC)?, producer })
    }

    #[inline]
    fn send(&self, _: u64, key: Option<&[u8]>, value: &[u8]) -> Result<()> {
        let mut record = Record::new(value);
        if let Some(key) = key {
            record = record.key(key);
        }
        self.topic.send(record)?;
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(self.producer.flush(PATIENCE)?)
    }

    fn describe(&self) -> String {
        format!("{} over {}, at its defaults", env!("CARGO_PKG_VERSION"), self.producer.backend())
    }
}
