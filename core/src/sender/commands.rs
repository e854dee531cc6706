//! The commands that application threads post to the sender, and the close.

use std::sync::Arc;

use super::Sender;
use crate::accumulator::{Command, Goal, Topic};
use crate::base::time::Time;
use crate::calls::{Close, Lookups};
use crate::protocol::produce::TopicRef;
use crate::types::error::{Cause, ErrorKind};

impl Sender {
    /// The driver cannot go on. Every record fails with `cause` in the turns that follow.
    pub fn handle_breakdown(&mut self, cause: Cause) {
        self.cx
            .declare_fatal(Cause::explained("the sender thread has stopped", Some(cause.clone())));
        self.rest.disturb();
        self.begin_close(Time::ZERO, Some(cause));
    }

    pub(super) fn handle_command(&mut self, command: Command) {
        let Self { metadata, produce, lookups, cx, .. } = self;
        match command {
            Command::Open(topic) => self.open_topic(&topic.0),
            // Dropping a command tells its caller that the producer is closed.
            Command::Await { .. } | Command::Describe { .. } | Command::List { .. }
                if self.close.is_some() => {}
            Command::Await { topic, goal, deadline } => {
                let partition =
                    if let Goal::Partition(number, _) = goal { Some(number) } else { None };
                metadata.request_for_caller(topic.index(), partition, cx);
                lookups.await_topic(topic, goal, metadata.request_count(), deadline);
            }
            Command::Describe { deadline, reply_to } => lookups.await_cluster(reply_to, deadline),
            Command::List { deadline, reply_to } => {
                lookups.await_listing(reply_to, metadata.request_count(), deadline);
                metadata.request_full_update(cx);
            }
            Command::Flush { deadline, skips_linger, reply_to } => {
                self.flushes.push(produce.backlog(skips_linger, cx), deadline, reply_to)
            }
            Command::Purge { topic: None, reply_to } => reply_to.answer(produce.purge(None, cx)),
            Command::Purge { topic: Some(name), reply_to } => {
                let topic = metadata.find(TopicRef::Name(&name));
                reply_to.answer(topic.map_or(0, |topic| produce.purge(Some(topic), cx)))
            }
            Command::Transact { call, deadline } => self.transactions.take_call(call, deadline),
            Command::Close { deadline, reply_to } => {
                self.closers.push(reply_to);
                self.begin_close(deadline, None);
            }
        }
    }

    /// Whether a close has been asked for, and every record now has its outcome.
    pub(super) fn finish_close(&mut self) -> bool {
        let Some(Close { deadline, breakdown, .. }) = &self.close else { return false };
        let is_overdue = *deadline <= self.cx.now;
        if is_overdue {
            let what = match breakdown {
                Some(_) => "the sender stopped",
                None => "the producer was closed before the record was acknowledged",
            };
            let kind = if self.produce.has_file() { ErrorKind::Kept } else { ErrorKind::Closed };
            self.fail_all_records(kind, what, breakdown.clone().as_ref());
            self.route_events();
        }
        // Closing a socket with a response unread resets it, which drops what it has not yet sent.
        let may_lose_sent_records = self.cx.config.acks == 0 && self.client.is_busy();
        let may_stop = is_overdue || !(may_lose_sent_records || self.transactions.is_open());
        let is_settled =
            |close: &mut Close| self.produce.first_unsettled(&mut close.backlog).is_none();
        self.close.as_mut().is_some_and(is_settled) && may_stop
    }

    /// No ring takes another record, not even that of a topic whose `Open` is still on its way.
    pub(super) fn close_rings(&mut self) {
        for topic in self.cx.accumulator.refuse_records() {
            if !self.metadata.has_opened(&topic) {
                self.open_topic(&topic);
            }
        }
        self.produce.close_rings();
    }

    fn open_topic(&mut self, topic: &Arc<Topic>) {
        self.metadata.open(topic.clone(), &mut self.cx);
        self.produce.add_holding(topic, &self.cx);
    }

    /// Of several closes, the earliest deadline holds.
    pub(super) fn begin_close(&mut self, mut deadline: Time, mut breakdown: Option<Cause>) {
        if let Some(earlier) = self.close.take() {
            (deadline, breakdown) =
                (deadline.min(earlier.deadline), breakdown.or(earlier.breakdown));
        }
        self.close_rings();
        self.close =
            Some(Close { backlog: self.produce.backlog(true, &self.cx), deadline, breakdown });
        self.lookups = Lookups::default();
        self.transactions.abort_for_close();
        self.health.publish(&diagnosis!(self), true);
        self.cx.accumulator.wait_queue.close();
    }
}
