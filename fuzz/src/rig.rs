//! The real slab and sender joined to the testkit's model broker, with no socket, thread or clock.
//!
//! The golden tests and the benchmarks use it too.

use std::fmt;
use std::io::ErrorKind::{ConnectionRefused, NotFound};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kuring_core::accumulator::{Accumulator, Caller, Handle, Receipt, Refused, Reply, Seen, Sink};
use kuring_core::base::time::Time;
use kuring_core::config::Config;
use kuring_core::sender::{Action, ConnectionId, Frame, Sender};
use kuring_core::types::error::Error;
use kuring_core::types::in_place::ValueWriter;
use kuring_core::types::record::Record;
use kuring_testkit::TopicConfig;
use kuring_testkit::internal::{self, Model, ModelConfig};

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

/// Is shown each request and the broker's answer, both with their size prefix. It returns the
/// bytes that the sender receives, or `None` to cut the connection.
pub type Tap = Box<dyn FnMut(&[u8], Vec<u8>) -> Option<Vec<u8>>>;

/// A producer and one broker. The sender runs only during the calls that wait.
pub struct Rig {
    sender: Sender,
    topic: Handle,
    model: Model,
    tap: Tap,
    now: Time,
}

impl Rig {
    /// A producer with `settings`, and a broker that has [`TOPIC`].
    pub fn new(settings: &[(&str, &str)], sink: Sink, broker: ModelConfig) -> Self {
        Self::with_topic(settings, sink, broker, TopicConfig::new(broker.default_partitions))
    }

    /// A rig that is [ready](Self::ready), whose broker only checks and counts.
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
        let mut model = Model::new(&[ADDRESS], broker).expect("a valid broker");
        let any_time = topic.set("message.timestamp.after.max.ms", i64::MAX);
        model.create_topic_with(TOPIC, &any_time).expect("a valid topic");
        let bootstrap = ADDRESS.to_string();
        let settings = [&[("bootstrap.servers", bootstrap.as_str())], settings].concat();
        let config = Config::parse(&settings).expect("valid settings");
        let sender =
            Sender::new(config, sink, None, Box::new(|| {}), 0).expect("memory for the slab");
        let topic = sender.accumulator().topic(TOPIC).expect("a valid name");
        Self { sender, topic, model, tap: Box::new(|_, answer| Some(answer)), now: Time::ZERO }
    }

    /// Puts `tap` between the broker and the sender.
    pub fn tap(&mut self, tap: Tap) {
        self.tap = tap;
    }

    /// The broker, to read back from.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The real append.
    #[inline]
    pub fn append(&self, record: &Record<'_, impl ValueWriter>) -> Result<Receipt, Refused> {
        self.topic.append(self.sender.accumulator(), record, self, None)
    }

    /// What other threads need in order to append.
    pub fn way_in(&self) -> (&Accumulator, &Handle) {
        (self.sender.accumulator(), &self.topic)
    }

    /// One turn of the sender. Its requests are sent by the next call that waits.
    pub fn turn(&mut self) {
        self.sender.handle_turn(self.now);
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
        let (accumulator, deadline) = (self.sender.accumulator().clone(), self.now + TIMEOUT);
        let mut call = pin!(call(&accumulator, deadline));
        self.run_until(deadline, |_| {
            match call.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(result) => Some(result),
                Poll::Pending => None,
            }
        })
    }

    /// Closes the producer, and runs until the sender has finished.
    pub fn close(mut self) {
        let deadline = self.now + TIMEOUT;
        drop(self.sender.accumulator().close(deadline));
        self.run_until(deadline, |sender| sender.is_finished().then_some(()));
    }

    fn wait<T>(&mut self, ask: impl FnOnce(&Accumulator, &Handle, Time) -> Reply<T>) -> Option<T> {
        let deadline = self.now + TIMEOUT;
        let reply = ask(self.sender.accumulator(), &self.topic, deadline);
        self.run_until(deadline, |_| match reply.answer(Waker::noop()) {
            Poll::Ready(answer) => Some(answer),
            Poll::Pending => None,
        })
    }

    fn run_until<T>(&mut self, deadline: Time, mut result: impl FnMut(&Sender) -> Option<T>) -> T {
        loop {
            assert!(self.now.since(deadline) < 100 * TURN, "the sender missed a deadline");
            self.sender.handle_turn(self.now);
            let mut has_acted = false;
            while let Some(action) = self.sender.poll_action() {
                self.carry_out(action);
                has_acted = true;
            }
            if let Some(result) = result(&self.sender) {
                return result;
            }
            self.now = self.now + TURN;
            if !has_acted && self.sender.try_sleep() {
                self.now = self.now.max(self.sender.poll_timeout());
            }
        }
    }

    fn carry_out(&mut self, action: Action) {
        let Self { sender, now, .. } = self;
        match action {
            Action::Resolve(id, _) => sender.handle_resolved(*now, id, Err(NotFound.into())),
            Action::Connect(id, ADDRESS) => sender.handle_connected(*now, id),
            Action::Connect(id, _) => {
                sender.handle_disconnected(*now, id, Some(ConnectionRefused.into()));
            }
            Action::Send(id, frame) => self.serve(id, frame),
            Action::Pack(_) => unreachable!("the rig has no compression.threads"),
            Action::Close(_) => {}
        }
    }

    fn serve(&mut self, id: ConnectionId, mut frame: Frame) {
        let sent = frame.unsent().collect::<Vec<_>>().concat();
        frame.advance(sent.len());
        self.sender.handle_sent(self.now, id, frame);
        let mut unread = &sent[..];
        while let Some(size) = unread.first_chunk() {
            let len = size.len() + u32::from_be_bytes(*size) as usize;
            let request = unread.split_off(..len).expect("a frame holds whole requests");
            let received = match self.model.handle(1, request, UNIX_MILLIS) {
                internal::Reply::Answer { frame, .. } => (self.tap)(request, frame),
                internal::Reply::NoAnswer => continue,
                internal::Reply::Hang | internal::Reply::Close => None,
            };
            let Some(received) = received else {
                return self.sender.handle_disconnected(self.now, id, None);
            };
            // In two reads, as a socket may give it.
            for part in received.chunks(received.len() / 2 + 1) {
                self.sender.handle_received(self.now, id, part);
            }
        }
    }
}

impl Caller for Rig {
    #[inline]
    fn unix_millis(&self) -> i64 {
        UNIX_MILLIS
    }

    fn now(&self) -> Time {
        self.now
    }

    #[inline]
    fn thread_number(&self) -> usize {
        0
    }
}

impl fmt::Debug for Rig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rig").field("sender", &self.sender).finish_non_exhaustive()
    }
}
