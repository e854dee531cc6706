//! The faults that strike the cluster and the clocks, rather than one connection.

use kuring_core::time::Time;
use kuring_testkit::internal::Model;
use kuring_testkit::{Fault, KafkaVersion, RequestKind};

use crate::context::{Agenda, Context, ms};
use crate::network::Network;
use crate::scenario::{Scenario, Weather};

/// Each kind of trouble, and the best weather that has it.
const TROUBLES: &[(Trouble, Weather)] = &[
    (Trouble::ErrorBeforeWrite, Weather::Calm),
    (Trouble::AddPartitions, Weather::Calm),
    (Trouble::WallClockJump, Weather::Calm),
    (Trouble::SenderStall, Weather::Calm),
    (Trouble::ErrorAfterWrite, Weather::Mild),
    (Trouble::BrokenRequest, Weather::Mild),
    (Trouble::ControlError, Weather::Mild),
    (Trouble::Rebootstrap, Weather::Mild),
    (Trouble::MoveLeader, Weather::Mild),
    (Trouble::RemoveLeader, Weather::Mild),
    (Trouble::StopBroker, Weather::Mild),
    (Trouble::FreezeMetadata, Weather::Mild),
    (Trouble::ForgetProducer, Weather::Harsh),
    (Trouble::DeleteTopic, Weather::Harsh),
];

/// Every error code of a Produce answer, and one that no Kafka has, under the best weather that has
/// it. These come with nothing written: calm ones prove that, and mild ones are worth a retry.
const CODES_BEFORE_WRITE: Codes = [
    &[2, 19],
    &[3, 5, 6, 7, 9, 13, 14, 15, 16, 51, 56, 72, 74, 75, 89, 100, 103],
    &[-1, 10, 17, 18, 21, 29, 31, 32, 35, 42, 43, 44, 45, 47, 48, 49, 53, 59, 76, 87, 90, 120, 999],
];
/// And these after the append.
const CODES_AFTER_WRITE: Codes = [&[], &[5, 6, 7, 9, 13, 20, 56, 74], &[-1, 46, 999]];

type Codes = [&'static [i16]; 3];

#[derive(Clone, Copy, Debug)]
enum Trouble {
    ErrorBeforeWrite,
    ErrorAfterWrite,
    BrokenRequest,
    ControlError,
    Rebootstrap,
    MoveLeader,
    RemoveLeader,
    StopBroker,
    FreezeMetadata,
    ForgetProducer,
    AddPartitions,
    DeleteTopic,
    WallClockJump,
    SenderStall,
}

#[derive(Debug)]
enum Event {
    Strike(Trouble),
    Elect { topic: usize, partition: i32 },
    Start { broker: i32 },
    Thaw { broker: i32 },
    Create { topic: usize },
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
}

impl<'a> Chaos<'a> {
    /// A seed has only some kinds of trouble, so that those meet each other often.
    pub(crate) fn new(scenario: &'a Scenario, cx: &mut Context) -> Self {
        let possible = TROUBLES.iter().filter(|(_, weather)| *weather <= scenario.weather);
        let mut troubles: Vec<_> = possible.map(|(trouble, _)| *trouble).collect();
        cx.random.shuffle(&mut troubles);
        troubles.truncate(cx.pick(&[2, 4, TROUBLES.len()]));
        let mut agenda = Agenda::new();
        for _ in 0..cx.pick(&[3, 15, 50]) {
            let due = cx.now + scenario.storm.mul_f64(cx.random.f64());
            agenda.add(due, Event::Strike(cx.pick(&troubles)));
        }
        let partitions_max = scenario.topics.iter().map(|topic| topic.partitions).fold(0, i32::max);
        Self { scenario, agenda, forgets_after: None, stalled_until: Time::ZERO, partitions_max }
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
                cx.cover("topic re-created");
            }
        }
    }

    /// Undoes every fault that has not run its course.
    pub(crate) fn heal(&mut self, network: &mut Network<'_>, cx: &mut Context) {
        while let Some(event) = self.agenda.pop() {
            if !matches!(event, Event::Strike(_) | Event::Elect { .. }) {
                self.handle(event, network, cx);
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
        let model = &mut network.model;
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
            Trouble::WallClockJump => cx.wall_origin_ms += cx.random.i64(-3_600_000..3_600_000),
            Trouble::SenderStall => {
                let is_long = *weather == Weather::Harsh && cx.chance(0.1);
                self.stalled_until = cx.within(if is_long { ms(100_000) } else { *storm / 8 });
            }
        }
    }

    /// The codes that blame a record are left to the topic's own rules.
    fn refusal(&self, code: i16) -> Fault {
        let would_blame = [32, 44, 87].contains(&code)
            || (code == 2 && self.scenario.version == KafkaVersion::V2_1);
        Fault::error(if would_blame { 19 } else { code })
    }

    fn request_fault(&self, trouble: Trouble, cx: &mut Context) -> Fault {
        let code = |codes: Codes, cx: &mut Context| {
            let classes = codes[..=self.scenario.weather as usize].iter().filter(|c| !c.is_empty());
            let class = cx.pick(&classes.collect::<Vec<_>>());
            cx.pick(class)
        };
        let fault = match (trouble, cx.random.u8(..7)) {
            (Trouble::ErrorBeforeWrite, _) => self.refusal(code(CODES_BEFORE_WRITE, cx)),
            (Trouble::ErrorAfterWrite, _) => Fault::write_then_error(code(CODES_AFTER_WRITE, cx)),
            (_, 0) => Fault::write_then_disconnect(),
            (_, 1) => Fault::write_then_never_answer(),
            (_, 2) => Fault::delay(cx.up_to(self.scenario.config.request_timeout * 3)),
            (_, 3) => Fault::throttle(cx.up_to(ms(200))),
            (_, kind) => {
                use RequestKind::{ApiVersions, InitProducerId, Metadata, Produce};
                let fault = if kind == 4 { Fault::never_answer() } else { Fault::disconnect() };
                return fault.on(cx.pick(&[Produce, Metadata, ApiVersions, InitProducerId]));
            }
        };
        if cx.chance(0.3) { fault.partition(0) } else { fault }
    }

    fn elect(&mut self, topic: usize, partition: i32, model: &mut Model, cx: &mut Context) {
        let broker = cx.random.i32(1..=self.scenario.brokers);
        if !model.is_up(broker) {
            self.agenda.add(cx.now + self.scenario.storm / 8, Event::Elect { topic, partition });
        } else if self.partitions(model).contains(&(topic, partition)) {
            model.move_leader(&self.scenario.topics[topic].name, partition, broker).unwrap();
        }
    }
}

fn inject(fault: Fault, model: &mut Model, cx: &mut Context) {
    let fault = fault.times(cx.pick(&[1, 1, 1, 2, 6]));
    cx.trace(format_args!("    {fault:?}"));
    model.inject(fault).unwrap();
}
