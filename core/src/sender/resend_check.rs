//! Asking a leader about its partitions before batches in doubt are sent to it again.
//!
//! `queue/expiry.rs` says when that is needed, and what the answers decide.

use std::collections::BTreeSet;

use super::Sender;
use super::connection::Purpose;
use super::partition::Offer;
use super::piece::Route;
use super::queue::Name;
use crate::protocol::produce::TopicRef;
use crate::protocol::{Api, ErrorCode, Malformed, describe_producers, list_offsets};
use crate::types::error::Cause;

impl Sender {
    /// Sends `api` about all of the node's ready partitions that need it. The node has room.
    pub(super) fn ask_resend_check(&mut self, node: usize, api: Api) {
        let connection = self.network.id(node);
        let Self { network, partitions, topics, cx, .. } = self;
        let mut slots = Vec::new();
        network.nodes[node].outbox.ready.retain(|slot| {
            let partition = &mut partitions[*slot];
            let is_asked = matches!(partition.offer(cx), Offer::Now(index)
                if partition.queue.needed_check(index, connection, cx) == Some(api));
            if is_asked {
                partition.queue.begin_check(api);
                partition.listed_ready = false;
                slots.push(*slot);
            }
            !is_asked
        });
        slots.sort_unstable_by_key(|slot| partitions[*slot].topic.number());
        let asked = slots.iter().map(|slot| &partitions[*slot]);
        let purpose = Purpose::ResendCheck(api, slots.clone());
        match network.nodes[node].begin(purpose, api.newest(), cx) {
            Some(writer) if api == Api::ListOffsets => {
                let asked: Vec<_> =
                    asked.map(|p| (&**p.topic.name(), p.index, topics.leader_epoch(p))).collect();
                list_offsets::write_request(writer, &asked);
            }
            Some(writer) => {
                let asked: Vec<_> = asked.map(|p| (&**p.topic.name(), p.index)).collect();
                describe_producers::write_request(writer, &asked);
            }
            None => slots.into_iter().for_each(|slot| self.go_without_answer(node, slot, api)),
        }
    }

    /// Leaves in `slots` the partitions that the response has not answered for.
    pub(super) fn hear_resend_check(
        &mut self,
        node: usize,
        api: Api,
        slots: &mut Vec<usize>,
        body: &[u8],
        version: i16,
    ) -> Result<(), Malformed> {
        let mut unanswered: BTreeSet<usize> = slots.drain(..).collect();
        let mut take = |sender: &Self, name, index: i32| {
            let topic = &sender.topics.all[sender.topics.number_of(TopicRef::Name(name))?];
            unanswered.take(topic.slots.get(index as usize)?)
        };
        let parsed = if api == Api::ListOffsets {
            list_offsets::parse(body, version, |name, index, answer| {
                match (take(self, name, index), answer) {
                    (Some(slot), Ok(log_end)) => self.hear_log_end(node, slot, Some(log_end)),
                    (Some(slot), Err(code)) => self.hear_check_refused(node, slot, api, code),
                    (None, _) => {}
                }
            })
        } else {
            describe_producers::parse(body, version, |name, index, answer| {
                match (take(self, name, index), answer) {
                    (Some(slot), Ok(ids)) => self.hear_producers(node, slot, Some(ids)),
                    (Some(slot), Err(code)) => self.hear_check_refused(node, slot, api, code),
                    (None, _) => {}
                }
            })
        };
        slots.extend(unanswered);
        parsed?;
        if slots.is_empty() { Ok(()) } else { Err(Malformed("it leaves out a partition")) }
    }

    pub(super) fn abandon_resend_check(&mut self, slots: &[usize], cause: &Cause) {
        for slot in slots {
            self.partitions[*slot].queue.check_failed(cause.clone(), &mut self.cx);
            self.review(*slot);
        }
    }

    fn hear_check_refused(&mut self, node: usize, slot: usize, api: Api, code: ErrorCode) {
        if code.is_retriable() {
            self.topics.mark_stale(self.partitions[slot].topic.number(), &mut self.cx);
            self.count_denial(node, slot, code);
            self.abandon_resend_check(&[slot], &self.network.nodes[node].answered(code, ""));
        } else {
            self.go_without_answer(node, slot, api);
        }
    }

    /// For a broker that lacks the request, or does not allow it.
    fn go_without_answer(&mut self, node: usize, slot: usize, api: Api) {
        match api {
            Api::ListOffsets => self.hear_log_end(node, slot, None),
            _ => self.hear_producers(node, slot, None),
        }
    }

    fn hear_producers(&mut self, node: usize, slot: usize, listed: Option<&[i64]>) {
        self.partitions[slot].queue.hear_producers(listed, self.network.id(node));
        self.review(slot);
    }

    fn hear_log_end(&mut self, node: usize, slot: usize, log_end: Option<i64>) {
        if self.partitions[slot].leader != Some(node) {
            let cause = self.network.nodes[node].cause("is no longer the leader");
            return self.abandon_resend_check(&[slot], &cause);
        }
        let partition = &mut self.partitions[slot];
        let route = Route {
            connection: self.network.id(node),
            leader_epoch: self.topics.leader_epoch(partition),
        };
        let name = Name(&partition.topic, partition.index);
        partition.queue.hear_log_end(log_end, route, name, &self.cx);
        self.review(slot);
    }
}
