//! Making sure that a new connection has reached the broker that it was meant for.
//!
//! Addresses are reused, so an advertised one may come to lead to another broker, or to another
//! cluster. Once the cluster's id is known, a connection carries nothing else until it has passed:
//!
//! - Kafka 4.4 compares the cluster's id and its own with those in ApiVersions (KIP-1242). It does
//!   not do so before a SASL login, so the request is then repeated.
//! - An older broker gives the cluster's id in a Metadata response that can create no topic. It does
//!   not say which broker it is. That shows later, when it keeps denying that it is the leader.
//!
//! Another cluster is accepted only from the bootstrap list, once no entry of it leads to ours.

use std::time::Duration;

use super::connection::Stage;
use super::{Event, NetworkClient, Response};
use crate::base::ids::NodeIndex;
use crate::base::text::quoted;
use crate::base::time::Time;
use crate::context::Context;
use crate::protocol::api_versions::{self, IDENTITY_FROM, Versions};
use crate::protocol::produce::TOPIC_IDS_FROM;
use crate::protocol::{Api, ErrorCode, Malformed, metadata};
use crate::types::error::Cause;

/// Going back to the bootstrap list closes healthy connections too, so an address that stays wrong
/// causes it this often at most.
const REBOOTSTRAP_INTERVAL: Duration = Duration::from_secs(30);
const ADVICE: &str = "check advertised.listeners, DNS and proxies";

#[derive(Debug, Default)]
pub(super) struct Verifier {
    cluster_id: Option<String>,
    /// The broker that answered ApiVersions last has KIP-1242, so the others most likely do.
    brokers_compare_ids: bool,
    rebootstrap_allowed_at: Time,
}

impl Verifier {
    /// The id of the cluster that connections must lead to, if they are to be verified. As in Java,
    /// they are not if the producer may not go back to the bootstrap list.
    pub(super) fn expected_cluster(&self, cx: &Context) -> Option<&str> {
        let is_on = cx.config.checks_cluster && cx.config.rebootstrap_after.is_some();
        self.cluster_id.as_deref().filter(|_| is_on)
    }

    /// Whether a connection's first request is likely to be able to verify it.
    pub(super) fn may_verify_at_once(&self, cx: &Context) -> bool {
        self.brokers_compare_ids
            && !cx.config.security.uses_sasl
            && self.expected_cluster(cx).is_some()
    }

    pub(super) fn note_versions(&mut self, versions: &Versions) {
        self.brokers_compare_ids = versions.of(Api::ApiVersions) >= Some(IDENTITY_FROM);
    }
}

impl<T> NetworkClient<T> {
    /// From now on, connections must lead to the cluster with this id.
    pub(crate) fn expect_cluster(&mut self, id: &str) {
        self.verifier.cluster_id = Some(id.to_owned());
    }

    /// If the node has given the id of a cluster that is not to be accepted, ends its connection
    /// and returns why.
    pub(crate) fn reject_if_foreign(
        &mut self,
        index: NodeIndex,
        id: &str,
        cx: &mut Context,
    ) -> Option<Cause> {
        let expected =
            self.verifier.expected_cluster(cx).filter(|ours| !id.is_empty() && *ours != id)?;
        let node = &self.nodes[index];
        let mut others = self.indexes().filter(|other| *other != index).map(|at| &self.nodes[at]);
        let is_last_resort = node.is_bootstrap()
            && node.untried.is_empty()
            && others.all(|other| !other.is_bootstrap() || other.failures > 0);
        if is_last_resort {
            return None;
        }
        let (id, expected) = (quoted(id), quoted(expected));
        let cause = node
            .name
            .cause(format_args!("now leads to cluster {id}, and not to {expected}; {ADVICE}"));
        self.reject_address(index, cause.clone(), cx);
        Some(cause)
    }

    /// For a connection that has agreed on versions and, with SASL, has logged in.
    pub(super) fn verify_or_establish(
        &mut self,
        index: NodeIndex,
        versions: Versions,
        cx: &Context,
    ) {
        if self.verifier.expected_cluster(cx).is_none() {
            self.establish(index, versions, None);
        } else if let Some(connection) = self.nodes[index].connection_mut() {
            connection.stage = Stage::Verifying(versions);
        }
    }

    /// Sends the request that verifies the connection, if that is what it waits for.
    pub(super) fn send_verification<'a>(
        &mut self,
        index: NodeIndex,
        sample_topic: impl Fn(NodeIndex) -> Option<&'a str>,
        cx: &Context,
    ) {
        let node = &mut self.nodes[index];
        let (broker, first) = (node.name.broker_id(), NodeIndex::new(index.get() - node.rank));
        let Some(connection) = node.connection_mut() else { return };
        let Stage::Verifying(versions) = connection.stage else { return };
        if !connection.requests.is_empty() {
            return;
        }
        let expected = self.verifier.expected_cluster(cx).zip(broker);
        let request = match expected.and(versions.of(Api::ApiVersions)) {
            Some(IDENTITY_FROM..) => (Api::ApiVersions, IDENTITY_FROM),
            _ => (Api::Metadata, versions.of(Api::Metadata).unwrap_or(0)),
        };
        let Some(builder) = connection.begin_request(request, &self.client_id, cx.now) else {
            return;
        };
        if request.0 == Api::ApiVersions {
            return builder.finish_setup(|writer| api_versions::write_request(writer, expected));
        }
        // A cluster that has been rebuilt under the same id shows only in its topics' ids. Where
        // Produce requests do not carry those, one topic is asked about before any is sent.
        let goes_by_name = cx.config.idempotent && versions.of(Api::Produce) < Some(TOPIC_IDS_FROM);
        let topic = goes_by_name.then(|| sample_topic(first)).flatten();
        builder.finish_setup(|writer| metadata::write_request(writer, topic.into_iter(), false));
    }

    pub(super) fn handle_verification_response(
        &mut self,
        response: Response<'_>,
        versions: Versions,
        cx: &mut Context,
    ) -> Result<(), Malformed> {
        let Response { node: index, body, version, .. } = response;
        if response.api == Api::Metadata {
            let metadata = metadata::parse(body, version)?;
            if self.reject_if_foreign(index, metadata.cluster_id, cx).is_none() {
                let sampled =
                    metadata.topics.first().map(|topic| (topic.name.to_owned(), topic.id));
                self.establish(index, versions, sampled);
            }
            return Ok(());
        }
        match api_versions::parse(body, version)? {
            api_versions::Response::Agreed(_) => self.establish(index, versions, None),
            api_versions::Response::Refused(code) => self.handle_refused_versions(index, code, cx),
            api_versions::Response::TryVersion(_) => {
                return Err(Malformed("it refuses a version that it has offered"));
            }
        }
        Ok(())
    }

    pub(super) fn handle_refused_versions(
        &mut self,
        index: NodeIndex,
        code: ErrorCode,
        cx: &mut Context,
    ) {
        let name = self.name(index);
        if code == ErrorCode::REBOOTSTRAP_REQUIRED {
            let what = "is not what answers at that address, which now leads to another broker or to \
                        another cluster";
            let cause = name.cause(format_args!("{what}; {ADVICE}")).with_code(code);
            self.reject_address(index, cause, cx);
        } else {
            self.disconnect(index, Some(name.answered(code, "")), cx);
        }
    }

    fn reject_address(&mut self, index: NodeIndex, cause: Cause, cx: &mut Context) {
        self.disconnect(index, Some(cause.clone()), cx);
        if self.nodes[index].is_broker() && self.verifier.rebootstrap_allowed_at <= cx.now {
            self.verifier.rebootstrap_allowed_at = cx.now + REBOOTSTRAP_INTERVAL;
            self.events.push_back(Event::WrongAddress(cause));
        }
    }
}
