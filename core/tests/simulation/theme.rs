//! What a run is about. Most runs mix all kinds of fault. The others each set up one ordinary
//! condition that such a mix would seldom reach or would excuse, and are audited more strictly.

use std::time::Duration;

use kuring_core::base::time::Backoff;
use kuring_testkit::KafkaVersion;

use crate::simulation::context::{Context, ms};
use crate::simulation::draft::Draft;
use crate::simulation::scenario::{Scenario, Weather};

/// Java's default `batch.size`. What works with batches of this length must work with ours.
pub(crate) const JAVA_BATCH_LEN: usize = 16 << 10;
const FOR_EVER: Duration = ms(600_000);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Theme {
    Mixed,
    /// Topics take Java's batches, but not batches that have grown.
    SizeLimit,
    /// Each connection has this bandwidth.
    NarrowLink(Link),
    /// Some partitions take nothing during the storm.
    Sick(Sickness),
    /// The sender's process is stopped for longer than every timeout.
    Pause,
    /// Leaders move more often than `retries`, which was given under librdkafka's name.
    FewRetries,
    /// Records have old timestamps, by which brokers expire their producer.
    Backfill {
        /// Brokers restart and sweep. Otherwise only connections break, and nothing may fail.
        forgets: bool,
        /// The producer may write but not read, so DescribeProducers is refused.
        denies_reads: bool,
    },
    /// A broker's address leads to another broker, or to another cluster.
    SwappedAddresses,
    /// The cluster is rebuilt under the same id, and gives our producer id to someone else.
    Rebuild,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Link {
    bytes_per_second: u32,
    /// How much the kernel takes ahead of the link.
    pub(crate) send_buffer: usize,
    /// Every connection is cut once it has carried as much as two of Java's batches.
    pub(crate) is_cut: bool,
}

/// It is always in topic 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sickness {
    /// Every partition answers NOT_ENOUGH_REPLICAS, and another topic has the same brokers.
    Topic,
    /// The topic does not exist, sends do not wait for it, and another topic does exist.
    Missing,
    /// Partition 0 answers so, and other partitions have the same broker.
    Partition,
    /// Partition 0 answers so, or its broker is silent, and all records are keyless.
    Keyless { is_silent: bool },
}

impl Theme {
    pub(crate) fn draw(cx: &mut Context) -> Self {
        match cx.random.u8(..100) {
            0..3 => Self::SizeLimit,
            3..5 => Self::NarrowLink(Link {
                bytes_per_second: cx.pick(&[28_000, 100_000]),
                send_buffer: cx.pick(&[8 << 10, 1 << 20]),
                is_cut: cx.chance(0.4),
            }),
            5..8 | 26 => {
                let keyless = Sickness::Keyless { is_silent: cx.random.bool() };
                Self::Sick(cx.pick(&[
                    Sickness::Topic,
                    Sickness::Missing,
                    Sickness::Partition,
                    keyless,
                ]))
            }
            8..10 => Self::Pause,
            10..11 => Self::FewRetries,
            11..17 => Self::Backfill { forgets: cx.chance(0.7), denies_reads: cx.chance(0.3) },
            17..23 => Self::SwappedAddresses,
            23..26 => Self::Rebuild,
            _ => Self::Mixed,
        }
    }

    pub(crate) fn draw_weather(self, cx: &mut Context) -> Weather {
        use Weather::{Calm, Harsh, Mild};
        match self {
            Self::Mixed => cx.pick(&[Calm, Mild, Mild, Harsh, Harsh, Harsh, Harsh, Harsh]),
            Self::SwappedAddresses => cx.pick(&[Mild, Mild, Harsh]),
            Self::NarrowLink(Link { is_cut: true, .. }) | Self::FewRetries => Mild,
            Self::Backfill { forgets: false, .. } => Mild,
            Self::SizeLimit | Self::NarrowLink(_) | Self::Sick(_) => Calm,
            Self::Pause | Self::Backfill { .. } | Self::Rebuild => Harsh,
        }
    }

    /// Whether it may also have `metadata.wait=false`, and topics that come late.
    pub(crate) fn may_hold(self) -> bool {
        matches!(self, Self::Mixed | Self::SizeLimit | Self::SwappedAddresses)
    }

    /// Whether connections break at random.
    pub(crate) fn has_damage(self) -> bool {
        matches!(self, Self::Mixed | Self::Backfill { .. } | Self::SwappedAddresses | Self::Rebuild)
    }

    /// Whether Java's producer would meet no failed request here. It would then write every record
    /// that it sends once and in order, whatever `acks` is.
    pub(crate) fn is_faultless(self) -> bool {
        matches!(self, Self::SizeLimit | Self::NarrowLink(Link { is_cut: false, .. }) | Self::Pause)
    }

    pub(crate) fn link(self) -> Option<Link> {
        if let Self::NarrowLink(link) = self { Some(link) } else { None }
    }

    /// Whether the record can go only to a sick partition.
    pub(crate) fn is_bound_for_sickness(self, draft: &Draft) -> bool {
        match self {
            Self::Sick(Sickness::Topic | Sickness::Missing) => draft.topic == 0,
            Self::Sick(_) => draft.topic == 0 && draft.partition == Some(0),
            _ => false,
        }
    }

    /// Changes what was drawn for a mixed run.
    pub(crate) fn adapt(self, scenario: &mut Scenario, cx: &mut Context) {
        match self {
            Self::Mixed => {}
            Self::SizeLimit => {
                remove_other_faults(scenario);
                let_batches_grow(scenario);
                scenario.storm = ms(100);
                scenario.topics[0].batch_len_max = Some(cx.pick(&[JAVA_BATCH_LEN, 20_000, 50_000]));
                scenario.config.acks = cx.pick(&[0, 1, scenario.config.acks]);
                scenario.config.idempotent &= scenario.config.acks == -1;
            }
            Self::NarrowLink(link) => link.adapt(scenario, cx),
            Self::Sick(sickness) => sickness.adapt(scenario),
            Self::Pause => {
                remove_other_faults(scenario);
                (scenario.brokers, scenario.storm) = (scenario.brokers.max(2), ms(100));
                let config = &mut scenario.config;
                (config.request_timeout, config.delivery_timeout) = (ms(1000), ms(5000));
                // A batch that waits for its compression has not been sent, but counts as in flight.
                config.compression_threads = 0;
            }
            Self::FewRetries => {
                remove_other_faults(scenario);
                let config = &mut scenario.config;
                (config.retries, config.retries_count_as_librdkafka) = (2, true);
                config.request_timeout = ms(30_000);
                // The broker reports an error for `acks=0` by closing the connection.
                config.acks = if config.acks == 0 { 1 } else { config.acks };
            }
            Self::Backfill { forgets: true, .. } => {
                make_patient_and_idempotent(scenario);
                scenario.config.reconnect_backoff = Backoff { base: ms(50), max: ms(1000) };
            }
            // Every doubt is settled within a few seconds, too few to allow for a sweep.
            Self::Backfill { .. } => {
                make_patient_and_idempotent(scenario);
                let (config, brief) = (&mut scenario.config, Backoff { base: ms(20), max: ms(50) });
                (config.reconnect_backoff, config.retry_backoff) = (brief, brief);
                config.request_timeout = ms(100);
                config.setup_timeout = Backoff { base: ms(300), max: ms(300) };
                (scenario.storm, scenario.closes_in_storm) = (scenario.storm.min(ms(1000)), false);
            }
            Self::SwappedAddresses => scenario.brokers = scenario.brokers.max(2),
            Self::Rebuild => {
                make_patient_and_idempotent(scenario);
                // A request that names its topic cannot tell the new one from the old.
                (scenario.version, scenario.sends_by_name) = (KafkaVersion::V4, false);
            }
        }
    }
}

impl Link {
    pub(crate) fn time_for(self, len: usize) -> Duration {
        Duration::from_secs(len as u64) / self.bytes_per_second
    }

    fn adapt(self, scenario: &mut Scenario, cx: &mut Context) {
        remove_other_faults(scenario);
        let_batches_grow(scenario);
        scenario.sasl.iter_mut().for_each(|sasl| sasl.session_lifetime = None);
        let config = &mut scenario.config;
        config.request_timeout = ms(cx.pick(&[500, 2000]));
        if self.is_cut {
            // The first batches then grow before the link has shown anything.
            (scenario.topics[0].partitions, scenario.storm) = (1, ms(20));
        } else {
            // The last record of a full slab waits for all the others, and a little for the rest.
            config.delivery_timeout = self.time_for(config.buffer_memory) * 3 / 2 + ms(3000);
        }
    }
}

impl Sickness {
    fn adapt(self, scenario: &mut Scenario) {
        remove_other_faults(scenario);
        (scenario.storm, scenario.records, scenario.value_len_max) = (ms(4000), 600, 1000);
        // Outcomes that wait to be polled hold pages too.
        scenario.polls = false;
        let config = &mut scenario.config;
        (config.batch_size, config.block_max, config.buffer_memory) = (None, ms(1000), 64 << 10);
        config.retry_backoff = Backoff { base: ms(100), max: ms(1000) };
        // Without answers the producer cannot know that a partition is sick.
        config.acks = if config.acks == 0 { 1 } else { config.acks };
        scenario.topics.truncate(1);
        match self {
            Self::Topic => scenario.topics.push(scenario.topics[0].renamed("t1")),
            Self::Missing => {
                scenario.topics.push(scenario.topics[0].renamed("t1"));
                scenario.topics[0].comes_after = Some(scenario.storm);
                config.waits_for_metadata = false;
            }
            Self::Partition => scenario.topics[0].partitions = scenario.brokers + 1,
            Self::Keyless { .. } => {
                scenario.brokers = scenario.brokers.max(3);
                scenario.topics[0].partitions = 3;
                (config.buffer_memory, config.request_size_max) = (512 << 10, 1 << 20);
                (config.request_timeout, config.block_max) = (ms(5000), FOR_EVER);
            }
        }
    }
}

fn remove_other_faults(scenario: &mut Scenario) {
    for topic in &mut scenario.topics {
        (topic.batch_len_max, topic.compacted) = (None, false);
    }
    (scenario.closes_in_storm, scenario.config.gapless) = (false, false);
    // With `acks=0`, a new connection could overtake what the last one still carries.
    (scenario.config.connection_idle_max, scenario.config.rebootstrap_after) = (None, None);
}

/// Enough bytes for one topic, and enough room, for batches several times as long as Java's.
fn let_batches_grow(scenario: &mut Scenario) {
    scenario.topics.truncate(1);
    scenario.topics[0].partitions = scenario.topics[0].partitions.min(2);
    (scenario.records, scenario.value_len_max) = (300, 5000);
    let config = &mut scenario.config;
    (config.batch_size, config.buffer_memory, config.request_size_max) = (None, 512 << 10, 1 << 20);
}

/// Batches in doubt are then sent again, however long that takes.
fn make_patient_and_idempotent(scenario: &mut Scenario) {
    let config = &mut scenario.config;
    (config.idempotent, config.acks, config.retries) = (true, -1, i32::MAX as u32);
    (config.in_flight_max, config.delivery_timeout) = (config.in_flight_max.min(5), FOR_EVER);
}
