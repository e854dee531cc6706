//! Each client's settings for each row. A peer has the best of those that were tried.

use std::collections::BTreeMap;

use kuring_bench_job::Mode;

use crate::contender::ClientKind;
use crate::workload::Workload;

#[derive(Default)]
pub(crate) struct Settings(pub(crate) BTreeMap<String, String>);

impl Settings {
    pub(crate) fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.0.insert(key.to_owned(), value.to_string());
        self
    }

    /// The guarantees, the client's tuning, and then what the row gives every client.
    pub(crate) fn of(client: ClientKind, workload: &Workload) -> Self {
        let mut settings = Self::default();
        if client == ClientKind::Floor {
            return settings;
        }
        if client != ClientKind::FranzGo {
            settings.set("acks", "all").set("enable.idempotence", true);
        }
        match client {
            ClientKind::Kuring | ClientKind::Floor => {}
            ClientKind::Librdkafka => settings.tune_librdkafka(workload),
            ClientKind::Java => settings.tune_like_java(workload),
            ClientKind::FranzGo => settings.tune_franz_go(workload),
            ClientKind::Kacrab => {
                settings.tune_like_java(workload);
                settings.tune_tokio(workload);
                settings.set("bench.window", records_in_32_mib(workload));
            }
            ClientKind::ConfluentKafka => {
                settings.tune_like_java(workload);
                settings.tune_tokio(workload);
            }
            ClientKind::Partitionline => settings.tune_tokio(workload),
        }
        if workload.mode == Mode::Awaited && !client.is_foreign() {
            settings.tune_tokio(workload);
        }
        for (key, value) in workload.settings {
            settings.set(key, value);
        }
        settings
    }

    /// Turns TLS on, with the authority in this PEM file.
    pub(crate) fn trust(&mut self, client: ClientKind, file: &str) {
        match client {
            ClientKind::FranzGo | ClientKind::Partitionline => self.set("ssl.ca.location", file),
            ClientKind::Librdkafka => {
                self.set("security.protocol", "SSL").set("ssl.ca.location", file)
            }
            _ => self
                .set("security.protocol", "SSL")
                .set("ssl.truststore.type", "PEM")
                .set("ssl.truststore.location", file),
        };
    }

    fn tune_librdkafka(&mut self, workload: &Workload) {
        self.set("partitioner", "murmur2_random").set("socket.nagle.disable", true);
        // A short queue stays in the cache, but starves many partitions and a slow broker.
        if workload.partitions == 1 && workload.mode == Mode::FlatOut && !workload.is_on_kafka() {
            self.set("linger.ms", 20).set("queue.buffering.max.messages", 30_000);
        }
    }

    /// These clients reserve a whole batch for each partition.
    fn tune_like_java(&mut self, workload: &Workload) {
        let batch_size = match workload.partitions {
            2000.. => 2048,
            101.. => 16_384,
            _ if matches!(workload.mode, Mode::RoundTrip | Mode::Awaited) => 16_384,
            _ => 262_144,
        };
        self.set("batch.size", batch_size);
        self.set("send.buffer.bytes", -1);
    }

    fn tune_franz_go(&mut self, workload: &Workload) {
        self.set("max.buffered.records", records_in_32_mib(workload)).set("bench.gc.percent", 400);
    }

    fn tune_tokio(&mut self, workload: &Workload) {
        self.set("bench.workers", u8::from(workload.mode != Mode::RoundTrip));
    }
}

fn records_in_32_mib(workload: &Workload) -> usize {
    (32 << 20) / workload.value_len
}
