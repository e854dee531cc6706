//! The driver, the kernel and the wires: from the sender's actions to the model and back.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use kuring_core::codec::pack::Packer;
use kuring_core::sender::{Action, ConnectionId, Frame, Job, Sender};
use kuring_core::time::Time;
use kuring_testkit::internal::{Model, Reply};

use crate::context::{Agenda, Context, ms};
use crate::scenario::{Scenario, Weather, address_of, broker_at};

/// Years from any record's timestamp. A broker's time that equals a batch's largest timestamp is
/// all that it says of a duplicate, so then nobody can tell whose time the log has.
const BROKER_WALL_ORIGIN_MS: i64 = 1_900_000_000_000;
const PRODUCE_KEY: [u8; 2] = [0, 0];

pub(crate) struct Network<'a> {
    scenario: &'a Scenario,
    pub(crate) model: Model,
    /// Every socket that there has been.
    sockets: Vec<Socket>,
    /// Those that the sender has not closed.
    open: BTreeMap<ConnectionId, usize>,
    agenda: Agenda<(usize, Event)>,
    /// The batches that the compression threads have, and their one codec.
    jobs: Agenda<Job>,
    packer: Packer,
    packed: Vec<Job>,
    /// What the driver has yet to tell the sender.
    news: Vec<(ConnectionId, News)>,
    /// The chance of each kind of damage to a connect, a write or an answer.
    damage: f64,
    /// The chance of each delay that breaks nothing.
    jitter: f64,
    /// A broker has refused a batch for its size.
    pub(crate) refused_size: bool,
}

struct Socket {
    id: ConnectionId,
    broker: i32,
    sending: Option<Sending>,
    /// Requests whose answers the sender has not been given.
    unanswered: usize,
    /// The start of a request, at the broker.
    inbox: Vec<u8>,
    /// When the last bytes in each direction arrive. TCP keeps later ones behind them.
    up_until: Time,
    down_until: Time,
    broker_reads: bool,
    answers_arrive: bool,
    /// The driver has reported its end, and reports nothing more.
    has_failed: bool,
}

struct Sending {
    frame: Frame,
    /// What the frame held at first, less what the socket has taken.
    expected: Vec<u8>,
}

enum Event {
    Resolved(io::Result<Vec<SocketAddr>>),
    Connected,
    /// The kernel takes some of the frame.
    Write,
    /// It lets go of the frame.
    Release,
    AtBroker(Vec<u8>),
    AtClient {
        bytes: Vec<u8>,
        ends_answer: bool,
    },
    Ended(Option<ErrorKind>),
}

enum News {
    Resolved(io::Result<Vec<SocketAddr>>),
    Connected,
    Sent(Frame),
    Received { bytes: Vec<u8>, answers: usize },
    Disconnected(Option<ErrorKind>),
}

impl<'a> Network<'a> {
    pub(crate) fn new(scenario: &'a Scenario, cx: &mut Context) -> Self {
        let is_calm = scenario.weather == Weather::Calm;
        Self {
            scenario,
            model: scenario.build_cluster(),
            sockets: Vec::new(),
            open: BTreeMap::new(),
            agenda: Agenda::new(),
            jobs: Agenda::new(),
            packer: Packer::new(scenario.config.compression),
            packed: Vec::new(),
            news: Vec::new(),
            damage: if is_calm { 0.0 } else { cx.pick(&[0.0, 0.003, 0.015, 0.04]) },
            jitter: cx.pick(&[0.0, 0.1, 0.5]),
            refused_size: false,
        }
    }

    pub(crate) fn perform(&mut self, action: Action, cx: &mut Context) {
        match action {
            Action::Resolve(id, lookup) => self.resolve(id, broker_at(lookup.address.port()), cx),
            Action::Pack(job) => self.jobs.add(cx.within(self.scenario.latency), job),
            Action::Connect(id, address) => self.connect(id, broker_at(address.port()), cx),
            Action::Send(id, frame) => self.send(self.open[&id], frame, cx),
            Action::Close(id) => self.close(id, cx),
        }
    }

    /// As the driver does when the sender has finished.
    pub(crate) fn close_all(&mut self, cx: &mut Context) {
        while let Some((&id, _)) = self.open.first_key_value() {
            self.close(id, cx);
        }
    }

    /// After `close_all`: the next sender has the same connection ids, and hears nothing of these.
    pub(crate) fn forget_sender(&mut self) {
        self.sockets.iter_mut().for_each(|socket| socket.has_failed = true);
        (self.news, self.packed, self.jobs) = (Vec::new(), Vec::new(), Agenda::new());
    }

    pub(crate) fn has_news(&self) -> bool {
        !self.news.is_empty() || !self.packed.is_empty()
    }

    pub(crate) fn report(&mut self, sender: &mut Sender, now: Time) {
        self.packed.drain(..).for_each(|job| sender.handle_packed(now, job));
        for (id, news) in self.news.drain(..) {
            match news {
                News::Resolved(found) => sender.handle_resolved(now, id, found),
                News::Connected => sender.handle_connected(now, id),
                News::Sent(frame) => sender.handle_sent(now, id, frame),
                News::Received { bytes, answers } => {
                    self.sockets[self.open[&id]].unanswered -= answers;
                    sender.handle_received(now, id, &bytes);
                }
                News::Disconnected(kind) => {
                    sender.handle_disconnected(now, id, kind.map(Into::into))
                }
            }
        }
    }

    pub(crate) fn next_due(&self) -> Time {
        self.agenda.next_due().min(self.jobs.next_due())
    }

    /// Whether some request may still reach a broker, or the kernel still holds a frame.
    pub(crate) fn carries_requests(&self) -> bool {
        let is_upstream =
            |event: &_| matches!(event, Event::Write | Event::Release | Event::AtBroker(_));
        self.agenda.iter().any(|(_, event)| is_upstream(event))
            || self.jobs.next_due() != Time::NEVER
    }

    /// Whether that is not so, and the sender has been given back all its frames and jobs.
    pub(crate) fn is_at_rest(&self) -> bool {
        !self.carries_requests() && !self.has_news()
    }

    /// Ends a broker's connections. If it is `silent`, the client is left to find out by itself.
    pub(crate) fn cut_off(&mut self, broker: i32, silent: bool, cx: &mut Context) {
        for at in 0..self.sockets.len() {
            let socket = &mut self.sockets[at];
            if socket.broker == broker && std::mem::take(&mut socket.broker_reads) && !silent {
                self.send_down(at, Event::Ended(None), cx);
            }
        }
    }

    /// No more damage is done. Connections that hang already go on hanging.
    pub(crate) fn heal(&mut self) {
        (self.damage, self.jitter) = (0.0, 0.0);
    }

    /// Resets the connections that hang, as TCP does in the end.
    pub(crate) fn reset_hung(&mut self, cx: &Context) {
        for &at in self.open.values() {
            if !(self.sockets[at].broker_reads && self.sockets[at].answers_arrive) {
                self.agenda.add(cx.now, (at, Event::Ended(Some(ErrorKind::TimedOut))));
            }
        }
    }

    pub(crate) fn step(&mut self, cx: &mut Context) {
        if self.jobs.next_due() <= cx.now
            && let Some(mut job) = self.jobs.pop()
        {
            job.run(&mut self.packer);
            cx.cover("batch packed on another thread");
            return self.packed.push(job);
        }
        let Some((at, event)) = self.agenda.pop() else { return };
        match event {
            Event::Resolved(_) if self.sockets[at].has_failed => {}
            Event::Resolved(found) => self.news.push((self.sockets[at].id, News::Resolved(found))),
            Event::Connected => self.tell(at, News::Connected),
            Event::Write => self.write(at, cx),
            Event::Release => self.release(at, cx),
            Event::AtBroker(bytes) => self.serve(at, &bytes, cx),
            Event::AtClient { bytes, ends_answer } => {
                let socket = &self.sockets[at];
                if ends_answer && self.is_live(at) {
                    cx.trace(format_args!("socket {at} has an answer"));
                    let is_early = socket.sending.is_some() && socket.unanswered == 1;
                    cx.cover_if(is_early, "answer before its send's completion");
                }
                self.tell(at, News::Received { bytes, answers: ends_answer.into() });
            }
            Event::Ended(kind) => {
                cx.trace(format_args!("socket {at} ends: {kind:?}"));
                self.tell(at, News::Disconnected(kind));
                self.sockets[at].has_failed = true;
            }
        }
    }

    fn resolve(&mut self, id: ConnectionId, broker: i32, cx: &mut Context) {
        let at = self.add_socket(id, 0);
        let found = match cx.chance(self.damage * 4.0) {
            true if cx.random.bool() => return,
            true => Err(ErrorKind::NotFound.into()),
            false if cx.random.bool() => Ok(vec![address_of(0), address_of(broker)]),
            false => Ok(vec![address_of(broker)]),
        };
        self.agenda.add(self.after_latency(cx), (at, Event::Resolved(found)));
    }

    fn connect(&mut self, id: ConnectionId, broker: i32, cx: &mut Context) {
        let is_taken = self.open.keys().any(|open| open.slot() == id.slot());
        assert!(!is_taken, "two open connections share slot {}", id.slot());
        let at = self.add_socket(id, broker);
        self.open.insert(id, at);
        cx.trace(format_args!("socket {at} connects to broker {broker}"));
        if cx.chance(self.damage * 2.0) {
            return;
        }
        let is_accepted = self.model.is_up(broker) && !cx.chance(self.damage * 2.0);
        self.sockets[at].broker_reads = is_accepted;
        let refused = Event::Ended(Some(ErrorKind::ConnectionRefused));
        self.send_down(at, if is_accepted { Event::Connected } else { refused }, cx);
    }

    fn send(&mut self, at: usize, frame: Frame, cx: &mut Context) {
        let (socket, config) = (&mut self.sockets[at], &self.scenario.config);
        assert!(socket.sending.is_none(), "socket {at} was given a second frame");
        let expected = frame.unsent().collect::<Vec<_>>().concat();
        cx.trace_bytes(&expected);
        let mut rest = &expected[..];
        while let Some(request) = cut_request(&mut rest) {
            cx.trace(format_args!("socket {at} sends API {}, {} bytes", request[5], request.len()));
            socket.unanswered += usize::from(config.acks != 0 || request[4..6] != PRODUCE_KEY);
        }
        assert!(rest.is_empty(), "a frame ends in the middle of a request");
        let count = socket.unanswered;
        assert!(count <= config.in_flight_max, "{count} requests are in flight on socket {at}");
        cx.cover_if(count == 5, "in-flight limit of 5 reached");
        socket.sending = Some(Sending { frame, expected });
        self.agenda.add(self.after_jitter(cx), (at, Event::Write));
    }

    fn close(&mut self, id: ConnectionId, cx: &mut Context) {
        let at = self.open.remove(&id).expect("only an open connection is closed");
        cx.trace(format_args!("socket {at} is closed"));
        // A reset overtakes the bytes on their way. Otherwise they are served whenever they arrive.
        self.sockets[at].broker_reads &= cx.chance(0.8);
    }

    fn write(&mut self, at: usize, cx: &mut Context) {
        let (is_live, mut next) = (self.is_live(at), self.after_jitter(cx));
        let mut arrival = self.after_latency(cx);
        if cx.chance(self.damage) {
            arrival = self.after_a_timeout_or_two(cx);
        }
        if cx.chance(self.damage) {
            next = self.after_a_timeout_or_two(cx);
        }
        let socket = &mut self.sockets[at];
        let sending = socket.sending.as_mut().expect("a write has a frame");
        sending.check();
        if !is_live && cx.random.bool() {
            return self.agenda.add(next, (at, Event::Release));
        }
        let left = sending.expected.len();
        let is_reset = cx.chance(self.damage);
        let len = if is_reset || cx.chance(self.jitter) { cx.random.usize(1..=left) } else { left };
        socket.up_until = socket.up_until.max(arrival);
        self.agenda.add(socket.up_until, (at, Event::AtBroker(sending.expected[..len].to_vec())));
        if is_reset {
            cx.cover_if(len < left, "reset in mid-frame");
            self.agenda.add(cx.now, (at, Event::Ended(Some(ErrorKind::ConnectionReset))));
        }
        // The last bytes stay in view, to be checked again when the kernel lets go of them.
        if is_reset || len == left {
            return self.agenda.add(next, (at, Event::Release));
        }
        sending.frame.advance(len);
        sending.expected.drain(..len);
        self.agenda.add(next, (at, Event::Write));
    }

    fn release(&mut self, at: usize, cx: &mut Context) {
        let mut sending = self.sockets[at].sending.take().expect("a release has a frame");
        sending.check();
        cx.cover_if(!self.open.contains_key(&self.sockets[at].id), "frame held after a close");
        sending.frame.advance(sending.expected.len());
        assert!(sending.frame.is_sent());
        self.tell(at, News::Sent(sending.frame));
    }

    fn serve(&mut self, at: usize, bytes: &[u8], cx: &mut Context) {
        let mut inbox = std::mem::take(&mut self.sockets[at].inbox);
        inbox.extend_from_slice(bytes);
        let (mut rest, broker) = (&inbox[..], self.sockets[at].broker);
        while self.sockets[at].broker_reads
            && let Some(request) = cut_request(&mut rest)
        {
            let before = self.model.stats().clone();
            let reply = self.model.handle(broker, request, BROKER_WALL_ORIGIN_MS + cx.elapsed_ms());
            let stats = self.model.stats();
            let written = stats.records() - before.records();
            let refused = stats.refused_batches() > before.refused_batches();
            let refusal = stats.last_refusal().filter(|_| refused).unwrap_or_default();
            cx.trace(format_args!(
                "socket {at} is served API {}: +{written} {refusal}",
                request[5]
            ));
            self.refused_size |= refusal.contains("max.message.bytes");
            assert_eq!(stats.bad_requests(), 0, "a bad request: {:?}", stats.last_refusal());
            cx.cover_if(written > 0 && !self.is_live(at), "request from a dead connection");
            match reply {
                Reply::Answer { frame, delay } => self.answer(at, frame, delay, cx),
                Reply::NoAnswer => {}
                Reply::Hang => self.sockets[at].broker_reads = false,
                Reply::Close => {
                    self.sockets[at].broker_reads = false;
                    self.send_down(at, Event::Ended(None), cx);
                }
            }
        }
        self.sockets[at].inbox = rest.to_vec();
    }

    fn answer(&mut self, at: usize, mut bytes: Vec<u8>, delay: Duration, cx: &mut Context) {
        let is_late = cx.chance(self.damage);
        let start = if is_late { self.after_a_timeout_or_two(cx) } else { cx.now + delay };
        self.sockets[at].down_until = self.sockets[at].down_until.max(start);
        while cx.chance(self.jitter) && bytes.len() > 1 {
            let bytes = bytes.drain(..cx.random.usize(1..bytes.len())).collect();
            self.send_down(at, Event::AtClient { bytes, ends_answer: false }, cx);
        }
        if cx.chance(self.damage) {
            if cx.random.bool() {
                self.send_down(at, Event::Ended(Some(ErrorKind::ConnectionReset)), cx);
            }
            cx.trace(format_args!("socket {at} loses its answers"));
            self.sockets[at].answers_arrive = false;
        }
        self.send_down(at, Event::AtClient { bytes, ends_answer: true }, cx);
    }

    fn send_down(&mut self, at: usize, event: Event, cx: &mut Context) {
        let arrival = self.after_latency(cx);
        let socket = &mut self.sockets[at];
        if socket.answers_arrive {
            socket.down_until = socket.down_until.max(arrival);
            self.agenda.add(socket.down_until, (at, event));
        }
    }

    /// Bytes that arrive while the sender is away are read together.
    fn tell(&mut self, at: usize, news: News) {
        if !self.is_live(at) {
            return;
        }
        let id = self.sockets[at].id;
        match (self.news.last_mut(), news) {
            (
                Some((last, News::Received { bytes, answers })),
                News::Received { bytes: more_bytes, answers: more_answers },
            ) if *last == id => {
                bytes.extend(more_bytes);
                *answers += more_answers;
            }
            (_, news) => self.news.push((id, news)),
        }
    }

    fn add_socket(&mut self, id: ConnectionId, broker: i32) -> usize {
        self.sockets.push(Socket {
            id,
            broker,
            sending: None,
            unanswered: 0,
            inbox: Vec::new(),
            up_until: Time::ZERO,
            down_until: Time::ZERO,
            broker_reads: false,
            answers_arrive: true,
            has_failed: false,
        });
        self.sockets.len() - 1
    }

    fn is_live(&self, at: usize) -> bool {
        !self.sockets[at].has_failed && self.open.contains_key(&self.sockets[at].id)
    }

    fn after_latency(&self, cx: &mut Context) -> Time {
        cx.within(self.scenario.latency) + self.scenario.latency / 2
    }

    fn after_jitter(&self, cx: &mut Context) -> Time {
        let max = if cx.chance(self.jitter) { self.scenario.latency * 3 } else { ms(0) };
        cx.within(max)
    }

    fn after_a_timeout_or_two(&self, cx: &mut Context) -> Time {
        cx.within(self.scenario.config.request_timeout * 4)
    }
}

impl Sending {
    fn check(&self) {
        let now = self.frame.unsent().collect::<Vec<_>>().concat();
        assert!(now == self.expected, "bytes changed while the kernel held them");
    }
}

/// Takes a whole request, with its size prefix, off the front of `bytes`.
fn cut_request<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = u32::from_be_bytes(*bytes.first_chunk()?) as usize;
    bytes.split_off(..4 + size)
}
