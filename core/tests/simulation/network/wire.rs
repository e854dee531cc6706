//! One connection, from its lookup to its close: what the kernel and the link do to its bytes.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use kuring_core::base::time::Time;
use kuring_core::sender::ConnectionId;
use kuring_fuzz::rig::{self, Outgoing, take_request};
use kuring_testkit::KafkaVersion;

use super::summary::Summary;
use super::{Event, Network};
use crate::simulation::context::{Context, ms};
use crate::simulation::routes::Listener;
use crate::simulation::theme::Link;

const PRODUCE_KEY: u8 = 0;
const END_TXN_KEY: u8 = 26;
/// A narrow link delivers this many bytes at a time.
const SEGMENT_LEN: usize = 1460;

impl Network<'_> {
    pub(super) fn resolve(&mut self, id: ConnectionId, port: u16, cx: &mut Context) {
        let nowhere = Listener::First.address(0);
        let (at, address) =
            (self.add_socket(id, nowhere.port()), SocketAddr::new(nowhere.ip(), port));
        let found = match cx.chance(self.damage * 4.0) {
            true if cx.random.bool() => return,
            true => Err(ErrorKind::NotFound.into()),
            false if cx.random.bool() => Ok(vec![nowhere, address]),
            false => Ok(vec![address]),
        };
        self.agenda.add(self.after_latency(cx), (at, Event::Resolved(found)));
    }

    pub(super) fn connect(&mut self, id: ConnectionId, port: u16, cx: &mut Context) {
        let is_taken = self.open.keys().any(|open| open.slot() == id.slot());
        assert!(!is_taken, "two open connections share slot {}", id.slot());
        let at = self.add_socket(id, port);
        let peer = self.sockets[at].peer;
        self.open.insert(id, at);
        cx.trace(format_args!("socket {at} connects to port {port}, which is {peer:?}"));
        if cx.chance(self.damage * 2.0) {
            return;
        }
        let is_up = (peer.is_foreign || self.model.is_up(peer.broker))
            && self.unreachable_until <= cx.clock.now;
        let is_accepted = is_up && !cx.chance(self.damage * 2.0);
        if is_accepted && self.routes.wrong.contains_key(&port) {
            cx.cover(match (peer.is_foreign, self.scenario.version == KafkaVersion::V4) {
                (true, true) => "address led to another cluster",
                (true, false) => "address led to another older cluster",
                (false, true) => "address led to the wrong node",
                (false, false) => "address led to the wrong older node",
            });
        }
        self.sockets[at].broker_reads = is_accepted;
        let refused = Event::Ended(Some(ErrorKind::ConnectionRefused));
        self.send_down(at, if is_accepted { Event::Connected } else { refused }, cx);
    }

    pub(super) fn send(&mut self, at: usize, outgoing: Outgoing, cx: &mut Context) {
        let (socket, config) = (&mut self.sockets[at], &self.scenario.config);
        assert!(socket.sending.is_none(), "socket {at} was given a second frame");
        let mut rest = outgoing.unsent();
        cx.trace_bytes(rest);
        while let Some(request) = take_request(&mut rest) {
            cx.trace(format_args!(
                "socket {at} sends {} bytes: {}",
                request.len(),
                Summary(request)
            ));
            socket.unanswered += usize::from(config.acks != 0 || request[5] != PRODUCE_KEY);
            self.end_txn_versions.extend((request[5] == END_TXN_KEY).then_some(request[7]));
            if request[5] == END_TXN_KEY && std::mem::take(&mut self.delays_end_txn) {
                let late = cx.within(config.request_timeout) + config.request_timeout;
                socket.up_until = socket.up_until.max(late);
            }
            let is_slow = |link: Link| link.time_for(request.len()) > config.request_timeout;
            let is_slow = self.scenario.theme.link().is_some_and(is_slow);
            cx.cover_if(is_slow, "request outlasted its timeout on a narrow link");
        }
        let count = socket.unanswered;
        // A session is renewed even if all the places are taken.
        let limit = config.in_flight_max + usize::from(self.scenario.sasl.is_some());
        assert!(count <= limit, "{count} requests are in flight on socket {at}");
        cx.cover_if(count == 5, "in-flight limit of 5 reached");
        socket.sending = Some(outgoing);
        self.agenda.add(self.after_jitter(cx), (at, Event::Write));
    }

    pub(super) fn close(&mut self, id: ConnectionId, cx: &mut Context) {
        let at = self.open.remove(&id).expect("only an open connection is closed");
        cx.trace(format_args!("socket {at} is closed"));
        // A reset overtakes the bytes on their way. Otherwise they are served whenever they arrive.
        self.sockets[at].broker_reads &= self.scenario.theme.is_faultless() || cx.chance(0.8);
    }

    pub(super) fn write(&mut self, at: usize, cx: &mut Context) {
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
        sending.assert_unchanged();
        if !is_live && cx.random.bool() {
            return self.agenda.add(next, (at, Event::Release));
        }
        let left = sending.unsent().len();
        let is_reset = cx.chance(self.damage);
        let link = self.scenario.theme.link();
        let len = if is_reset || cx.chance(self.jitter) { cx.random.usize(1..=left) } else { left };
        let len = link.map_or(len, |link| len.min(link.send_buffer));
        for segment in sending.unsent()[..len].chunks(link.map_or(len, |_| SEGMENT_LEN)) {
            let transit = link.map_or(ms(0), |link| link.time_for(segment.len()));
            socket.link_busy_until = socket.link_busy_until.max(cx.clock.now) + transit;
            socket.up_until =
                socket.up_until.max(arrival + socket.link_busy_until.since(cx.clock.now));
            self.agenda.add(socket.up_until, (at, Event::AtBroker(segment.to_vec())));
        }
        if let Some(link) = link {
            let backlog = socket.link_busy_until.since(cx.clock.now);
            next = next + backlog.saturating_sub(link.time_for(link.send_buffer));
        }
        if is_reset {
            cx.cover_if(len < left, "reset in mid-frame");
            self.agenda.add(cx.clock.now, (at, Event::Ended(Some(ErrorKind::ConnectionReset))));
        }
        // The last bytes stay in view, to be checked again when the kernel lets go of them.
        if is_reset || len == left {
            return self.agenda.add(next, (at, Event::Release));
        }
        sending.advance(len);
        self.agenda.add(next, (at, Event::Write));
    }

    pub(super) fn release(&mut self, at: usize, cx: &mut Context) {
        let id = self.sockets[at].id;
        let (frame, _) = self.sockets[at].sending.take().expect("a release has a frame").finish();
        cx.cover_if(!self.open.contains_key(&id), "frame held after a close");
        self.tell(at, rig::Event::Sent(id, frame), 0);
    }

    pub(super) fn answer(
        &mut self,
        at: usize,
        mut bytes: Vec<u8>,
        delay: Duration,
        cx: &mut Context,
    ) {
        let is_late = cx.chance(self.damage);
        let start = if is_late { self.after_a_timeout_or_two(cx) } else { cx.clock.now + delay };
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

    pub(super) fn send_down(&mut self, at: usize, event: Event, cx: &mut Context) {
        let arrival = self.after_latency(cx);
        let socket = &mut self.sockets[at];
        if socket.answers_arrive {
            socket.down_until = socket.down_until.max(arrival);
            self.agenda.add(socket.down_until, (at, event));
        }
    }

    pub(super) fn after_latency(&self, cx: &mut Context) -> Time {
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
