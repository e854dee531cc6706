//! Giving each component's events to the components that they concern.

use super::{Request, Sender};
use crate::base::time::Time;
use crate::client;
use crate::metadata;
use crate::produce;
use crate::produce::ProducerIdEvent;
use crate::transaction;
use crate::types::error::{Cause, ErrorKind, Failure};

impl Sender {
    /// Routes events until there are none. Says whether one may have made work for another turn,
    /// which is so for the events of every component but the produce queues.
    ///
    /// Metadata events go first, so that a partition has its new leader before it is told that its
    /// request to the old one has failed.
    pub(super) fn route_events(&mut self) -> bool {
        let mut has_news = false;
        loop {
            if let Some(event) = self.metadata.poll_event() {
                self.route_metadata_event(event);
            } else if let Some(event) = self.client.poll_event() {
                self.route_client_event(event);
            } else if let Some(event) = self.producer_id.poll_event() {
                self.route_producer_id_event(event);
            } else if let Some(event) = self.transactions.poll_event() {
                self.route_transaction_event(event);
            } else if let Some(event) = self.produce.poll_event() {
                self.route_produce_event(event);
                continue;
            } else {
                return has_news;
            }
            has_news = true;
        }
    }

    /// Fails every record that has been accepted. With no `cause`, each partition gives its own.
    pub(super) fn fail_all_records(&mut self, kind: ErrorKind, what: &str, cause: Option<&Cause>) {
        for index in self.produce.busy_indexes() {
            let own = || diagnosis!(self).of_partition(self.produce.partition(index));
            let failure = Failure::new(kind, what).because(cause.cloned().unwrap_or_else(own));
            match kind {
                ErrorKind::Kept => self.produce.keep_all(index, &failure, &self.cx),
                _ => self.produce.fail_all(index, &failure, &self.cx),
            }
        }
    }

    fn route_client_event(&mut self, event: client::Event<Request>) {
        match event {
            client::Event::Connected { features, sampled_topic } => {
                self.transactions.learn_features(features);
                if let Some((name, id)) = sampled_topic {
                    self.metadata.compare_topic_id(&name, id, &mut self.cx);
                }
                self.note_progress();
            }
            client::Event::Disconnected => {
                // The broker may be gone. With `acks=0`, closing the connection is also its only way to
                // say that it is not the leader.
                self.metadata.request_full_update(&mut self.cx);
                self.note_progress();
            }
            client::Event::Unresolved => self.note_progress(),
            client::Event::RequestSent(Request::Produce(request)) => {
                self.produce.handle_sent(request, &mut self.cx)
            }
            client::Event::RequestSent(_) => {}
            client::Event::RequestFailed { node, tag, cause, timed_out } => {
                self.handle_request_failure(node, tag, cause, timed_out)
            }
            client::Event::WrongAddress(cause) => {
                self.metadata.rebootstrap(&mut self.client, &cause, &mut self.cx)
            }
        }
    }

    fn route_metadata_event(&mut self, event: metadata::Event) {
        let Self { client, metadata, produce, producer_id, transactions, cx, .. } = self;
        // This comes before a table is published, with which sends could reach the cluster.
        metadata.cluster_id().iter().for_each(|id| produce.note_cluster(id));
        match event {
            metadata::Event::WrongCluster(cause) => {
                cx.declare_fatal(cause.clone());
                if let Some(findings) = cx.accumulator.findings.get() {
                    findings.wrong_cluster.get_or_init(|| cause.clone());
                }
                self.begin_close(Time::ZERO, Some(cause));
            }
            metadata::Event::ClusterChanged => {
                producer_id.discard();
                produce.disown_sequences();
                if transactions.has_epoch() {
                    transactions.halt(ErrorKind::Broker, "the cluster's id has changed", None, cx);
                }
            }
            metadata::Event::PartitionsAdded { topic, count } => {
                produce.add_partitions(&topic, count, self.close.is_some(), cx);
                produce.check_topic_id(topic.index(), metadata, cx);
            }
            // Each of these two may mean a rebuilt cluster, which hands out the same producer ids again.
            metadata::Event::TopicDeleted => producer_id.discard(),
            metadata::Event::TopicRecreated(topic) => {
                producer_id.discard();
                produce.restart_sequences(topic, |connection| client.is_open(connection), cx);
            }
            metadata::Event::TopicRefused(topic, failure) => produce.fail_held(topic, &failure, cx),
            metadata::Event::LeadersChanged(changes) => produce.change_leaders(&changes, cx),
            metadata::Event::PartitionCountChanged { topic, count } => {
                produce.publish_partitions(&topic, count, cx)
            }
            metadata::Event::Updated { listing } => {
                produce.await_partitions(|topic| metadata.topic(topic).partition_count());
                // Either the listing's turn is next, or it has left out the missing topics that we need.
                if self.lookups.wants_listing() {
                    metadata.request_full_update(cx);
                }
                if let Some((request, topics)) = listing {
                    self.lookups.answer_listings(request, &topics);
                }
                self.note_progress();
            }
        }
    }

    fn route_producer_id_event(&mut self, event: ProducerIdEvent) {
        if let ProducerIdEvent::Refused(cause) = event {
            self.fail_all_records(
                ErrorKind::Broker,
                "the cluster refused a producer id",
                Some(&cause),
            );
        }
        self.note_progress();
    }

    fn route_transaction_event(&mut self, event: transaction::Event) {
        match event {
            transaction::Event::EpochGranted(producer) => {
                self.producer_id.adopt(producer);
                self.note_progress();
            }
            transaction::Event::Retrying(cause) => {
                self.producer_id.note_coordinator_trouble(cause, false)
            }
            transaction::Event::Halted(cause) => {
                self.producer_id.note_coordinator_trouble(Some(cause), true);
                self.note_progress();
            }
            transaction::Event::NeedsMetadata => self.metadata.request_full_update(&mut self.cx),
            transaction::Event::Began(gate) => self.produce.begin_transaction(gate),
            transaction::Event::Admitted(index) => self.produce.admit(index, &self.cx),
            transaction::Event::NotAdmitted(index) => self.produce.dismiss(index),
            transaction::Event::Flush => _ = self.produce.backlog(true, &self.cx),
            transaction::Event::FailRecords(cause) => {
                self.fail_all_records(ErrorKind::Aborted, "it was given up", Some(&cause))
            }
            transaction::Event::Ended(partitions) => self.produce.end_transaction(&partitions),
        }
    }

    fn route_produce_event(&mut self, event: produce::Event) {
        match event {
            produce::Event::NeedsMetadata(topic) => {
                self.metadata.request_update(topic, &mut self.cx)
            }
            produce::Event::NeedsAdmission(index) => {
                let partition = self.produce.partition(index);
                self.transactions.add_partition(
                    index,
                    partition.topic().name(),
                    partition.number(),
                    self.cx.now,
                );
            }
            produce::Event::RoomFreed => self.backpressure.note_room(),
        }
    }

    fn note_progress(&mut self) {
        self.lookups.note_progress();
        self.health.note_progress();
    }
}
