//! A buffer file, as an application leaves it.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use kuring::broker_code::TOPIC_AUTHORIZATION_FAILED;
use kuring::{Producer, Record};
use kuring_testkit::{Cluster, Fault};
use serde_json::Value;
use tempfile::TempDir;

use super::{Ended, TOPIC, aimed_at, cluster, kuring, run};

pub(crate) struct Spool {
    pub(crate) cluster: Cluster,
    pub(crate) folder: TempDir,
    pub(crate) path: PathBuf,
}

impl Spool {
    /// The file does not exist yet.
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { cluster: cluster(), path: folder.path().join("app.buffer"), folder }
    }

    /// An application has accepted these records for [`TOPIC`] in an outage, which is over.
    pub(crate) fn holding<'a>(records: impl IntoIterator<Item = Record<'a>>) -> Self {
        let spool = Self::new();
        spool.cluster.stop_broker(1).unwrap();
        let producer = spool.application();
        records.into_iter().for_each(|record| _ = producer.send(TOPIC, record).unwrap());
        producer.close(Duration::ZERO).unwrap_err();
        spool.cluster.start_broker(1).unwrap();
        spool
    }

    pub(crate) fn application(&self) -> Producer {
        let builder = Producer::builder(self.cluster.bootstrap()).listener(|_, _| ());
        let builder = builder.set("buffer.path", self.path.display()).set("buffer.memory", 1 << 20);
        builder.set("delivery.timeout.ms", "unlimited").build().unwrap()
    }

    pub(crate) fn refuse_all(&self) {
        self.cluster.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED).times(usize::MAX)).unwrap();
    }

    /// `kuring buffer` on the file.
    pub(crate) fn command(&self, flags: &str) -> Command {
        let mut command = kuring(&format!("buffer {flags}"));
        command.arg(&self.path).current_dir(&self.folder);
        command
    }

    pub(crate) fn drain(&self, flags: &str) -> Ended {
        let flags = format!("--drain --bootstrap-server {} {flags}", self.cluster.bootstrap());
        run(&mut self.command(&flags), "")
    }

    /// A command that sends, with the file as its `buffer.path`.
    pub(crate) fn sender(&self, flags: &str) -> Command {
        let mut command = aimed_at(&self.cluster, flags);
        for setting in [&format!("buffer.path={}", self.path.display()), "buffer.memory=1048576"] {
            command
                .args([if flags.starts_with('-') { "-X" } else { "--command-property" }, setting]);
        }
        command.current_dir(&self.folder);
        command
    }

    pub(crate) fn summary(&self) -> Value {
        serde_json::from_str(&run(&mut self.command("--json"), "").expect(0, &[]).stdout).unwrap()
    }

    /// Each record's state and value.
    pub(crate) fn held(&self) -> Vec<String> {
        states_and_values(&run(&mut self.command("--print"), "").expect(0, &[]).stdout)
    }
}

pub(crate) fn states_and_values(lines: &str) -> Vec<String> {
    let records = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.map(|it| ["state", "value"].map(|key| it[key].as_str().unwrap()).join(" ")).collect()
}
