//! The cases of one record at a time, and of none: a lone send, a round trip's turns and an idle turn.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use kuring::Record;
use kuring_bench::Pool;
use kuring_core::accumulator::{Caller, Handle, Receipt, Sink};
use kuring_core::base::time::Time;
use kuring_core::config::Config;
use kuring_core::sender::{ConnectionId, Lookup, Progress, Sender};
use kuring_fuzz::one_broker::UNIX_MILLIS;
use kuring_fuzz::rig::{Clock, Event, Network, Outgoing, PackJob, Rig, take_request};
use kuring_testkit::internal::{Model, ModelConfig, Reply};

use crate::{Case, PATIENCE};

/// How many sends or turns each case counts.
pub(crate) const REPEATS: u64 = 500;

const LONE_SEND: &[&str] = &["instructions::turns::lone_send"];
const IDLE_TURN: &[&str] = &["instructions::turns::idle_turn"];
const ROUND_TRIP: &[&str] =
    &["*::handle_turn", "*Sender>::handle_sent", "*::handle_received", "*::poll_timeout"];
/// One budget for both sizes of cluster holds the cost constant.
const IDLE_BUDGET: u64 = 85;

pub(crate) const CASES: &[Case] = &[
    Case {
        name: "a lone send with no linger",
        within: LONE_SEND,
        budget: 1500,
        run: |pool| round_trips("park", pool),
    },
    Case {
        name: "a lone send to a spinning sender",
        within: LONE_SEND,
        budget: 670,
        run: |pool| round_trips("spin", pool),
    },
    Case {
        name: "the sender, for one round trip",
        within: ROUND_TRIP,
        budget: 13_300,
        run: |pool| round_trips("park", pool),
    },
    Case {
        name: "an idle turn, with 1 broker and 1 partition",
        within: IDLE_TURN,
        budget: IDLE_BUDGET,
        run: |pool| idle(1, pool),
    },
    Case {
        name: "an idle turn, with 30 brokers, 30 topics and 900 partitions",
        within: IDLE_TURN,
        budget: IDLE_BUDGET,
        run: |pool| idle(30, pool),
    },
];

fn round_trips(idle: &str, pool: &Pool) -> Result<()> {
    let (mut rig, mut brokers, topics) = start(idle, 1)?;
    for number in 0..REPEATS {
        let receipt = lone_send(&rig, &topics[0], &Record::new(pool.value(number)));
        await_written(&mut rig, &mut brokers, &receipt)?;
    }
    Ok(())
}

/// Each topic has sent to each broker, so there are connections and standbys that a turn could scan.
fn idle(size: u16, pool: &Pool) -> Result<()> {
    let (mut rig, mut brokers, topics) = start("spin", size)?;
    let record = |partition: u16| Record::new(pool.value(0)).partition(partition.into());
    let receipts: Vec<_> = (topics.iter())
        .flat_map(|topic| (0..size).map(move |partition| (topic, partition)))
        .map(|(topic, partition)| lone_send(&rig, topic, &record(partition)))
        .collect();
    receipts.iter().try_for_each(|receipt| await_written(&mut rig, &mut brokers, receipt))?;
    rig.run_until(&mut brokers, rig.clock.now + Duration::from_secs(1), |_| None::<()>);
    rig.sender.poll_timeout();
    for micros in 0..REPEATS {
        idle_turn(&mut rig.sender, rig.clock.now + Duration::from_micros(micros));
    }
    Ok(())
}

#[inline(never)]
fn lone_send(rig: &Rig, topic: &Handle, record: &Record<'_>) -> Receipt {
    topic
        .append(rig.sender.accumulator(), record, &ThisThread(rig.clock), None)
        .expect("there is room")
}

/// All that an event loop asks of the sender when nothing has happened.
#[inline(never)]
fn idle_turn(sender: &mut Sender, now: Time) {
    sender.handle_wall_clock(now, UNIX_MILLIS);
    sender.handle_turn(now);
    assert!(sender.poll_action().is_none() && sender.poll_stalled().is_none());
}

fn await_written(rig: &mut Rig, brokers: &mut Brokers, receipt: &Receipt) -> Result<()> {
    let outcome = rig.run_until(brokers, rig.clock.now + PATIENCE, |_| receipt.result());
    Ok(outcome.context("the record has no outcome")?.map(drop)?)
}

/// As many brokers, topics, and partitions in each topic as `size`.
fn start(idle: &str, size: u16) -> Result<(Rig, Brokers, Vec<Handle>)> {
    // These are only names: nothing connects to them.
    let addresses: Vec<_> =
        (1..=size).map(|port| SocketAddr::from(([127, 0, 0, 1], port))).collect();
    let model = Model::new(&addresses, ModelConfig { count_only: true, ..Default::default() })?;
    let mut brokers = Brokers { model, ids: BTreeMap::new(), events: VecDeque::new() };
    let settings =
        [("bootstrap.servers", "127.0.0.1:1"), ("linger.ms", "0"), ("sender.idle", idle)];
    let clock = Clock::with_wall_stopped_at(UNIX_MILLIS);
    let mut rig = Rig::new(Config::parse(&settings)?, Sink::None, clock, 0);
    let (accumulator, mut topics) = (rig.sender.accumulator().clone(), Vec::new());
    for name in (0..size).map(|number| format!("counted-{number}")) {
        brokers.model.create_topic(&name, size.into())?;
        topics.push(accumulator.topic(&name)?);
    }
    for topic in &topics {
        let deadline = rig.clock.now + PATIENCE;
        let reply = accumulator.await_ready(topic, deadline);
        let answer = poll_fn(|context| reply.answer(context.waker()));
        rig.block_on(&mut brokers, deadline, answer).flatten().context("no answer")??;
    }
    Ok((rig, brokers, topics))
}

/// The send path is compiled for each type of caller. With the rig's own, this program would be given
/// the rig's copy, which is not optimized.
struct ThisThread(Clock);

impl Caller for ThisThread {
    fn unix_millis(&self) -> i64 {
        UNIX_MILLIS
    }

    fn now(&self) -> Time {
        self.0.now
    }

    fn thread_number(&self) -> usize {
        1
    }
}

/// Model brokers that answer at once. A broker's id is its port.
struct Brokers {
    model: Model,
    ids: BTreeMap<ConnectionId, i32>,
    events: VecDeque<Event>,
}

impl Network for Brokers {
    fn resolve(&mut self, _: Clock, _: ConnectionId, lookup: &Lookup) {
        panic!("every address is a number, but there is {lookup:?}");
    }

    fn connect(&mut self, _: Clock, id: ConnectionId, address: SocketAddr) {
        self.ids.insert(id, address.port().into());
        self.events.push_back(Event::Connected(id));
    }

    fn send(&mut self, _: Clock, id: ConnectionId, outgoing: Outgoing) {
        let (frame, bytes) = outgoing.finish();
        self.events.push_back(Event::Sent(id, frame));
        let mut unread = &bytes[..];
        while let Some(request) = take_request(&mut unread) {
            if let Reply::Answer { frame, .. } =
                self.model.handle(self.ids[&id], request, UNIX_MILLIS)
            {
                self.events.push_back(Event::Received(id, frame));
            }
        }
    }

    fn close(&mut self, _: Clock, _: ConnectionId) {}

    fn pack(&mut self, job: PackJob) {
        self.events.push_back(job.run());
    }

    fn progress(&mut self, _: Clock, _: ConnectionId) -> Option<Progress> {
        None
    }

    fn poll_event(&mut self, _: Time) -> Option<Event> {
        self.events.pop_front()
    }

    fn next_event_at(&self) -> Time {
        Time::NEVER
    }
}
