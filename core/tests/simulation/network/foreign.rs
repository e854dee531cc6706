//! Another cluster, which a swapped address leads to and which the producer must leave alone.

use kuring_testkit::RequestKind;
use kuring_testkit::internal::{Model, ModelConfig, Reply, Session};

use crate::simulation::context::Context;
use crate::simulation::routes::{Listener, Peer};
use crate::simulation::scenario::Scenario;

/// It would create any topic that it was asked about.
pub(super) struct Foreign {
    model: Model,
    has_topics: bool,
}

impl Foreign {
    pub(super) fn new(scenario: &Scenario, cx: &mut Context) -> Self {
        let addresses: Vec<_> =
            (1..=scenario.brokers).map(|broker| Listener::Foreign.address(broker)).collect();
        let config = ModelConfig { auto_create: true, ..scenario.broker_config() };
        let mut model = Model::new(&addresses, config).unwrap();
        model.set_cluster_id("anotherClusterEntirely").unwrap();
        let has_topics = cx.random.bool();
        for topic in scenario.topics.iter().filter(|_| has_topics) {
            model.create_topic(&topic.name, topic.partitions).unwrap();
        }
        Self { model, has_topics }
    }

    pub(super) fn serve(
        &mut self,
        session: &mut Session,
        peer: Peer,
        request: &[u8],
        scenario: &Scenario,
        cx: &mut Context,
    ) -> Reply {
        let reply = self.model.handle_in(session, peer.broker, request, scenario.broker_ms(cx));
        let stats = self.model.stats();
        assert_eq!(stats.bad_requests(), 0, "a bad request: {:?}", stats.last_refusal());
        assert_eq!(stats.produce_requests(), 0, "records were sent to another cluster");
        let asked_for_id = stats.requests(peer.broker, RequestKind::InitProducerId) > 0;
        assert!(!asked_for_id, "another cluster was asked for a producer id");
        let exists = |name| self.model.partition_count(name).is_ok();
        let has_created = !self.has_topics && scenario.topics.iter().any(|t| exists(&t.name));
        assert!(!has_created, "a topic was created in another cluster");
        reply
    }
}
