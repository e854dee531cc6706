//! The list of scenarios, in the order of the table.

mod addresses;
mod limits;
mod links;
mod producer_state;
mod sickness;
mod trust;

use anyhow::Result;
use kuring_testkit::internal::Listener;

use self::limits::{SMALL_LIMIT, TINY_LIMIT};
use self::producer_state::Access;
use crate::cluster::ClusterSpec;
use crate::run::{Run, each};
use crate::tally::Goal;

/// A release whose ApiVersions cannot check the cluster id and the node id.
const OLD_VERSION: &str = "3.9.2";
/// The most records of 100 bytes that Java's default `batch.size` holds.
const LINES_IN_A_BATCH: usize = 150;

/// Scenarios that run side by side on one cluster. One that disturbs the whole cluster is alone.
pub(crate) struct Group {
    pub(crate) cluster: ClusterSpec,
    pub(crate) scenarios: &'static [Scenario],
}

pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    /// Its words in the table.
    pub(crate) title: &'static str,
    pub(crate) goal: Goal,
    /// It is given kuring's run and then Java's.
    pub(crate) play: fn(&mut [Run<'_>; 2]) -> Result<()>,
}

pub(crate) const GROUPS: &[Group] = &[
    Group {
        cluster: ClusterSpec { is_secure: true, ..ClusterSpec::ONE_BROKER },
        scenarios: &[
            Scenario {
                name: "limit-acks-0",
                title: "`acks=0`, and a topic with `max.message.bytes=100000`",
                goal: Goal::All,
                play: |runs| each(runs, |run| limits::size_limit(run, SMALL_LIMIT, "0", 200_000)),
            },
            Scenario {
                name: "limit-acks-1",
                title: "The same with `acks=1`",
                goal: Goal::All,
                play: |runs| each(runs, |run| limits::size_limit(run, SMALL_LIMIT, "1", 4000)),
            },
            Scenario {
                name: "limit-acks-all",
                title: "The same with `acks=all`",
                goal: Goal::All,
                play: |runs| each(runs, |run| limits::size_limit(run, SMALL_LIMIT, "all", 50_000)),
            },
            Scenario {
                name: "limit-acks-1-far",
                title: "The same with `acks=1` and a round trip of 300 ms",
                goal: Goal::All,
                play: |runs| each(runs, limits::size_limit_far_away),
            },
            Scenario {
                name: "tiny-limit-acks-all",
                title: "`max.message.bytes=10000`, which is below `batch.size`",
                goal: Goal::All,
                play: |runs| each(runs, |run| limits::size_limit(run, TINY_LIMIT, "all", 4000)),
            },
            Scenario {
                name: "tiny-limit-acks-1",
                title: "The same with `acks=1`",
                goal: Goal::All,
                play: |runs| each(runs, |run| limits::size_limit(run, TINY_LIMIT, "1", 4000)),
            },
            Scenario {
                name: "oversized-cut",
                title: "`max.message.bytes=100000`, and a connection cut under any batch above it",
                goal: Goal::All,
                play: |runs| each(runs, |run| limits::cut_under_oversized_batch(run, SMALL_LIMIT)),
            },
            Scenario {
                name: "tiny-oversized-cut",
                title: "The same with `max.message.bytes=10000`",
                goal: Goal::All,
                play: |runs| each(runs, |run| limits::cut_under_oversized_batch(run, TINY_LIMIT)),
            },
            Scenario {
                name: "invalid-record",
                title: "One record has no key, on a compacted topic",
                goal: Goal::AllBut(1),
                play: |runs| each(runs, limits::keyless_record_in_compacted_topic),
            },
            Scenario {
                name: "large-record",
                title: "One record is above the topic's limit",
                goal: Goal::AllBut(1),
                play: |runs| each(runs, limits::record_over_the_limit),
            },
            Scenario {
                name: "quota-acks-all",
                title: "A quota of 30 KB/s",
                goal: Goal::All,
                play: |runs| each(runs, |run| limits::quota(run, "all", 0)),
            },
            Scenario {
                name: "quota-acks-1",
                title: "The same with `acks=1`",
                goal: Goal::All,
                play: |runs| each(runs, |run| limits::quota(run, "1", 0)),
            },
            Scenario {
                name: "quota-acks-0",
                title: "The same with `acks=0`",
                goal: Goal::All,
                play: |runs| each(runs, |run| limits::quota(run, "0", 0)),
            },
            Scenario {
                name: "quota-later",
                title: "The quota is set after 50,000 records at full speed",
                goal: Goal::All,
                play: |runs| each(runs, |run| limits::quota(run, "all", 50_000)),
            },
            Scenario {
                name: "slow-link",
                title: "A round trip of 300 ms",
                goal: Goal::All,
                play: |runs| each(runs, links::slow),
            },
            Scenario {
                name: "narrow-link-acks-all",
                title: "A link of 28 KB/s",
                goal: Goal::All,
                play: |runs| each(runs, |run| links::narrow(run, "all", 0)),
            },
            Scenario {
                name: "narrow-link-acks-1",
                title: "The same with `acks=1`",
                goal: Goal::All,
                play: |runs| each(runs, |run| links::narrow(run, "1", 0)),
            },
            Scenario {
                name: "narrow-link-acks-0",
                title: "The same with `acks=0`",
                goal: Goal::All,
                play: |runs| each(runs, |run| links::narrow(run, "0", 0)),
            },
            Scenario {
                name: "narrow-link-later",
                title: "The link narrows after 50,000 records at full speed",
                goal: Goal::All,
                play: |runs| each(runs, |run| links::narrow(run, "all", 50_000)),
            },
            Scenario {
                name: "narrow-link-later-acks-1",
                title: "The same with `acks=1`",
                goal: Goal::All,
                play: |runs| each(runs, |run| links::narrow(run, "1", 50_000)),
            },
            Scenario {
                name: "narrow-link-buffered",
                title: "The link narrows behind a TCP proxy that buffers megabytes",
                goal: Goal::All,
                play: |runs| each(runs, |run| links::narrow_behind_deep_buffer(run, "all", 50_000)),
            },
            Scenario {
                name: "cut-link",
                title: "Three cut connections, two of them with an answer lost",
                goal: Goal::All,
                play: |runs| each(runs, |run| links::cut(run, &[])),
            },
            Scenario {
                name: "cut-link-acks-1",
                title: "The same with `acks=1`",
                goal: Goal::AtLeastOnce(2 * LINES_IN_A_BATCH),
                play: |runs| each(runs, |run| links::cut(run, &[("acks", "1")])),
            },
            Scenario {
                name: "cut-link-in-flight",
                title: "Three cut connections, with librdkafka's `max.in.flight=10`, which Java ignores",
                goal: Goal::All,
                play: |runs| each(runs, |run| links::cut(run, &[("max.in.flight", "10")])),
            },
            Scenario {
                name: "backfill",
                title: "Three cut connections, under timestamps two days old",
                goal: Goal::All,
                play: |runs| each(runs, |run| producer_state::backfill(run, Access::Full)),
            },
            Scenario {
                name: "backfill-write-only",
                title: "The same for a user who may write but not read",
                goal: Goal::All,
                play: |runs| each(runs, |run| producer_state::backfill(run, Access::WriteOnly)),
            },
            Scenario {
                name: "backfill-shared",
                title: "Timestamps two days old, and another producer writes during each of three cuts",
                goal: Goal::All,
                play: |runs| {
                    each(runs, |run| producer_state::backfill_beside_neighbour(run, Access::Full))
                },
            },
            Scenario {
                name: "backfill-shared-write-only",
                title: "The same for a user who may write but not read",
                goal: Goal::All,
                play: |runs| {
                    each(runs, |run| {
                        producer_state::backfill_beside_neighbour(run, Access::WriteOnly)
                    })
                },
            },
            Scenario {
                name: "waiting-sends",
                title: "Sends of one key wait through a stall: async in kuring, blocking in Java",
                goal: Goal::All,
                play: |runs| each(runs, links::stall_under_waiting_sends),
            },
            Scenario {
                name: "stopped-process",
                title: "The process is stopped past `delivery.timeout.ms=40000`, with an answer waiting",
                goal: Goal::All,
                play: |runs| each(runs, links::stopped_process),
            },
            Scenario {
                name: "truststore",
                title: "The truststore is a key with its chain, so the broker must not be trusted",
                goal: Goal::Nothing,
                play: |runs| each(runs, trust::key_with_chain_as_truststore),
            },
            Scenario {
                name: "other-cluster-4.4",
                title: "A broker's address passes to another cluster",
                goal: Goal::All,
                play: |runs| each(runs, |run| addresses::other_cluster(run, Listener::Plain)),
            },
            Scenario {
                name: "other-cluster-sasl",
                title: "The same behind a SASL login",
                goal: Goal::All,
                play: |runs| each(runs, |run| addresses::other_cluster(run, Listener::Sasl)),
            },
        ],
    },
    Group {
        cluster: ClusterSpec { version: OLD_VERSION, ..ClusterSpec::ONE_BROKER },
        scenarios: &[Scenario {
            name: "other-cluster-3.9",
            title: "A broker's address passes to another cluster, on Kafka 3.9.2",
            goal: Goal::All,
            play: |runs| each(runs, |run| addresses::other_cluster(run, Listener::Plain)),
        }],
    },
    Group {
        cluster: ClusterSpec { version: OLD_VERSION, brokers: 2, ..ClusterSpec::ONE_BROKER },
        scenarios: &[Scenario {
            name: "other-node-3.9",
            title: "One connection reaches the wrong broker of Kafka 3.9.2, with `delivery.timeout.ms=40000`",
            goal: Goal::All,
            play: |runs| {
                each(runs, |run| addresses::other_node(run, &[("delivery.timeout.ms", "40000")]))
            },
        }],
    },
    Group {
        cluster: ClusterSpec { brokers: 3, has_dead_broker: true, ..ClusterSpec::ONE_BROKER },
        scenarios: &[
            Scenario {
                name: "other-node-4.4",
                title: "The same on Kafka 4.4.0, with the default timeout",
                goal: Goal::All,
                play: |runs| each(runs, |run| addresses::other_node(run, &[])),
            },
            Scenario {
                name: "oversized-leader-move",
                title: "`max.message.bytes=100000`, and the leader moves under any batch above it",
                goal: Goal::All,
                play: |runs| {
                    each(runs, |run| limits::leader_move_under_oversized_batch(run, SMALL_LIMIT))
                },
            },
            Scenario {
                name: "tiny-oversized-leader-move",
                title: "The same with `max.message.bytes=10000`",
                goal: Goal::All,
                play: |runs| {
                    each(runs, |run| limits::leader_move_under_oversized_batch(run, TINY_LIMIT))
                },
            },
            Scenario {
                name: "sick-partition",
                title: "1,000 keyless records a second, and one partition of three lacks replicas",
                goal: Goal::All,
                play: |runs| each(runs, sickness::refusing_partition),
            },
            Scenario {
                name: "silent-partition",
                title: "The same, but that partition's broker is silent",
                goal: Goal::All,
                play: |runs| each(runs, sickness::silent_partition),
            },
            Scenario {
                name: "sick-topic",
                title: "A healthy topic, while another on its broker refuses 40 MB",
                goal: Goal::All,
                play: |runs| each(runs, sickness::refusing_topic),
            },
        ],
    },
    Group {
        cluster: ClusterSpec::ONE_BROKER,
        scenarios: &[Scenario {
            name: "restart-one-record",
            title: "Timestamps two days old, a lost answer, and a clean restart of the broker",
            goal: Goal::AllInLog,
            play: producer_state::restart_under_one_record,
        }],
    },
    Group {
        cluster: ClusterSpec::ONE_BROKER,
        scenarios: &[Scenario {
            name: "restart-backfill",
            title: "The same in the middle of a backfill, with later requests lost",
            goal: Goal::AllInLog,
            play: producer_state::restart_under_backfill,
        }],
    },
    Group {
        cluster: ClusterSpec::ONE_BROKER,
        scenarios: &[Scenario {
            name: "rebuilt-cluster",
            title: "The cluster is rebuilt, and a second producer gets the first one's id",
            goal: Goal::All,
            play: producer_state::rebuilt_cluster,
        }],
    },
    Group {
        cluster: ClusterSpec { features: "transaction.version=1", ..ClusterSpec::ONE_BROKER },
        scenarios: &[Scenario {
            name: "transactions-upgrade",
            title: "The cluster is upgraded to transactions V2, and the producer reconnects",
            goal: Goal::All,
            play: producer_state::upgrade_to_transactions_v2,
        }],
    },
];
