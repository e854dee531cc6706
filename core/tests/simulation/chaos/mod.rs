//! The faults that strike the cluster and the clocks, rather than one connection.

mod impostors;
mod requests;
mod troubles;

use std::time::Duration;

use kuring_core::base::time::Time;
use kuring_testkit::internal::Model;
use kuring_testkit::{Fault, KafkaVersion, RequestKind};

use self::requests::{CODES_BEFORE_WRITE, NOT_ENOUGH_REPLICAS, NOT_LEADER_OR_FOLLOWER, inject};
use self::troubles::{Trouble, draw_troubles};
use crate::simulation::context::{Agenda, Context, ms};
use crate::simulation::network::Network;
use crate::simulation::scenario::{Scenario, Weather};
use crate::simulation::theme::{Sickness, Theme};

/// Longer than every timeout of a run that has short ones.
const LONG_STALL: Duration = ms(100_000);
/// So long that a producer must allow for a sweep of expired producers in the middle.
const OUTAGE: Duration = ms(30_000);

#[derive(Debug)]
enum Event {
    Strike(Trouble),
    Elect { topic: usize, partition: i32 },
    Start { broker: i32 },
    Thaw { broker: i32 },
    Create { topic: usize },
    Appear { topic: usize },
    AcceptLogins,
    Restart { broker: i32 },
    BeginOutage,
    Sweep,
    Reroute { port: u16 },
}

pub(crate) struct Chaos<'a> {
    scenario: &'a Scenario,
    agenda: Agenda<Event>,
    /// The brokers forget the producer whenever it is idle and the logs have more records than this.
    forgets_after: Option<u64>,
    /// The sender is off its CPU until then, which it sees as a jump of its clock.
    pub(crate) stalled_until: Time,
    /// The most partitions that any topic has had.
    pub(crate) partitions_max: i32,
    /// Some topic has been deleted and created again.
    pub(crate) has_recreated: bool,
    /// A broker has said that a topic does not exist, after which the producer takes a new id.
    pub(crate) has_denied_a_topic: bool,
    /// The brokers that have moved to their second address.
    moved: Vec<i32>,
    /// One more fault may answer `CORRUPT_MESSAGE`. A long run of those would blame a record.
    may_corrupt: bool,
}

impl<'a> Chaos<'a> {
    pub(crate) fn new(scenario: &'a Scenario, model: &mut Model, cx: &mut Context) -> Self {
        if let Theme::Sick(sickness) = scenario.theme {
            let refusal = Fault::error(NOT_ENOUGH_REPLICAS).topic(&scenario.topics[0].name);
            let fault = match sickness {
                Sickness::Missing => None,
                Sickness::Topic => Some(refusal),
                Sickness::Keyless { is_silent: true } => Some(Fault::never_answer().broker(1)),
                Sickness::Partition | Sickness::Keyless { .. } => Some(refusal.partition(0)),
            };
            fault.into_iter().for_each(|fault| model.inject(fault.times(usize::MAX)).unwrap());
        }
        let troubles = draw_troubles(scenario, cx);
        let mut agenda = Agenda::new();
        for _ in 0..cx.pick(&[3, 15, 50]) {
            let due = cx.clock.now + scenario.storm.mul_f64(cx.random.f64());
            agenda.add(due, Event::Strike(cx.pick(&troubles)));
        }
        for (topic, plan) in scenario.topics.iter().enumerate() {
            if let Some(absence) = plan.comes_after {
                agenda.add(cx.clock.now + absence, Event::Appear { topic });
            }
        }
        let partitions_max = scenario.topics.iter().map(|topic| topic.partitions).fold(0, i32::max);
        Self {
            scenario,
            agenda,
            forgets_after: None,
            stalled_until: Time::ZERO,
            partitions_max,
            has_recreated: false,
            has_denied_a_topic: false,
            moved: Vec::new(),
            may_corrupt: scenario.is_forgiving(),
        }
    }

    pub(crate) fn next_due(&self) -> Time {
        self.agenda.next_due()
    }

    pub(crate) fn step(&mut self, network: &mut Network<'_>, cx: &mut Context) {
        if let Some(event) = self.agenda.pop() {
            self.handle(event, network, cx);
        }
    }

    fn handle(&mut self, event: Event, network: &mut Network<'_>, cx: &mut Context) {
        cx.trace(format_args!("{event:?}"));
        let model = &mut network.model;
        match event {
            Event::Strike(trouble) => self.strike(trouble, network, cx),
            Event::Elect { topic, partition } => self.elect(topic, partition, model, cx),
            Event::Start { broker } => model.start_broker(broker).unwrap(),
            Event::Thaw { broker } => model.thaw_metadata(broker).unwrap(),
            Event::Create { topic } => {
                let plan = &self.scenario.topics[topic];
                plan.create(cx.random.i32(1..=plan.partitions), model);
                self.has_recreated = true;
                cx.cover("topic re-created");
            }
            Event::Appear { topic } => {
                let plan = &self.scenario.topics[topic];
                plan.create(plan.partitions, model);
            }
            Event::AcceptLogins => model.refuse_logins(false),
            Event::Restart { broker } if model.is_up(broker) => {
                model.restart_broker(broker).unwrap();
                let has_expired = self.scenario.is_backfill() && model.stats().records() > 0;
                cx.cover_if(has_expired, "producer expired at a restart");
                network.cut_off(broker, cx.chance(0.3), cx);
            }
            Event::Restart { .. } => {}
            Event::BeginOutage if network.unreachable_until != Time::ZERO => {}
            Event::BeginOutage => {
                network.unreachable_until = cx.clock.now + OUTAGE;
                network.cut_all(cx);
                self.agenda.add(cx.clock.now + OUTAGE / 2, Event::Sweep);
            }
            Event::Sweep => {
                model.expire_producers(self.scenario.broker_ms(cx));
                cx.cover_if(model.stats().records() > 0, "producer expired in a sweep");
            }
            // Connections that were made to the wrong peer stay open.
            Event::Reroute { port } => drop(network.routes.wrong.remove(&port)),
        }
    }

    /// Undoes every fault that has not run its course, but for an outage, which ends by itself.
    pub(crate) fn heal(&mut self, network: &mut Network<'_>, cx: &mut Context) {
        let mut agenda = std::mem::replace(&mut self.agenda, Agenda::new());
        while let (due, Some(event)) = (agenda.next_due(), agenda.pop()) {
            match event {
                Event::Strike(_) | Event::Elect { .. } | Event::BeginOutage => {}
                Event::Sweep => self.agenda.add(due, event),
                _ => self.handle(event, network, cx),
            }
        }
        self.forgets_after = None;
        network.heal();
        network.model.clear_faults();
        for (topic, partition) in self.partitions(&network.model) {
            let name = &self.scenario.topics[topic].name;
            if network.model.leader(name, partition).unwrap().is_none() {
                self.elect(topic, partition, &mut network.model, cx);
            }
        }
    }

    pub(crate) fn wants_to_forget(&self, model: &Model) -> bool {
        self.forgets_after.is_some_and(|records| model.stats().records() > records)
    }

    /// Only for when nothing is unsettled: no producer can tell what became of a batch that was in
    /// doubt when its broker forgot.
    pub(crate) fn forget(&mut self, model: &mut Model, cx: &mut Context) {
        self.forgets_after = Some(model.stats().records());
        cx.trace(format_args!("the brokers forget the producer"));
        cx.cover("producer forgotten");
        for (topic, partition) in self.partitions(model) {
            model.forget_producers(&self.scenario.topics[topic].name, partition).unwrap();
        }
        // The next few requests are the ones whose order no broker checks.
        if cx.random.bool() {
            model.inject(self.refusal(cx.pick(CODES_BEFORE_WRITE[0]))).unwrap();
        }
        for _ in 0..cx.random.u8(..3) {
            use Trouble::{BrokenRequest, ErrorAfterWrite, ErrorBeforeWrite};
            let trouble = cx.pick(&[ErrorBeforeWrite, ErrorAfterWrite, BrokenRequest]);
            model.inject(self.request_fault(trouble, cx)).unwrap();
        }
    }

    /// Each partition that exists now, with the number of its topic.
    pub(crate) fn partitions(&self, model: &Model) -> Vec<(usize, i32)> {
        let topics = self.scenario.topics.iter().enumerate();
        let counts = topics.map(|(topic, plan)| (topic, model.partition_count(&plan.name)));
        counts
            .flat_map(|(topic, count)| (0..count.unwrap_or(0)).map(move |at| (topic, at)))
            .collect()
    }

    fn strike(&mut self, trouble: Trouble, network: &mut Network<'_>, cx: &mut Context) {
        let Scenario { weather, brokers, topics, storm, .. } = self.scenario;
        let (is_busy, model) = (network.has_several_in_flight(), &mut network.model);
        let Some((topic, partition)) = cx.random.choice(self.partitions(model)) else { return };
        let (name, broker) = (&topics[topic].name, cx.random.i32(1..=*brokers));
        let over_at = cx.within(*storm / 2);
        cx.trace(format_args!("    at {name}-{partition} or broker {broker}"));
        match trouble {
            Trouble::ErrorBeforeWrite | Trouble::ErrorAfterWrite | Trouble::BrokenRequest => {
                let fault = self.request_fault(trouble, cx);
                inject(fault, model, cx);
            }
            Trouble::ControlError => {
                let (kind, code) = match (cx.random.bool(), weather) {
                    (true, Weather::Harsh) => (RequestKind::Metadata, cx.pick(&[3, 5, 29])),
                    (true, _) => (RequestKind::Metadata, cx.pick(&[3, 5])),
                    (false, Weather::Harsh) => (RequestKind::InitProducerId, cx.pick(&[14, 31])),
                    (false, _) => (RequestKind::InitProducerId, cx.pick(&[14, 15])),
                };
                self.has_denied_a_topic |= code == 3;
                inject(Fault::error(code).on(kind), model, cx);
            }
            Trouble::Rebootstrap if self.scenario.version == KafkaVersion::V4 => {
                inject(Fault::rebootstrap_required(), model, cx)
            }
            Trouble::Rebootstrap => {}
            Trouble::MoveLeader => self.elect(topic, partition, model, cx),
            Trouble::RemoveLeader => {
                model.remove_leader(name, partition).unwrap();
                self.agenda.add(over_at, Event::Elect { topic, partition });
            }
            Trouble::StopBroker if model.is_up(broker) => {
                let stops = [Model::stop_broker, Model::stop_broker_leaderless];
                let stop = cx.pick(&stops);
                stop(model, broker).unwrap();
                network.cut_off(broker, cx.chance(0.3), cx);
                self.agenda.add(over_at, Event::Start { broker });
            }
            Trouble::StopBroker => {}
            Trouble::FreezeMetadata => {
                model.freeze_metadata(broker).unwrap();
                self.agenda.add(over_at, Event::Thaw { broker });
            }
            Trouble::ForgetProducer => self.forgets_after = Some(0),
            Trouble::AddPartitions if cx.chance(0.3) => {
                model.add_partitions(name, 1).unwrap();
                self.partitions_max = self.partitions_max.max(model.partition_count(name).unwrap());
            }
            Trouble::AddPartitions => {}
            Trouble::DeleteTopic => {
                model.delete_topic(name).unwrap();
                let absence = cx.pick(&[ms(0), self.scenario.latency * 4, *storm / 4]);
                self.agenda.add(cx.within(absence), Event::Create { topic });
            }
            Trouble::WallClockJump => {
                cx.clock.wall_origin_ms += cx.random.i64(-3_600_000..3_600_000)
            }
            Trouble::SenderStall => {
                let is_long = *weather == Weather::Harsh && cx.chance(0.1);
                self.stalled_until = cx.within(if is_long { LONG_STALL } else { *storm / 8 });
            }
            Trouble::RefuseLogins => {
                model.refuse_logins(true);
                cx.cover_if(self.scenario.sasl.is_some(), "login refused");
                self.agenda.add(over_at, Event::AcceptLogins);
                network.cut_off(broker, false, cx);
            }
            Trouble::Pause if self.stalled_until == Time::ZERO && is_busy => {
                self.stalled_until = cx.clock.now + LONG_STALL
            }
            Trouble::Pause => {}
            Trouble::NotLeader => inject(Fault::error(NOT_LEADER_OR_FOLLOWER), model, cx),
            Trouble::Restart | Trouble::Outage => {
                model.inject(Fault::write_then_never_answer().broker(broker)).unwrap();
                let is_outage = matches!(trouble, Trouble::Outage);
                let event = if is_outage { Event::BeginOutage } else { Event::Restart { broker } };
                self.agenda.add(cx.within(self.scenario.config.request_timeout), event);
            }
            Trouble::Neighbour => {
                let producer = (model.issue_producer_id(), 0);
                model.append_for(producer, 0, name, partition).unwrap();
            }
            Trouble::SwapAddress => self.swap_address(broker, over_at, network, cx),
            Trouble::Rebuild => _ = self.rebuild(network, cx),
        }
    }

    fn elect(&mut self, topic: usize, partition: i32, model: &mut Model, cx: &mut Context) {
        let broker = cx.random.i32(1..=self.scenario.brokers);
        if !model.is_up(broker) {
            self.agenda
                .add(cx.clock.now + self.scenario.storm / 8, Event::Elect { topic, partition });
        } else if self.partitions(model).contains(&(topic, partition)) {
            model.move_leader(&self.scenario.topics[topic].name, partition, broker).unwrap();
        }
    }
}
