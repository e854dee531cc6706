//! How a run breaks connections on purpose, and heals them.

use std::io::ErrorKind;
use std::time::Duration;

use super::{Event, Network, Socket};
use crate::simulation::context::Context;
use crate::simulation::routes::Peer;

impl Network<'_> {
    /// Ends a broker's connections. If it is `silent`, the client is left to find out by itself.
    pub(crate) fn cut_off(&mut self, broker: i32, silent: bool, cx: &mut Context) {
        self.cut(|socket| socket.peer == Peer { broker, is_foreign: false }, silent, cx);
    }

    /// Ends every connection, and the client hears of it.
    pub(crate) fn cut_all(&mut self, cx: &mut Context) {
        self.cut(|_| true, false, cx);
    }

    /// Makes a port lead to `peer`, and ends the connections that were made to it.
    pub(crate) fn misroute(&mut self, port: u16, peer: Peer, cx: &mut Context) {
        self.routes.wrong.insert(port, peer);
        self.cut(|socket| socket.port == port, false, cx);
    }

    /// Holds up all the bytes that are on their way to a broker, and any that follow on those sockets.
    pub(crate) fn delay_requests(&mut self, delay: Duration) {
        self.agenda.reschedule(|due, (_, event)| match event {
            Event::AtBroker(_) => due + delay,
            _ => due,
        });
        self.sockets.iter_mut().for_each(|socket| socket.up_until = socket.up_until + delay);
    }

    /// Lets all that earlier senders have on the way arrive now.
    pub(super) fn hasten_late_requests(&mut self, cx: &Context) {
        self.agenda.reschedule(|due, (at, event)| match event {
            Event::AtBroker(_) if *at < self.first_own_socket => due.min(cx.clock.now),
            _ => due,
        });
    }

    /// No more damage is done. Connections that hang already go on hanging.
    pub(crate) fn heal(&mut self) {
        (self.damage, self.jitter, self.delays_end_txn) = (0.0, 0.0, false);
    }

    /// Resets the connections that hang, as TCP does in the end.
    pub(crate) fn reset_hung(&mut self, cx: &Context) {
        for &at in self.open.values() {
            if !(self.sockets[at].broker_reads && self.sockets[at].answers_arrive) {
                self.agenda.add(cx.clock.now, (at, Event::Ended(Some(ErrorKind::TimedOut))));
            }
        }
    }

    fn cut(&mut self, is_cut: impl Fn(&Socket) -> bool, silent: bool, cx: &mut Context) {
        for at in 0..self.sockets.len() {
            let socket = &mut self.sockets[at];
            if is_cut(socket) && std::mem::take(&mut socket.broker_reads) && !silent {
                self.send_down(at, Event::Ended(None), cx);
            }
        }
    }
}
