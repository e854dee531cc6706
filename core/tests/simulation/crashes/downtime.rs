//! What happens between the end of one process and the start of the next.

use kuring_core::base::time::Time;
use kuring_core::config::Config;
use kuring_core::metrics::State;
use kuring_testkit::KafkaVersion;

use super::World;
use super::ledger::Excuse;
use super::process::{self, Process};
use crate::simulation::context::{Context, ms};
use crate::simulation::routes::Listener;
use crate::simulation::scenario::Scenario;

const HOUR_MS: i64 = 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Downtime {
    /// Other producers write to every partition.
    Neighbours,
    /// The host starts again, and has lost whatever was not synced.
    Reboot,
    /// It lasts longer than Kafka's `producer.id.expiration.ms`, so the brokers forget every producer.
    Days,
    /// They forget sooner, because that setting is short. Others write behind the last batches.
    Hours,
    /// They forget though hardly any time has passed.
    Forgetting,
    TopicRecreated,
    /// The cluster is rebuilt, and gives our producer ids to others.
    Rebuild,
    /// A process is started with another cluster's address.
    WrongCluster,
}

impl Downtime {
    /// Most excuse some failure, so a seed has few, and many have none.
    pub(super) fn draw_kinds(scenario: &Scenario, cx: &mut Context) -> Vec<Self> {
        // Older brokers have no topic ids, so nothing shows that a topic is a new one.
        let has_ids = f64::from(u8::from(scenario.version > KafkaVersion::V2_1));
        // Then only the leader's word and the log's last batches can show that it has forgotten.
        let forgets = !scenario.is_backfill() && cx.chance(0.12 * has_ids);
        let chances = [
            (
                if forgets { Self::Forgetting } else { Self::Neighbours },
                if forgets { 1.0 } else { 0.4 },
            ),
            (Self::Reboot, 0.2),
            (Self::Days, 0.12),
            // Only a leader that lists its producers can show that it forgets sooner than most.
            (Self::Hours, if scenario.is_backfill() { 0.0 } else { 0.12 * has_ids }),
            (Self::TopicRecreated, 0.1 * has_ids),
            (Self::Rebuild, 0.08 * has_ids),
            (Self::WrongCluster, 0.3),
        ];
        chances.into_iter().filter(|(_, chance)| cx.chance(*chance)).map(|(kind, _)| kind).collect()
    }
}

impl World<'_> {
    pub(super) fn stay_down(&mut self) {
        let longest =
            self.cx.pick(&[ms(0), ms(0), self.scenario.latency * 4, self.scenario.storm / 8]);
        let end = self.cx.within(longest);
        self.run_until(end, |_| false);
        for kind in self.downtimes.clone() {
            if self.cx.chance(0.35) {
                self.cx.trace(format_args!("{kind:?}"));
                self.befall(kind);
            }
        }
    }

    fn befall(&mut self, kind: Downtime) {
        if !matches!(kind, Downtime::Neighbours | Downtime::WrongCluster) {
            // These take longer than any request lives, or any broker's metadata stays stale.
            self.run_until(Time::NEVER, |world| !world.network.carries_requests());
            let model = &mut self.network.model;
            (1..=self.scenario.brokers).for_each(|broker| model.thaw_metadata(broker).unwrap());
        }
        let Self { scenario, cx, network, chaos, ledger, .. } = self;
        let (topics, partitions) = (&scenario.topics, chaos.partitions(&network.model));
        let model = &mut network.model;
        if matches!(kind, Downtime::Neighbours | Downtime::Hours) {
            for &(topic, partition) in &partitions {
                let producer = (model.issue_producer_id(), 0);
                for sequence in 0..cx.pick(&[1, 30]) {
                    model.append_for(producer, sequence, &topics[topic].name, partition).unwrap();
                }
            }
        }
        match kind {
            Downtime::Reboot => {
                let is_intact = self.disk.reboot(cx);
                ledger.reboot(is_intact, cx);
            }
            Downtime::Days | Downtime::Hours | Downtime::Forgetting => {
                cx.clock.wall_origin_ms += match kind {
                    Downtime::Days => 72 * HOUR_MS,
                    Downtime::Hours => 12 * HOUR_MS,
                    _ => 0,
                };
                for (topic, partition) in partitions {
                    model.forget_producers(&topics[topic].name, partition).unwrap();
                }
                (0..topics.len()).for_each(|topic| ledger.excuse(topic, Excuse::Forgotten));
            }
            Downtime::TopicRecreated => {
                let Some((topic, _)) = cx.random.choice(partitions) else { return };
                let count = model.partition_count(&topics[topic].name).unwrap();
                model.delete_topic(&topics[topic].name).unwrap();
                topics[topic].create(count, model);
                ledger.excuse(topic, Excuse::Recreated);
            }
            Downtime::Rebuild => {
                if chaos.rebuild(network, cx) {
                    (0..topics.len()).for_each(|topic| ledger.excuse(topic, Excuse::Recreated));
                }
            }
            Downtime::WrongCluster if ledger.surely_has_unsent_records() => {
                self.visit_another_cluster()
            }
            Downtime::WrongCluster | Downtime::Neighbours => {}
        }
    }

    /// The other cluster checks what it is sent, and the ledger that no record fails.
    fn visit_another_cluster(&mut self) {
        self.network.add_foreign_cluster(&mut self.cx);
        let address = Listener::Foreign.address(1).to_string();
        let bootstrap = Config::parse(&[("bootstrap.servers", address)]).unwrap().bootstrap;
        let config = Config { bootstrap, ..process::draw_config(self.scenario, &mut self.cx) };
        let steps_to_live = self.cx.chance(0.3).then(|| self.cx.random.u64(..60));
        self.app.is_silent = true;
        self.start(config, steps_to_live);
        self.run_while_alive(ms(300), |world| {
            world.process.as_ref().is_some_and(Process::has_finished)
        });
        let process = self.process.as_ref().expect("it has been started");
        let status = process.accumulator.status(process.clock(&self.cx).now);
        let is_refused = status.state() == State::Fatal && process.has_finished();
        self.cx.cover_if(is_refused, "another cluster refused");
        self.close(ms(0));
        self.bury();
        self.app.is_silent = false;
    }
}
