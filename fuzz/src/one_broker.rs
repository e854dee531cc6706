//! The [rig](crate::rig) with one topic on one model broker, over a network that takes no time.
//!
//! The fuzz targets, the golden tests and the benchmarks use it.

use std::collections::VecDeque;
use std::fmt;
use std::io::ErrorKind::{ConnectionRefused, NotFound};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::task::{Poll, Waker};
use std::time::Duration;

use kuring_core::accumulator::{
    Accumulator, Handle, Receipt, Receipts, Refused, Reply, Seen, Sink, Unsent,
};
use kuring_core::base::time::Time;
use kuring_core::buffer_file::OpenFile;
use kuring_core::config::Config;
use kuring_core::sender::{ConnectionId, Lookup, Progress};
use kuring_core::types::error::Error;
use kuring_core::types::in_place::ValueWriter;
use kuring_core::types::outcome::QueueId;
use kuring_core::types::record::Record;
use kuring_testkit::TopicConfig;
use kuring_testkit::internal::{self, Model, ModelConfig};

use crate::rig::{Clock, Event, Network, Outgoing, PackJob, Rig, take_request};

/// The one topic.
pub const TOPIC: &str = "rig";
/// The timestamp of a record that is given none.
pub const UNIX_MILLIS: i64 = 1_798_000_000_000;

/// Only a name for the model's broker: nothing connects to it.
const ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 9092));
/// The timeout of every wait, on the fake clock.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Each turn takes this long, so that a sender which never rests still reaches its deadlines.
const TURN: Duration = Duration::from_micros(100);
/// How long after its deadline a call may return.
const GRACE: Duration = TURN.saturating_mul(100);

/// A function that sees each request and the broker's answer, with their size prefixes. It returns the
/// bytes that the sender receives, or `None` to cut the connection.
pub type Tap = Box<dyn FnMut(&[u8], Vec<u8>) -> Option<Vec<u8>>>;

/// A producer and one broker. The sender runs only during the calls that wait.
pub struct OneBroker {
    rig: Rig,
    topic: Handle,
    network: InstantNetwork,
}

impl OneBroker {
    /// A producer with `settings`, and a broker that has [`TOPIC`].
    pub fn new(settings: &[(&str, &str)], sink: Sink, broker: ModelConfig) -> Self {
        Self::with_topic(settings, sink, broker, TopicConfig::new(broker.default_partitions))
    }

    /// A producer that is [ready](Self::ready), whose broker only checks and counts.
    pub fn counting(settings: &[(&str, &str)], sink: Sink, partitions: i32) -> Self {
        let broker =
            ModelConfig { default_partitions: partitions, count_only: true, ..Default::default() };
        let mut rig = Self::new(settings, sink, broker);
        rig.ready().expect("the broker is healthy");
        rig
    }

    /// Like [`new`](Self::new), where the topic has settings of its own.
    pub fn with_topic(
        settings: &[(&str, &str)],
        sink: Sink,
        broker: ModelConfig,
        topic: TopicConfig,
    ) -> Self {
        Self::start(settings, sink, (broker, topic), None)
    }

    /// Like [`new`](Self::new), with the slab in `file` if there is one.
    pub fn with_file(
        settings: &[(&str, &str)],
        sink: Sink,
        broker: ModelConfig,
        file: Option<OpenFile>,
    ) -> Self {
        Self::start(settings, sink, (broker, TopicConfig::new(broker.default_partitions)), file)
    }

    fn start(
        settings: &[(&str, &str)],
        sink: Sink,
        (broker, topic): (ModelConfig, TopicConfig),
        file: Option<OpenFile>,
    ) -> Self {
        let mut model = Model::new(&[ADDRESS], broker).expect("a valid broker");
        let any_time = topic.set("message.timestamp.after.max.ms", i64::MAX);
        model.create_topic_with(TOPIC, &any_time).expect("a valid topic");
        let bootstrap = ADDRESS.to_string();
        let settings = [&[("bootstrap.servers", bootstrap.as_str())], settings].concat();
        let config = Config::parse(&settings).expect("valid settings");
        let mut rig =
            Rig::with_file(config, file, sink, Clock::with_wall_stopped_at(UNIX_MILLIS), 0);
        rig.turn_duration = TURN;
        let topic = rig.sender.accumulator().topic(TOPIC).expect("a valid name");
        let tap: Tap = Box::new(|_, answer| Some(answer));
        Self { rig, topic, network: InstantNetwork { model, tap, events: VecDeque::new() } }
    }

    /// The time on the fake clock.
    pub fn now(&self) -> Time {
        self.rig.clock.now
    }

    /// Puts `tap` between the broker and the sender.
    pub fn tap(&mut self, tap: Tap) {
        self.network.tap = tap;
    }

    /// The broker, to read back from.
    pub fn model(&self) -> &Model {
        &self.network.model
    }

    /// Appends a record to the topic.
    #[inline]
    pub fn append(&self, record: &Record<'_, impl ValueWriter>) -> Result<Receipt, Refused> {
        self.topic.append(self.rig.sender.accumulator(), record, &self.rig.clock, None)
    }

    /// Appends records for as long as they join open batches, and returns the first that does not.
    pub fn append_all<'r, I: Iterator<Item = Record<'r>>>(
        &self,
        unsent: &mut Unsent<Record<'r>, I>,
        receipts: &mut Receipts,
    ) -> Option<Record<'r>> {
        let burst = (unsent, QueueId::OWN);
        self.topic.append_all(self.rig.sender.accumulator(), burst, &self.rig.clock, receipts)
    }

    /// What other threads need in order to append.
    pub fn way_in(&self) -> (&Accumulator, &Handle) {
        (self.rig.sender.accumulator(), &self.topic)
    }

    /// One turn of the sender. Its requests are sent by the next call that waits.
    pub fn turn(&mut self) {
        self.rig.run_turn(&mut self.network);
    }

    /// Runs until the topic is ready for records.
    pub fn ready(&mut self) -> Result<(), Error> {
        self.wait(|accumulator, topic, deadline| accumulator.await_ready(topic, deadline))
            .expect("the rig is not closed")
    }

    /// Runs until every record has its outcome. It is an error if any has ever failed.
    pub fn flush(&mut self) -> Result<(), Error> {
        let flushed = self.wait(|accumulator, _, deadline| accumulator.flush(deadline));
        Seen::default().report(flushed.expect("the rig is not closed")).0
    }

    /// Runs until a call that is given a deadline has returned.
    pub fn call<T>(&mut self, call: impl AsyncFnOnce(&Accumulator, Time) -> T) -> T {
        let (accumulator, deadline) = (self.rig.sender.accumulator().clone(), self.now() + TIMEOUT);
        let call = call(&accumulator, deadline);
        let result = self.rig.block_on(&mut self.network, deadline + GRACE, call);
        self.in_time(deadline, result)
    }

    /// Closes the producer, and runs until the sender has finished.
    pub fn close(mut self) {
        let deadline = self.now() + TIMEOUT;
        drop(self.rig.sender.accumulator().close(deadline));
        let result = self.rig.run_until(&mut self.network, deadline + GRACE, |sender| {
            sender.is_finished().then_some(())
        });
        self.in_time(deadline, result);
    }

    fn wait<T>(&mut self, ask: impl FnOnce(&Accumulator, &Handle, Time) -> Reply<T>) -> Option<T> {
        let deadline = self.now() + TIMEOUT;
        let reply = ask(self.rig.sender.accumulator(), &self.topic, deadline);
        let result = self.rig.run_until(&mut self.network, deadline + GRACE, |_| {
            match reply.answer(Waker::noop()) {
                Poll::Ready(answer) => Some(answer),
                Poll::Pending => None,
            }
        });
        self.in_time(deadline, result)
    }

    fn in_time<T>(&self, deadline: Time, result: Option<T>) -> T {
        result.filter(|_| self.now() < deadline + GRACE).expect("the sender missed a deadline")
    }
}

impl fmt::Debug for OneBroker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OneBroker").field("rig", &self.rig).finish_non_exhaustive()
    }
}

struct InstantNetwork {
    model: Model,
    tap: Tap,
    events: VecDeque<Event>,
}

impl Network for InstantNetwork {
    fn resolve(&mut self, _: Clock, id: ConnectionId, _: &Lookup) {
        self.events.push_back(Event::Resolved(id, Err(NotFound.into())));
    }

    fn connect(&mut self, _: Clock, id: ConnectionId, address: SocketAddr) {
        self.events.push_back(match address {
            ADDRESS => Event::Connected(id),
            _ => Event::Disconnected(id, Some(ConnectionRefused)),
        });
    }

    fn send(&mut self, _: Clock, id: ConnectionId, outgoing: Outgoing) {
        let (frame, bytes) = outgoing.finish();
        self.events.push_back(Event::Sent(id, frame));
        let mut unread = &bytes[..];
        while let Some(request) = take_request(&mut unread) {
            let received = match self.model.handle(1, request, UNIX_MILLIS) {
                internal::Reply::Answer { frame, .. } => (self.tap)(request, frame),
                internal::Reply::NoAnswer => continue,
                internal::Reply::Hang | internal::Reply::Close => None,
            };
            let Some(received) = received else {
                return self.events.push_back(Event::Disconnected(id, None));
            };
            // The answer arrives in two reads, as it may from a socket.
            let parts = received.chunks(received.len() / 2 + 1);
            self.events.extend(parts.map(|part| Event::Received(id, part.to_vec())));
        }
    }

    fn close(&mut self, _: Clock, _: ConnectionId) {}

    fn pack(&mut self, job: PackJob) {
        self.events.push_back(job.run());
    }

    fn progress(&mut self, _: Clock, _: ConnectionId) -> Option<Progress> {
        Some(Progress { delivered_bytes: 0, is_drained: true })
    }

    fn poll_event(&mut self, _: Time) -> Option<Event> {
        self.events.pop_front()
    }

    fn next_event_at(&self) -> Time {
        Time::NEVER
    }
}
