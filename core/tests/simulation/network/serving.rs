//! The brokers' end of a connection.

use kafka_protocol::messages::ApiKey;
use kuring_fuzz::rig::take_request;
use kuring_testkit::internal::Reply;

use super::summary::{Summary, key_of};
use super::{Event, Network, Socket};
use crate::simulation::context::Context;
use crate::simulation::theme::JAVA_BATCH_LEN;

impl Network<'_> {
    pub(super) fn serve(&mut self, at: usize, bytes: &[u8], cx: &mut Context) {
        let mut inbox = std::mem::take(&mut self.sockets[at].inbox);
        inbox.extend_from_slice(bytes);
        if self.sockets[at].broker_reads {
            self.sockets[at].delivered += bytes.len() as u64;
        }
        let is_cut = self.scenario.theme.link().is_some_and(|link| link.is_cut);
        if is_cut
            && self.sockets[at].broker_reads
            && self.sockets[at].delivered > 2 * JAVA_BATCH_LEN as u64
        {
            self.agenda.add(cx.clock.now, (at, Event::Cut));
        }
        let mut rest = &inbox[..];
        while self.sockets[at].broker_reads
            && let Some(request) = take_request(&mut rest)
        {
            match self.reply_to(at, request, cx) {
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

    fn reply_to(&mut self, at: usize, request: &[u8], cx: &mut Context) -> Reply {
        let Socket { session, peer, .. } = &mut self.sockets[at];
        if let Some(foreign) = self.foreign.as_mut().filter(|_| peer.is_foreign) {
            cx.trace(format_args!("socket {at} is served {} by another cluster", Summary(request)));
            return foreign.serve(session, *peer, request, self.scenario, cx);
        }
        let (records_before, refusals_before) =
            (self.model.stats().records(), self.model.stats().refused_batches());
        let reply =
            self.model.handle_in(session, peer.broker, request, self.scenario.broker_ms(cx));
        cx.cover_if(session.was_renewed(), "session renewed");
        let stats = self.model.stats();
        let written = stats.records() - records_before;
        let refused = stats.refused_batches() > refusals_before;
        let refusal = stats.last_refusal().filter(|_| refused).unwrap_or_default();
        cx.trace(format_args!("socket {at} is served {}: +{written} {refusal}", Summary(request)));
        self.refused_size |= refusal.contains("max.message.bytes");
        cx.cover_if(written > 0 && self.scenario.sasl.is_some(), "logged in");
        assert_eq!(stats.bad_requests(), 0, "a bad request: {:?}", stats.last_refusal());
        cx.cover_if(written > 0 && !self.is_live(at), "request from a dead connection");
        self.wrote_for_the_dead |=
            written > 0 && (at + 1..self.sockets.len()).contains(&self.first_own_socket);
        // The worst moment for them is when the leader has just said which producers it knows.
        if key_of(request) == ApiKey::DescribeProducers
            && self.first_own_socket > 0
            && cx.chance(0.7)
        {
            self.hasten_late_requests(cx);
        }
        reply
    }
}
