//! The driver, the kernel and the wires: from the sender's actions to the model and back.

mod cuts;
mod foreign;
mod serving;
mod summary;
mod wire;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use kuring_core::base::time::Time;
use kuring_core::repack::packer::Packer;
use kuring_core::sender::{Action, ConnectionId, Frame, Job, Progress, Sender};
use kuring_testkit::internal::{Model, Session};

use self::foreign::Foreign;
use crate::context::{Agenda, Context};
use crate::routes::{Peer, Routes};
use crate::scenario::{Scenario, Weather};
use crate::theme::Theme;

pub(crate) struct Network<'a> {
    scenario: &'a Scenario,
    pub(crate) model: Model,
    foreign: Option<Foreign>,
    pub(crate) routes: Routes,
    /// No connection can be made before then.
    pub(crate) unreachable_until: Time,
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
    /// The next EndTxn request reaches its broker only after it has timed out.
    pub(crate) delays_end_txn: bool,
    /// The version of each EndTxn request that has been sent.
    pub(crate) end_txn_versions: Vec<u8>,
}

struct Socket {
    id: ConnectionId,
    port: u16,
    peer: Peer,
    session: Session,
    sending: Option<Sending>,
    /// Requests whose answers the sender has not been given.
    unanswered: usize,
    /// The start of a request, at the broker.
    inbox: Vec<u8>,
    /// When the last bytes in each direction arrive. TCP keeps later ones behind them.
    up_until: Time,
    down_until: Time,
    /// When a narrow link will have sent all that the kernel has taken.
    link_busy_until: Time,
    /// How many bytes have reached the peer.
    delivered: u64,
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
    /// The link drops the connection, with all that it carries.
    Cut,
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
        let is_calm = scenario.weather == Weather::Calm || !scenario.theme.has_damage();
        Self {
            scenario,
            model: scenario.build_cluster(),
            foreign: (scenario.theme == Theme::SwappedAddresses)
                .then(|| Foreign::new(scenario, cx)),
            routes: Routes::default(),
            unreachable_until: Time::ZERO,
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
            delays_end_txn: false,
            end_txn_versions: Vec::new(),
        }
    }

    fn perform(&mut self, action: Action, cx: &mut Context) {
        match action {
            Action::Resolve(id, lookup) => self.resolve(id, lookup.address.port(), cx),
            Action::Pack(job) => self.jobs.add(cx.within(self.scenario.latency), job),
            Action::Connect(id, address) => self.connect(id, address.port(), cx),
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

    /// Does what a driver does after a turn.
    pub(crate) fn serve_sender(&mut self, sender: &mut Sender, cx: &mut Context) {
        while let Some(action) = sender.poll_action() {
            self.perform(action, cx);
        }
        while let Some(id) = sender.poll_stalled() {
            if let Some(&at) = self.open.get(&id) {
                let socket = &self.sockets[at];
                let is_drained = socket.broker_reads && socket.up_until <= cx.now;
                let progress = Progress { delivered_bytes: socket.delivered, is_drained };
                sender.handle_progress(cx.now, id, progress);
            }
        }
    }

    /// Whether some connection awaits more than one answer.
    pub(crate) fn has_several_in_flight(&self) -> bool {
        self.open.values().any(|&at| self.sockets[at].unanswered > 1)
    }

    /// Whether an answer has arrived that the sender has not been given.
    pub(crate) fn holds_answer(&self) -> bool {
        self.news.iter().any(|(_, news)| matches!(news, News::Received { answers: 1.., .. }))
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
            Event::Cut => {
                let was_busy = self.is_live(at) && self.sockets[at].unanswered > 0;
                cx.cover_if(was_busy, "connection cut on a narrow link");
                self.sockets[at].broker_reads = false;
                self.agenda.add(cx.now, (at, Event::Ended(Some(ErrorKind::ConnectionReset))));
            }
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

    fn add_socket(&mut self, id: ConnectionId, port: u16) -> usize {
        self.sockets.push(Socket {
            id,
            port,
            peer: self.routes.peer_at(port),
            session: Session::default(),
            sending: None,
            unanswered: 0,
            inbox: Vec::new(),
            up_until: Time::ZERO,
            down_until: Time::ZERO,
            link_busy_until: Time::ZERO,
            delivered: 0,
            broker_reads: false,
            answers_arrive: true,
            has_failed: false,
        });
        self.sockets.len() - 1
    }

    fn is_live(&self, at: usize) -> bool {
        !self.sockets[at].has_failed && self.open.contains_key(&self.sockets[at].id)
    }
}

impl Sending {
    fn check(&self) {
        let rest = self.frame.unsent().try_fold(&self.expected[..], <[u8]>::strip_prefix);
        assert!(rest.is_some_and(<[u8]>::is_empty), "bytes changed while the kernel held them");
    }
}

/// Takes a whole request, with its size prefix, off the front of `bytes`.
fn cut_request<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = u32::from_be_bytes(*bytes.first_chunk()?) as usize;
    bytes.split_off(..4 + size)
}
