//! What the driver tells the sender about connections, and which component each response belongs to.

use std::io;

use super::{Action, ConnectionId, Endpoint, Frame, Job, Progress, Sender};
use crate::base::ids::{NodeIndex, TopicIndex};
use crate::base::time::Time;
use crate::client::Response;
use crate::metadata::{MetadataCache, MetadataRequest};
use crate::produce::{
    InFlightProduce, InitProducerIdRequest, Partition, ResendCheckRequest, Topology,
};
use crate::protocol::produce::TopicRef;
use crate::protocol::{Malformed, TopicId};
use crate::transaction::{FeaturesRequest, TxnRequest};
use crate::types::error::Cause;

/// Defines [`Request`], and the conversion into it from each component's own tag.
macro_rules! requests {
    ($($variant:ident($tag:ty)),* $(,)?) => {
        /// The tag that the network client keeps with a request in flight. It says whose it is.
        #[derive(Debug)]
        pub(super) enum Request {
            $($variant($tag)),*
        }

        $(impl From<$tag> for Request {
            fn from(tag: $tag) -> Self {
                Self::$variant(tag)
            }
        })*
    };
}

requests! {
    Metadata(MetadataRequest),
    InitProducerId(InitProducerIdRequest),
    Produce(InFlightProduce),
    ResendCheck(ResendCheckRequest),
    Transaction(TxnRequest),
    Features(FeaturesRequest),
}

impl Sender {
    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.client.poll_action()
    }

    /// A connection whose oldest request is slow. The driver answers with
    /// [`handle_progress`](Self::handle_progress), so that a request whose bytes still move over a
    /// narrow link does not time out.
    pub fn poll_stalled(&mut self) -> Option<ConnectionId> {
        self.client.poll_stalled()
    }

    /// The host that a connection is meant to reach, which its certificate must name.
    pub fn host_of(&self, id: ConnectionId) -> &str {
        self.client.name(id.node()).identity().host()
    }

    /// The lookup of an [`Action::Resolve`] has ended.
    pub fn handle_resolved(
        &mut self,
        now: Time,
        id: ConnectionId,
        found: io::Result<Vec<Endpoint>>,
    ) {
        self.note_event(now);
        self.client.handle_resolved(id, found, &mut self.cx);
        self.route_events();
    }

    /// The socket of an [`Action::Connect`] is connected.
    pub fn handle_connected(&mut self, now: Time, id: ConnectionId) {
        self.note_event(now);
        self.client.handle_connected(id, &self.cx);
    }

    /// The job of an [`Action::Pack`] has been run.
    pub fn handle_packed(&mut self, now: Time, job: Job) {
        self.note_event(now);
        self.client.handle_packed(job, &self.cx);
        self.backpressure.note_room();
    }

    /// The socket has taken all of the frame of an [`Action::Send`].
    pub fn handle_sent(&mut self, now: Time, id: ConnectionId, frame: Frame) {
        self.note_event(now);
        self.client.handle_sent(id, frame, &self.cx);
        self.backpressure.note_room();
        self.route_events();
    }

    /// The driver has dropped a frame that the kernel had borrowed, whose pages may now be free.
    pub fn handle_released(&mut self) {
        self.rest.disturb();
        self.backpressure.note_room();
    }

    /// The driver's answer to [`poll_stalled`](Self::poll_stalled).
    pub fn handle_progress(&mut self, now: Time, id: ConnectionId, progress: Progress) {
        self.note_event(now);
        self.client.handle_progress(id, progress, &self.cx);
    }

    /// Bytes have arrived.
    pub fn handle_received(&mut self, now: Time, id: ConnectionId, bytes: &[u8]) {
        self.note_event(now);
        let Some(buffer) = self.client.take_unread(id, bytes, &self.cx) else { return };
        let mut unread = &buffer[..];
        while let Some((mut request, response)) =
            self.client.next_response(id, &mut unread, &mut self.cx)
        {
            if let Err(problem) = self.handle_response(&mut request, response) {
                self.client.reject_response(response, Some(request), problem, &mut self.cx);
            }
            self.route_events();
        }
        let unread_len = unread.len();
        self.client.keep_unread(id, buffer, unread_len);
        self.route_events();
    }

    /// The connection could not be made or has failed. With no `error`, the peer has closed it. The
    /// sender answers with an [`Action::Close`].
    pub fn handle_disconnected(&mut self, now: Time, id: ConnectionId, error: Option<io::Error>) {
        self.note_event(now);
        self.client.handle_disconnected(id, error, &mut self.cx);
        self.route_events();
    }

    /// Tells the owner of a request that it will get no response.
    pub(super) fn handle_request_failure(
        &mut self,
        node: NodeIndex,
        request: Request,
        cause: Cause,
        timed_out: bool,
    ) {
        let cx = &mut self.cx;
        match request {
            Request::Metadata(_) => self.metadata.handle_failure(&cause, cx),
            Request::InitProducerId(_) => self.producer_id.handle_failure(cause, cx),
            Request::Produce(request) => {
                self.produce.handle_failure(node, request, &cause, timed_out, cx)
            }
            Request::ResendCheck(request) => {
                self.produce.handle_resend_check_failure(request, &cause, cx)
            }
            Request::Transaction(request) => self.transactions.handle_failure(&request, cause, cx),
            // The next transaction asks again.
            Request::Features(_) => {}
        }
    }

    /// Each report of the driver begins with this, or the next turn could be skipped.
    fn note_event(&mut self, now: Time) {
        self.cx.now = now;
        self.rest.disturb();
    }

    fn handle_response(
        &mut self,
        request: &mut Request,
        response: Response<'_>,
    ) -> Result<(), Malformed> {
        let Self { client, metadata, produce, producer_id, transactions, cx, .. } = self;
        match request {
            Request::Metadata(request) => {
                let has_records = |topic, number| {
                    produce.partition_of(topic, number).is_some_and(Partition::is_busy)
                };
                metadata.handle_response(client, *request, response, has_records, cx)
            }
            Request::InitProducerId(_) => {
                producer_id.handle_response(response, client.name(response.node), cx)
            }
            Request::Produce(request) => {
                let hints = produce.handle_response(client, request, response, metadata, cx)?;
                metadata.follow_hints(client, &hints.leaders, &hints.brokers, cx);
                Ok(())
            }
            Request::ResendCheck(request) => {
                produce.handle_resend_check_response(client, request, response, metadata, cx)
            }
            Request::Transaction(request) => {
                transactions.handle_response(client, request, response, cx)
            }
            Request::Features(_) => transactions.handle_features_response(response),
        }
    }
}

impl Topology for MetadataCache {
    fn find_topic(&self, topic: TopicRef<'_>) -> Option<TopicIndex> {
        self.find(topic)
    }

    fn topic_id(&self, topic: TopicIndex) -> &TopicId {
        self.topic(topic).id()
    }

    fn leader_epoch(&self, topic: TopicIndex, partition: i32) -> Option<i32> {
        self.topic(topic).leader_epoch(partition)
    }

    fn recreations(&self) -> u64 {
        MetadataCache::recreations(self)
    }
}
