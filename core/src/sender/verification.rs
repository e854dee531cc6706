//! Making sure that a new connection has reached the broker that it was meant for.
//!
//! Addresses are reused, so an advertised one may come to lead to another broker, or to another
//! cluster. Once the cluster's id is known, a connection carries nothing else until it has passed:
//!
//! - Kafka 4.4 compares the cluster's id and its own with those in ApiVersions (KIP-1242). It does
//!   not do so before a SASL login, so the request is then repeated.
//! - An older broker gives the cluster's id in a Metadata response that can create no topic. It does
//!   not say which broker it is. That shows later, when it keeps refusing to be the leader.
//!
//! Another cluster is accepted only from the bootstrap list, once no entry of it leads to ours.

use std::time::Duration;

use super::Sender;
use super::connection::{Connection, Purpose};
use super::node::{Node, Role};
use crate::protocol::api_versions::{self, IDENTITY_FROM, Response, Versions};
use crate::protocol::produce::TOPIC_IDS_FROM;
use crate::protocol::{Api, ErrorCode, Malformed, metadata};
use crate::types::error::{Cause, quoted};

/// Going back to the bootstrap list closes healthy connections too, so an address that stays wrong
/// causes it this often at most.
const REBOOTSTRAP_INTERVAL: Duration = Duration::from_secs(30);

impl Sender {
    /// The id of the cluster that connections must lead to, if they are to be verified. As in Java,
    /// they are not if the producer may not go back to the bootstrap list.
    pub(super) fn expected_cluster(&self) -> Option<&str> {
        let config = &self.cx.config;
        let id = self.cluster.as_ref()?.id.as_deref();
        id.filter(|_| config.checks_cluster && config.rebootstrap_after.is_some())
    }

    /// For a connection that has agreed on versions and, with SASL, logged in.
    pub(super) fn verify_or_establish(&mut self, slot: usize, versions: Versions) {
        if self.expected_cluster().is_none() {
            self.establish(slot, versions);
        } else if let Some(connection) = self.network.nodes[slot].connection_mut() {
            connection.unverified = Some(versions);
        }
    }

    pub(super) fn establish(&mut self, slot: usize, versions: Versions) {
        if let Some(connection) = self.network.nodes[slot].connection_mut() {
            (connection.versions, connection.unverified) = (Some(versions), None);
            // A Metadata request that only verified must not count as the refresh's turn.
            connection.last_api = Api::ApiVersions;
            self.network.mark_established(slot, &self.cx);
            self.transactor.learn_features(versions.features);
            self.waits.news = true;
        }
    }

    /// Sends the request that verifies the connection, if that is what it waits for.
    pub(super) fn ask_to_verify(&mut self, slot: usize) {
        let node = &self.network.nodes[slot];
        let is_free = |c: &&Connection| c.requests.is_empty() && c.is_frame_free();
        let Some(versions) = node.connection().filter(is_free).and_then(|c| c.unverified) else {
            return;
        };
        let Self { network, cluster, topics, partitions, cx, .. } = self;
        let node = &mut network.nodes[slot];
        let expected = cluster.as_ref().and_then(|known| known.id.as_deref()).zip(node.broker_id());
        let Some(connection) = node.connection_mut() else { return };
        if expected.is_some() && versions.of(Api::ApiVersions) >= Some(IDENTITY_FROM) {
            let writer = connection.begin(Purpose::Verify(Api::ApiVersions), IDENTITY_FROM, cx);
            return writer.into_iter().for_each(|w| api_versions::write_request(w, expected));
        }
        // A cluster that has been rebuilt under the same id shows only in its topics' ids. Where
        // Produce requests do not carry those, one topic is asked about before any is sent.
        let goes_by_name = cx.config.idempotent && versions.of(Api::Produce) < Some(TOPIC_IDS_FROM);
        let mut led = partitions.iter().filter(|(_, partition)| partition.leader == Some(slot));
        let sample = led.next().filter(|_| goes_by_name).map(|(_, p)| p.topic.number());
        let name = sample.map(|number| &**topics.all[number].shared.name());
        let version = versions.of(Api::Metadata).unwrap_or(0);
        if let Some(writer) = connection.begin(Purpose::Verify(Api::Metadata), version, cx) {
            metadata::write_request(writer, name.into_iter(), false);
        }
    }

    pub(super) fn hear_verification(
        &mut self,
        slot: usize,
        api: Api,
        body: &[u8],
        version: i16,
    ) -> Result<(), Malformed> {
        let node = &self.network.nodes[slot];
        let Some(versions) = node.connection().and_then(|c| c.unverified) else { return Ok(()) };
        if api == Api::ApiVersions {
            match api_versions::parse(body, version)? {
                Response::Agreed(_) => self.establish(slot, versions),
                Response::Refused(code) => self.hear_refused_versions(slot, code),
                Response::TryVersion(_) => return Err(Malformed("it denies a version it offered")),
            }
            return Ok(());
        }
        let response = metadata::parse(body, version)?;
        if let Some(cause) = self.foreign_cluster(slot, response.cluster_id) {
            self.reject_stranger(slot, cause);
            return Ok(());
        }
        self.establish(slot, versions);
        if response.topics.iter().any(|topic| self.topics.is_new_id(topic.name, topic.id))
            && let Some(connection) = self.network.nodes[slot].connection_mut()
        {
            connection.awaits_refresh_after = Some(self.topics.requests);
            self.topics.mark_all_stale(&mut self.cx);
        }
        Ok(())
    }

    /// The topics' ids are current now, so the connections that waited for them may carry batches.
    pub(super) fn refresh_is_complete(&mut self) {
        for connection in self.network.nodes.iter_mut().filter_map(Node::connection_mut) {
            connection.awaits_refresh_after.take_if(|request| *request < self.topics.requests);
        }
    }

    pub(super) fn hear_refused_versions(&mut self, slot: usize, code: ErrorCode) {
        let node = &self.network.nodes[slot];
        if code == ErrorCode::REBOOTSTRAP_REQUIRED {
            let what = "is not what answers at that address, which now leads to another broker or \
                        to another cluster; check advertised.listeners, DNS and proxies";
            self.reject_stranger(slot, node.cause(what).with_code(code));
        } else {
            self.disconnect(slot, Some(node.answered(code, "")));
        }
    }

    /// Why not to believe the node, if it has given `id` and that is not our cluster's.
    pub(super) fn foreign_cluster(&self, slot: usize, id: &str) -> Option<Cause> {
        let expected = self.expected_cluster().filter(|known| !id.is_empty() && *known != id)?;
        let node = &self.network.nodes[slot];
        let mut others = self.network.nodes.iter().enumerate().filter(|(other, _)| *other != slot);
        let is_last_resort = node.role == Role::Bootstrap
            && node.untried.is_empty()
            && others.all(|(_, other)| other.role != Role::Bootstrap || other.failures > 0);
        (!is_last_resort).then(|| {
            let (id, expected) = (quoted(id), quoted(expected));
            node.cause(format_args!(
                "now leads to cluster {id}, and not to {expected}; check advertised.listeners, DNS \
                 and proxies"
            ))
        })
    }

    /// Hangs up, and has the bootstrap list say which cluster is ours.
    pub(super) fn reject_stranger(&mut self, slot: usize, cause: Cause) {
        self.disconnect(slot, Some(cause.clone()));
        if self.network.nodes[slot].role != Role::Bootstrap && self.rebootstrap_at <= self.cx.now {
            self.rebootstrap_at = self.cx.now + REBOOTSTRAP_INTERVAL;
            self.rebootstrap(&cause);
        }
    }
}
