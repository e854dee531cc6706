//! The cluster and the producer that each case starts from.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use kuring::{Builder, OutcomeQueue, Producer, Topic};
use kuring_testkit::Cluster;

pub(crate) const TOPIC: &str = "ticks";
pub(crate) const BROKERS: i32 = 2;
pub(crate) const PARTITIONS: i32 = 4;
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Rig {
    pub(crate) cluster: Cluster,
    backend: &'static str,
}

impl Rig {
    /// A spinning sender, and a slab that a few thousand records fill.
    pub(crate) fn builder(&self) -> Builder {
        Producer::builder(self.cluster.bootstrap())
            .set("io.backend", self.backend)
            .set("sender.idle", "spin")
            .set("linger.ms", 0)
            .set("buffer.memory", 1 << 20)
    }

    pub(crate) fn start(&self, builder: Builder) -> (Producer, Topic, Option<OutcomeQueue>) {
        let (producer, outcomes) = builder.build_polled().unwrap();
        let topic = self.ready_topic(&producer);
        (producer, topic, Some(outcomes))
    }

    pub(crate) fn ready_topic(&self, producer: &Producer) -> Topic {
        println!("io.backend={} runs on {}", self.backend, producer.backend());
        let topic = producer.topic(TOPIC).unwrap();
        topic.ready(PATIENCE).unwrap();
        topic
    }
}

/// `auto` is io_uring wherever the kernel allows it.
pub(crate) fn on_each_backend(case: impl Fn(&Rig)) {
    let _alone = alone();
    for backend in ["auto", "poll"] {
        let cluster = Cluster::builder().brokers(BROKERS).auto_create(false).count_only(true);
        let cluster = cluster.start().unwrap();
        cluster.create_topic(TOPIC, PARTITIONS).unwrap();
        case(&Rig { cluster, backend });
    }
}

/// A case keeps two threads spinning, so cases take turns.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn wait_for(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(1));
    }
}
