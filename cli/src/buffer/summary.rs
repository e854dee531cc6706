//! What a buffer file holds, in numbers, as tables and as JSON.

use std::collections::BTreeMap;

use kuring_core::buffer_file::Ending;
use serde_json::{Value, json};

use super::contents::{Contents, State};
use crate::table::{NONE, table, text};

pub(super) struct Summary<'a> {
    contents: &'a Contents<'a>,
    /// For each topic and partition, its records in each [`State`].
    partitions: BTreeMap<(&'a str, Option<i32>), [u64; State::ALL.len()]>,
}

impl<'a> Summary<'a> {
    pub(super) fn of(contents: &'a Contents<'a>) -> Self {
        let mut summary = Self { contents, partitions: BTreeMap::new() };
        for entry in contents.entries() {
            let counts = summary.partitions.entry((entry.topic, entry.partition)).or_default();
            counts[entry.state as usize] += 1;
        }
        summary
    }

    pub(super) fn to_tables(&self) -> String {
        let Contents { inventory, standings } = self.contents;
        let file = [[
            self.records().to_string(),
            self.bytes_used().to_string(),
            inventory.buffer_memory().to_string(),
            self.ending().replace('_', " "),
            number(inventory.last_tokens().last()),
            text(standings.cluster_id()),
        ]];
        let file = table(["RECORDS", "BYTES", "CAPACITY", "ENDING", "LAST-TOKEN", "CLUSTER"], file);
        if self.partitions.is_empty() {
            return file;
        }
        let rows = self.partitions.iter().map(|((topic, partition), counts)| {
            let [unsent, in_doubt, not_written, unknown] = counts.map(|count| count.to_string());
            [text(Some(topic)), number(*partition), unsent, in_doubt, not_written, unknown]
        });
        let heads = ["TOPIC", "PARTITION", "UNSENT", "IN-DOUBT", "NOT-WRITTEN", "UNKNOWN"];
        format!("{file}\n\n{}", table(heads, rows))
    }

    pub(super) fn to_json(&self) -> Value {
        let Contents { inventory, standings } = self.contents;
        let partitions = self.partitions.iter().map(|((topic, partition), counts)| {
            let mut row = json!({ "topic": topic, "partition": partition });
            State::ALL.iter().for_each(|it| row[it.name()] = counts[*it as usize].into());
            row
        });
        let tokens = inventory.last_tokens();
        let writers = (0..=u8::MAX).filter_map(|it| Some((it.to_string(), tokens.of_writer(it)?)));
        json!({
            "version": inventory.version(),
            "records": self.records(),
            "lost_records": inventory.lost_records(),
            "bytes": self.bytes_used(),
            "capacity": inventory.buffer_memory(),
            "ending": self.ending(),
            "last_token": tokens.last(),
            "last_token_of": Value::from_iter(writers),
            "cluster_id": standings.cluster_id(),
            "partitions": Value::from_iter(partitions),
        })
    }

    fn records(&self) -> u64 {
        self.partitions.values().flatten().sum()
    }

    fn bytes_used(&self) -> usize {
        self.contents.inventory.runs().map(|run| run.size()).sum()
    }

    fn ending(&self) -> &'static str {
        match self.contents.inventory.ending() {
            Ending::New => "new",
            Ending::Closed => "closed",
            Ending::ProcessDied => "process_died",
            Ending::HostCrashed => "host_crashed",
        }
    }
}

fn number(number: Option<impl ToString>) -> String {
    number.map_or(NONE.to_owned(), |number| number.to_string())
}
