//! The cluster's identity and brokers, and the *rebootstrap*: going back to `bootstrap.servers` when
//! the brokers that we know are of no use any longer.

use std::collections::BTreeMap;
use std::time::Duration;

use super::update::Changes;
use super::{Event, MetadataCache};
use crate::base::ids::NodeIndex;
use crate::base::log_throttle::LogThrottle;
use crate::base::text::quoted;
use crate::base::time::Time;
use crate::client::NetworkClient;
use crate::context::Context;
use crate::journal::abridged;
use crate::protocol::metadata::{Broker, Response};
use crate::types::cluster::{BrokerInfo, ClusterInfo};
use crate::types::error::Cause;

/// With a trigger time of 0, a request must still have some time to be answered.
const REBOOTSTRAP_AFTER_MIN: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(super) struct Cluster {
    /// `None` until a broker has answered.
    info: Option<ClusterInfo>,
    /// The id that the first cluster to answer must have, until one has answered with it.
    required_id: Option<String>,
    change_warnings: LogThrottle,
    rebootstrap_warnings: LogThrottle,
}

impl MetadataCache {
    /// Whether any broker has ever answered.
    pub(crate) fn knows_cluster(&self) -> bool {
        self.cluster.info.is_some()
    }

    pub(crate) fn cluster_id(&self) -> Option<&str> {
        self.cluster.info.as_ref()?.id.as_deref()
    }

    /// A buffer file has records for this cluster, so nothing that another one says is believed.
    pub(crate) fn require_cluster(&mut self, id: String) {
        self.cluster.required_id = Some(id);
    }

    /// Whether it may be talking to the wrong cluster, which must not be asked to create anything.
    pub(crate) fn doubts_cluster(&self) -> bool {
        self.cluster.required_id.is_some()
    }

    /// Why a response with this cluster id is not to be believed, if another is required.
    pub(super) fn check_cluster(&mut self, id: &str) -> Option<Cause> {
        self.cluster.required_id.take_if(|required| id.is_empty() || required == abridged(id));
        let (required, id) = (quoted(self.cluster.required_id.as_ref()?), quoted(id));
        let cause = Cause::new(format_args!(
            "the file at buffer.path has records for cluster {required}, and bootstrap.servers leads \
             to cluster {id}; give the servers of the first, or another buffer.path"
        ));
        self.events.push_back(Event::WrongCluster(cause.clone()));
        Some(cause)
    }

    pub(crate) fn describe_cluster<T>(&self, client: &NetworkClient<T>) -> Option<ClusterInfo> {
        let least_loaded = client.least_loaded_broker().map(|broker| broker.0);
        self.cluster.info.clone().map(|cluster| ClusterInfo { least_loaded, ..cluster })
    }

    pub(crate) fn rebootstrap_if_due<T>(
        &mut self,
        client: &mut NetworkClient<T>,
        cx: &mut Context,
    ) {
        if self.rebootstrap_at(cx) <= cx.now && client.knows_brokers() {
            let what =
                "no broker has given metadata within metadata.recovery.rebootstrap.trigger.ms";
            self.rebootstrap(client, &Cause::new(what), cx);
        }
    }

    /// Forgets every broker and closes every connection, so that only the bootstrap list is left.
    /// It does nothing with `metadata.recovery.strategy=none`.
    pub(crate) fn rebootstrap<T>(
        &mut self,
        client: &mut NetworkClient<T>,
        cause: &Cause,
        cx: &mut Context,
    ) {
        if cx.config.rebootstrap_after.is_none() {
            return;
        }
        if self.cluster.rebootstrap_warnings.allows(cx.now) {
            tracing::warn!("going back to bootstrap.servers: {cause}");
        }
        self.refresh.unanswered_since = None;
        let mut changes = Changes::default();
        self.forget_leaders(&client.retain_brokers(&BTreeMap::new(), cx), &mut changes, cx);
        client.close_established(cause);
        self.forget_leader_epochs();
        self.request_full_update(cx);
        self.report(changes);
    }

    pub(super) fn rebootstrap_at(&self, cx: &Context) -> Time {
        let trigger = self.refresh.unanswered_since.zip(cx.config.rebootstrap_after);
        trigger.map_or(Time::NEVER, |(since, after)| since + after.max(REBOOTSTRAP_AFTER_MIN))
    }

    /// Keeps what the response from the node `from` says of the cluster as a whole.
    pub(super) fn update_cluster<T>(
        &mut self,
        client: &mut NetworkClient<T>,
        from: NodeIndex,
        response: &Response<'_>,
        changes: &mut Changes,
        cx: &mut Context,
    ) {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let known_id = self.cluster.info.take().and_then(|cluster| cluster.id);
        let id = given(response.cluster_id).or_else(|| known_id.clone());
        if let Some(id) = id.as_deref().filter(|id| Some(*id) != known_id.as_deref()) {
            client.expect_cluster(id);
            if let Some(known) = &known_id {
                if self.cluster.change_warnings.allows(cx.now) {
                    tracing::warn!(
                        "the cluster's id has changed from {} to {}",
                        quoted(known),
                        quoted(id)
                    );
                }
                // The old cluster's connections must not outlive it. If a broker has said this, then
                // connections are not verified, and its own may be the only one that there is.
                if client.name(from).broker_id().is_none() {
                    self.forget_leaders(&client.retain_brokers(&BTreeMap::new(), cx), changes, cx);
                }
                self.forget_leader_epochs();
                self.request_full_update(cx);
                self.events.push_back(Event::ClusterChanged);
            }
        }
        let describe = |Broker { id, address, rack }: &Broker<'_>| BrokerInfo {
            id: id.0,
            host: address.host().to_owned(),
            port: address.port(),
            rack: given(rack),
        };
        let mut brokers: Vec<BrokerInfo> = response.brokers.iter().map(describe).collect();
        brokers.sort_unstable_by_key(|broker| broker.id);
        let controller = (response.controller >= 0).then_some(response.controller);
        self.cluster.info = Some(ClusterInfo { id, controller, brokers, least_loaded: None });
    }

    /// The next cluster that answers may count its epochs from 0.
    fn forget_leader_epochs(&mut self) {
        let leaderships = self.topics.iter_mut().flat_map(|(_, topic)| &mut topic.leaderships);
        leaderships.for_each(|leadership| leadership.epoch = None);
    }
}
