//! The simulated network between the rig and the model cluster: sockets, delays and damage.

mod cuts;
mod foreign;
mod serving;
mod summary;
mod wire;

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use kuring_core::base::time::Time;
use kuring_core::sender::{ConnectionId, Lookup, Progress};
use kuring_fuzz::rig::{self, Clock, Outgoing, PackJob};
use kuring_testkit::internal::{Model, Session};

use self::foreign::Foreign;
pub(crate) use self::summary::{SentBatch, batches_in};
use crate::simulation::context::{Agenda, Context};
use crate::simulation::routes::{Peer, Routes};
use crate::simulation::scenario::{Scenario, Weather};
use crate::simulation::theme::Theme;

pub(crate) struct Network<'a> {
    scenario: &'a Scenario,
    pub(crate) model: Model,
    foreign: Option<Foreign>,
    pub(crate) routes: Routes,
    /// No connection can be made before then.
    pub(crate) unreachable_until: Time,
    /// Every socket that there has been.
    sockets: Vec<Socket>,
    /// The sockets before this one are those of earlier senders.
    first_own_socket: usize,
    /// One of those has had records written after a later sender had begun to connect.
    pub(crate) wrote_for_the_dead: bool,
    /// Those that the sender has not closed.
    open: BTreeMap<ConnectionId, usize>,
    agenda: Agenda<(usize, Event)>,
    /// The batches that the compression threads have.
    jobs: Agenda<PackJob>,
    /// The finished jobs, which the sender has yet to be given.
    packed: VecDeque<rig::Event>,
    /// What has happened on connections, which the sender has yet to be told.
    news: VecDeque<News>,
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
    sending: Option<Outgoing>,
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

struct News {
    event: rig::Event,
    /// How many answers end in the bytes that the event brings.
    answers: usize,
}

/// The network together with the run's context, which is how the rig sees it.
pub(crate) struct InContext<'r, 'a> {
    network: &'r mut Network<'a>,
    cx: &'r mut Context,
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
            first_own_socket: 0,
            wrote_for_the_dead: false,
            open: BTreeMap::new(),
            agenda: Agenda::new(),
            jobs: Agenda::new(),
            packed: VecDeque::new(),
            news: VecDeque::new(),
            damage: if is_calm { 0.0 } else { cx.pick(&[0.0, 0.003, 0.015, 0.04]) },
            jitter: cx.pick(&[0.0, 0.1, 0.5]),
            refused_size: false,
            delays_end_txn: false,
            end_txn_versions: Vec::new(),
        }
    }

    pub(crate) fn in_context<'r>(&'r mut self, cx: &'r mut Context) -> InContext<'r, 'a> {
        InContext { network: self, cx }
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
        self.first_own_socket = self.sockets.len();
        (self.news, self.packed, self.jobs) = (VecDeque::new(), VecDeque::new(), Agenda::new());
    }

    /// Makes the addresses of [`Listener::Foreign`](crate::simulation::routes::Listener) answer.
    pub(crate) fn add_foreign_cluster(&mut self, cx: &mut Context) {
        self.foreign.get_or_insert_with(|| Foreign::new(self.scenario, cx));
    }

    /// Whether the kernel or a compression thread still has a batch.
    pub(crate) fn holds_frames(&self) -> bool {
        self.sockets.iter().any(|socket| socket.sending.is_some())
            || self.jobs.next_due() != Time::NEVER
    }

    pub(crate) fn has_news(&self) -> bool {
        !self.news.is_empty() || !self.packed.is_empty()
    }

    /// Whether some connection awaits more than one answer.
    pub(crate) fn has_several_in_flight(&self) -> bool {
        self.open.values().any(|&at| self.sockets[at].unanswered > 1)
    }

    /// Whether an answer has arrived that the sender has not been given.
    pub(crate) fn holds_answer(&self) -> bool {
        self.news.iter().any(|news| news.answers > 0)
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
        if self.jobs.next_due() <= cx.clock.now
            && let Some(job) = self.jobs.pop()
        {
            cx.cover("batch packed on another thread");
            return self.packed.push_back(job.run());
        }
        let Some((at, event)) = self.agenda.pop() else { return };
        let id = self.sockets[at].id;
        match event {
            Event::Resolved(_) if self.sockets[at].has_failed => {}
            Event::Resolved(found) => {
                self.news.push_back(News { event: rig::Event::Resolved(id, found), answers: 0 })
            }
            Event::Connected => self.tell(at, rig::Event::Connected(id), 0),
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
                self.tell(at, rig::Event::Received(id, bytes), ends_answer.into());
            }
            Event::Ended(kind) => {
                cx.trace(format_args!("socket {at} ends: {kind:?}"));
                self.tell(at, rig::Event::Disconnected(id, kind), 0);
                self.sockets[at].has_failed = true;
            }
            Event::Cut => {
                let was_busy = self.is_live(at) && self.sockets[at].unanswered > 0;
                cx.cover_if(was_busy, "connection cut on a narrow link");
                self.sockets[at].broker_reads = false;
                self.agenda.add(cx.clock.now, (at, Event::Ended(Some(ErrorKind::ConnectionReset))));
            }
        }
    }

    /// Bytes that arrive while the sender is away are read together.
    fn tell(&mut self, at: usize, event: rig::Event, answers: usize) {
        if !self.is_live(at) {
            return;
        }
        if let rig::Event::Received(id, more) = &event
            && let Some(last) = self.news.back_mut()
            && let rig::Event::Received(last_id, bytes) = &mut last.event
            && last_id == id
        {
            bytes.extend_from_slice(more);
            last.answers += answers;
        } else {
            self.news.push_back(News { event, answers });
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

impl rig::Network for InContext<'_, '_> {
    fn resolve(&mut self, _: Clock, id: ConnectionId, lookup: &Lookup) {
        self.network.resolve(id, lookup.address.port(), self.cx);
    }

    fn connect(&mut self, _: Clock, id: ConnectionId, address: SocketAddr) {
        self.network.connect(id, address.port(), self.cx);
    }

    fn send(&mut self, _: Clock, id: ConnectionId, outgoing: Outgoing) {
        self.network.send(self.network.open[&id], outgoing, self.cx);
    }

    fn close(&mut self, _: Clock, id: ConnectionId) {
        self.network.close(id, self.cx);
    }

    fn pack(&mut self, job: PackJob) {
        self.network.jobs.add(self.cx.within(self.network.scenario.latency), job);
    }

    fn progress(&mut self, clock: Clock, id: ConnectionId) -> Option<Progress> {
        let socket = &self.network.sockets[*self.network.open.get(&id)?];
        let is_drained = socket.broker_reads && socket.up_until <= clock.now;
        Some(Progress { delivered_bytes: socket.delivered, is_drained })
    }

    fn poll_event(&mut self, _: Time) -> Option<rig::Event> {
        let Network { packed, news, sockets, open, .. } = &mut *self.network;
        packed.pop_front().or_else(|| {
            let News { event, answers } = news.pop_front()?;
            if let rig::Event::Received(id, _) = &event {
                sockets[open[id]].unanswered -= answers;
            }
            Some(event)
        })
    }

    fn next_event_at(&self) -> Time {
        self.network.next_due()
    }
}
