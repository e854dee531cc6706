//! The sender and three model brokers, over a network whose round trip takes [`TRIP`].

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind::ConnectionRefused;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kuring_core::accumulator::{Accumulator, Caller, Handle, Receipt, Reply, Sink};
use kuring_core::base::time::Time;
use kuring_core::config::Config;
use kuring_core::metrics::State;
use kuring_core::sender::{Action, ConnectionId, Progress, Sender};
use kuring_core::types::error::{Error, Fate};
use kuring_core::types::outcome::Written;
use kuring_core::types::record::Record;
use kuring_testkit::TopicConfig;
use kuring_testkit::internal::{self, Model, ModelConfig};

pub(crate) const TRIP: Duration = ms(1);
/// It has three partitions, and broker 1 leads the first.
pub(crate) const TOPIC: &str = "t";
const WALL_ORIGIN_MS: i64 = 1_800_000_000_000;
/// Longer than any default timeout.
const PATIENCE: Duration = ms(600_000);

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A broker's address, or a free one above 3. These are only names: nothing connects to them.
pub(crate) fn address(number: i32) -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], number as u16))
}

/// Something that the sender did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deed {
    LookUp { canonical: bool },
    Connect(SocketAddr),
    Close(SocketAddr),
    Produce(i32),
    AskMetadata,
}

enum Arrival {
    Connected,
    Bytes(Vec<u8>),
    Refused,
    Closed,
}

pub(crate) struct Rig {
    pub(crate) sender: Sender,
    pub(crate) model: Model,
    pub(crate) now: Time,
    /// How often another thread would have had to wake the sender.
    pub(crate) alarms: Arc<AtomicU32>,
    pub(crate) deeds: Vec<(Time, Deed)>,
    /// The broker behind each address. Any other address refuses connections.
    pub(crate) routes: BTreeMap<SocketAddr, i32>,
    /// Another cluster, and the addresses that lead to it.
    pub(crate) stranger: Option<(Vec<SocketAddr>, Model)>,
    /// Addresses from which nothing comes back.
    pub(crate) black_holes: Vec<SocketAddr>,
    /// What every host name resolves to.
    pub(crate) resolved: Vec<SocketAddr>,
    /// The bytes a second that the one link to all brokers carries, if it is narrow.
    pub(crate) bandwidth: Option<u32>,
    /// Whether the driver can see that link's progress. Behind a proxy with large buffers it cannot.
    pub(crate) sees_progress: bool,
    /// A longer request ends its connection before it has arrived.
    pub(crate) request_len_max: usize,
    /// When each request on that link begins and ends its journey, and its bytes.
    journeys: Vec<(ConnectionId, Time, Time, usize)>,
    sockets: BTreeMap<ConnectionId, SocketAddr>,
    /// The brokers of the connections whose address has been rerouted since they were made.
    kept_routes: BTreeMap<ConnectionId, i32>,
    arrivals: VecDeque<(Time, ConnectionId, Arrival)>,
}

impl Rig {
    /// Unless `settings` say otherwise, it starts from broker 1 and does not linger.
    pub(crate) fn new(settings: &[(&str, &str)]) -> Self {
        Self::with_brokers(ModelConfig::default(), settings)
    }

    pub(crate) fn with_brokers(brokers: ModelConfig, settings: &[(&str, &str)]) -> Self {
        let mut model = Model::new(&[1, 2, 3].map(address), brokers).unwrap();
        model.create_topic(TOPIC, 3).unwrap();
        let usual = [("bootstrap.servers", "127.0.0.1:1"), ("linger.ms", "0")];
        let config = Config::parse(&[&usual, settings].concat()).unwrap();
        let alarms = Arc::new(AtomicU32::new(0));
        let count = alarms.clone();
        let alarm = Box::new(move || _ = count.fetch_add(1, Ordering::Relaxed));
        Self {
            sender: Sender::new(config, Sink::None, None, alarm, 1).unwrap(),
            alarms,
            model,
            now: Time::ZERO,
            deeds: Vec::new(),
            routes: (1..=3).map(|broker| (address(broker), broker)).collect(),
            stranger: None,
            black_holes: Vec::new(),
            resolved: Vec::new(),
            bandwidth: None,
            sees_progress: false,
            request_len_max: usize::MAX,
            journeys: Vec::new(),
            sockets: BTreeMap::new(),
            kept_routes: BTreeMap::new(),
            arrivals: VecDeque::new(),
        }
    }

    pub(crate) fn accumulator(&self) -> &Accumulator {
        self.sender.accumulator()
    }

    pub(crate) fn state(&self) -> State {
        self.accumulator().status(self.now).state()
    }

    /// A handle on [`TOPIC`], with its leaders connected and the deeds so far forgotten.
    pub(crate) fn warm_up(&mut self) -> Handle {
        let topic = self.accumulator().topic(TOPIC).unwrap();
        self.wait(|accumulator, deadline| accumulator.await_ready(&topic, deadline)).unwrap();
        self.deeds.clear();
        topic
    }

    /// Like [`warm_up`](Self::warm_up), for a new topic of one partition with this setting.
    pub(crate) fn warm_up_with(&mut self, key: &str, value: &str) -> Handle {
        self.model.delete_topic(TOPIC).unwrap();
        self.model.create_topic_with(TOPIC, &TopicConfig::new(1).set(key, value)).unwrap();
        self.warm_up()
    }

    /// As a blocking send does.
    pub(crate) fn send(&mut self, topic: &Handle, partition: i32) -> Result<Receipt, Error> {
        let record = Record::new("value").partition(partition);
        topic.append(self.accumulator(), &record, self, None).or_else(|_| {
            self.wait(|accumulator, by| accumulator.await_partitions(topic, Some(partition), by))?;
            Ok(topic.append(self.accumulator(), &record, self, None).unwrap())
        })
    }

    /// Appends a record to the first partition, for which there must be room.
    pub(crate) fn append(&self, topic: &Handle, record: Record<'_>) -> Receipt {
        topic.append(self.accumulator(), &record.partition(0), self, None).unwrap()
    }

    /// Appends a record of 100 bytes for each number. It has a key, and its value shows the number.
    pub(crate) fn append_lines(&self, topic: &Handle, numbers: Range<u32>) -> Vec<Receipt> {
        let line = |number| format!("{number:0100}");
        numbers.map(|number| self.append(topic, Record::new(&line(number)).key("k"))).collect()
    }

    /// The numbers of those lines in a topic's first partition, in the log's order.
    pub(crate) fn lines_in(&self, topic: &str) -> Vec<u32> {
        let number = |value| str::from_utf8(value).unwrap().parse().unwrap();
        let records = self.model.records(topic, 0).unwrap();
        records.iter().map(|record| number(record.value().unwrap())).collect()
    }

    pub(crate) fn outcome(&mut self, receipt: &Receipt) -> Result<Written, Error> {
        self.run_until(self.now + PATIENCE, |_| receipt.result()).unwrap()
    }

    /// The offset or the fate of each record.
    pub(crate) fn fates(&mut self, receipts: &[Receipt]) -> Vec<Result<i64, Fate>> {
        let fate = |receipt| match self.outcome(receipt) {
            Ok(written) => Ok(written.offset().unwrap_or(-1)),
            Err(error) => Err(error.fate().unwrap()),
        };
        receipts.iter().map(fate).collect()
    }

    #[track_caller]
    pub(crate) fn written(&mut self, receipt: &Receipt) -> Written {
        self.outcome(receipt).unwrap()
    }

    #[track_caller]
    pub(crate) fn all_written(&mut self, receipts: &[Receipt]) {
        receipts.iter().for_each(|receipt| _ = self.written(receipt));
    }

    /// Writes a record, and says how long that took.
    #[track_caller]
    pub(crate) fn write(&mut self, topic: &Handle, partition: i32) -> Duration {
        let began = self.now;
        let receipt = self.send(topic, partition).unwrap();
        self.written(&receipt);
        self.now.since(began)
    }

    pub(crate) fn wait<T>(&mut self, ask: impl FnOnce(&Accumulator, Time) -> Reply<T>) -> T {
        let reply = ask(self.accumulator(), self.now + PATIENCE);
        let answer = |_: &Self| match reply.answer(Waker::noop()) {
            Poll::Ready(answer) => answer,
            Poll::Pending => None,
        };
        self.run_until(self.now + PATIENCE, answer).unwrap()
    }

    pub(crate) fn block_on<T>(&mut self, future: impl Future<Output = T>) -> T {
        let future = RefCell::new(Box::pin(future));
        let context = || Context::from_waker(Waker::noop());
        let answer = |_: &Self| match future.borrow_mut().as_mut().poll(&mut context()) {
            Poll::Ready(answer) => Some(answer),
            Poll::Pending => None,
        };
        // The first poll only asks the sender.
        answer(self).or_else(|| self.run_until(self.now + PATIENCE, answer)).unwrap()
    }

    pub(crate) fn run_for(&mut self, duration: Duration) {
        self.run_until(self.now + duration, |_| None::<()>);
    }

    /// Stops a broker as a crash would.
    pub(crate) fn kill(&mut self, broker: i32) {
        self.model.stop_broker(broker).unwrap();
        self.cut(broker);
    }

    /// Ends a broker's connections.
    pub(crate) fn cut(&mut self, broker: i32) {
        let cut = self.sockets.iter().filter(|(_, to)| self.routes.get(to) == Some(&broker));
        self.arrivals.extend(cut.map(|(id, _)| (self.now + TRIP, *id, Arrival::Closed)));
    }

    pub(crate) fn reroute_new_connections(&mut self, address: SocketAddr, broker: i32) {
        let before = self.routes.insert(address, broker).unwrap();
        let open = self.sockets.iter().filter(|(_, to)| **to == address);
        self.kept_routes.extend(open.map(|(id, _)| (*id, before)));
    }

    pub(crate) fn times_of(&self, deed: Deed) -> Vec<Time> {
        self.deeds.iter().filter(|(_, done)| *done == deed).map(|(time, _)| *time).collect()
    }

    /// The milliseconds from each time of a deed to the next.
    pub(crate) fn gaps_of(&self, deed: Deed) -> Vec<u128> {
        self.times_of(deed).windows(2).map(|pair| pair[1].since(pair[0]).as_millis()).collect()
    }

    /// The sender gets a turn only when a sleeping one would, so a timer that it forgets shows.
    fn run_until<T>(&mut self, end: Time, result: impl Fn(&Self) -> Option<T>) -> Option<T> {
        for _ in 0..1_000_000 {
            self.sender.handle_wall_clock(self.now, self.unix_millis());
            self.sender.handle_turn(self.now);
            let mut has_news = false;
            while let Some(action) = self.sender.poll_action() {
                has_news |= matches!(action, Action::Send(..) | Action::Resolve(..));
                self.carry_out(action);
            }
            while let Some(id) = self.sender.poll_stalled() {
                self.sender.handle_progress(self.now, id, self.progress(id));
            }
            let result = result(self);
            if result.is_some() || self.now >= end {
                return result;
            }
            if !has_news && self.sender.try_sleep() {
                let arrival = self.arrivals.front().map_or(end, |(at, ..)| end.min(*at));
                self.now = self.now.max(self.sender.poll_timeout().min(arrival));
            }
            self.deliver_arrivals();
        }
        panic!("the sender never rests: {:#?}", self.sender);
    }

    fn deliver_arrivals(&mut self) {
        let Self { sender, arrivals, now, .. } = self;
        while arrivals.front().is_some_and(|(at, ..)| at <= now) {
            match arrivals.pop_front().unwrap() {
                (_, id, Arrival::Connected) => sender.handle_connected(*now, id),
                (_, id, Arrival::Bytes(bytes)) => sender.handle_received(*now, id, &bytes),
                (_, id, Arrival::Closed) => sender.handle_disconnected(*now, id, None),
                (_, id, Arrival::Refused) => {
                    sender.handle_disconnected(*now, id, Some(ConnectionRefused.into()));
                }
            }
        }
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Resolve(id, lookup) => {
                self.deeds.push((self.now, Deed::LookUp { canonical: lookup.canonical }));
                self.sender.handle_resolved(self.now, id, Ok(self.resolved.clone()));
            }
            Action::Connect(id, to) => {
                self.deeds.push((self.now, Deed::Connect(to)));
                self.sockets.insert(id, to);
                self.answer(
                    id,
                    self.broker_at(id).map_or(Arrival::Refused, |_| Arrival::Connected),
                );
            }
            Action::Send(id, frame) => {
                let bytes = frame.unsent().collect::<Vec<_>>().concat();
                self.sender.handle_sent(self.now, id, frame);
                let mut rest = &bytes[..];
                while let Some(size) = rest.first_chunk().map(|size| u32::from_be_bytes(*size)) {
                    self.serve(id, rest.split_off(..4 + size as usize).unwrap());
                }
            }
            Action::Close(id) => {
                self.deeds.push((self.now, Deed::Close(self.sockets.remove(&id).unwrap())));
            }
            Action::Pack(_) => unreachable!("the rig has no compression.threads"),
        }
    }

    fn serve(&mut self, id: ConnectionId, request: &[u8]) {
        let Some(broker) = self.broker_at(id) else { return };
        if request.len() > self.request_len_max {
            return self.answer(id, Arrival::Closed);
        }
        match request[4..6] {
            [0, 0] => self.deeds.push((self.now, Deed::Produce(broker))),
            [0, 3] => self.deeds.push((self.now, Deed::AskMetadata)),
            _ => {}
        }
        if let Some(bandwidth) = self.bandwidth {
            let start = self.link_free_at();
            let end = start + Duration::from_secs(request.len() as u64) / bandwidth;
            self.journeys.push((id, start, end, request.len()));
        }
        let now_ms = self.unix_millis();
        let model = match &mut self.stranger {
            Some((addresses, model)) if addresses.contains(&self.sockets[&id]) => model,
            _ => &mut self.model,
        };
        match model.handle(broker, request, now_ms) {
            internal::Reply::Answer { frame, .. } => self.answer(id, Arrival::Bytes(frame)),
            internal::Reply::Close => self.answer(id, Arrival::Closed),
            internal::Reply::NoAnswer | internal::Reply::Hang => {}
        }
    }

    fn link_free_at(&self) -> Time {
        self.journeys.last().map_or(self.now, |(_, _, end, _)| self.now.max(*end))
    }

    fn progress(&self, id: ConnectionId) -> Progress {
        let journeys = self.journeys.iter().filter(|(of, ..)| *of == id && self.sees_progress);
        let delivered = |&(_, start, end, len): &(_, Time, Time, usize)| {
            len as f64 * self.now.min(end).since(start).div_duration_f64(end.since(start))
        };
        let is_drained = !self.sees_progress || self.link_free_at() <= self.now;
        Progress { delivered_bytes: journeys.map(delivered).sum::<f64>() as u64, is_drained }
    }

    fn broker_at(&self, id: ConnectionId) -> Option<i32> {
        let broker = self.kept_routes.get(&id).or(self.routes.get(self.sockets.get(&id)?));
        broker.copied().filter(|broker| self.model.is_up(*broker))
    }

    fn answer(&mut self, id: ConnectionId, arrival: Arrival) {
        if !self.black_holes.contains(&self.sockets[&id]) {
            self.arrivals.push_back((self.link_free_at() + TRIP, id, arrival));
        }
    }
}

impl Caller for Rig {
    fn unix_millis(&self) -> i64 {
        WALL_ORIGIN_MS + self.now.since(Time::ZERO).as_millis() as i64
    }

    fn now(&self) -> Time {
        self.now
    }

    fn thread_number(&self) -> usize {
        0
    }
}

/// Asserts that `gaps` begin with `expected`, but for jitter and a round trip, and never pass `max`.
#[track_caller]
pub(crate) fn assert_backoff(gaps: &[u128], expected: &[u128], max: u128) {
    assert!(gaps.len() >= expected.len(), "{gaps:?}");
    for (gap, expected) in gaps.iter().zip(expected) {
        assert!((expected * 4 / 5..=(expected * 6 / 5).min(max) + 1).contains(gap), "{gaps:?}");
    }
}
