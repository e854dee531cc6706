//! The transaction coordinator's requests, and how clients find it.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse, EndTxnRequest, EndTxnResponse, FindCoordinatorRequest,
    FindCoordinatorResponse, InitProducerIdRequest, InitProducerIdResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::transaction::{Part, Producer, Transaction};
use super::{Call, Model, Reply};

/// Kafka's default `transaction.max.timeout.ms`.
const TIMEOUT_MAX_MS: i32 = 900_000;

impl Model {
    pub(super) fn find_coordinator(&self, call: &Call, request: &FindCoordinatorRequest) -> Reply {
        let layout = self.layout_seen_by(call.broker);
        let found = call.serve(|| {
            let id = match request.key_type {
                0 => layout.group_coordinator,
                1 => layout.transaction_coordinator,
                _ => return Err(InvalidRequest),
            };
            Ok((id, layout.brokers[&id].address))
        });
        let (id, host, port) = found.map_or((-1, String::new(), -1), |(id, address)| {
            (id, address.ip().to_string(), address.port().into())
        });
        let (host, code) = (StrBytes::from(host), found.err().unwrap_or(0));
        let response =
            FindCoordinatorResponse::default().with_throttle_time_ms(call.throttle_time_ms());
        if call.version < 4 {
            let response = response.with_node_id(id.into()).with_host(host).with_port(port);
            return call.answer(&response.with_error_code(code));
        }
        let one = Coordinator::default().with_node_id(id.into()).with_host(host).with_port(port);
        let each = |key: &StrBytes| one.clone().with_key(key.clone()).with_error_code(code);
        call.answer(
            &response.with_coordinators(request.coordinator_keys.iter().map(each).collect()),
        )
    }

    pub(super) fn init_producer_id(
        &mut self,
        call: &Call,
        request: &InitProducerIdRequest,
    ) -> Reply {
        let granted = call.serve(|| self.grant(call, request).map_err(fenced_from(4, call)));
        let (id, epoch) = granted.unwrap_or((-1, -1));
        let response = InitProducerIdResponse::default()
            .with_throttle_time_ms(call.throttle_time_ms())
            .with_error_code(granted.err().unwrap_or(0));
        call.answer(&response.with_producer_id(id.into()).with_producer_epoch(epoch))
    }

    pub(super) fn add_partitions_to_txn(
        &mut self,
        call: &Call,
        request: &AddPartitionsToTxnRequest,
    ) -> Reply {
        let topics = &request.v3_and_below_topics;
        let asked = topics.iter().flat_map(|t| t.partitions.iter().map(|&index| (&t.name, index)));
        let parts: Option<Vec<_>> = asked.map(|(name, index)| self.part(name, index)).collect();
        let producer = (request.v3_and_below_producer_id.0, request.v3_and_below_producer_epoch);
        let added = call.serve(|| {
            let parts = parts.ok_or(OperationNotAttempted)?;
            let transaction = self.coordinated(call, &request.v3_and_below_transactional_id)?;
            transaction.check(producer).map_err(fenced_from(2, call))?;
            parts.into_iter().for_each(|part| transaction.add(part, call.now_ms));
            Ok(())
        });

        let results = topics.iter().map(|topic| {
            let results = topic.partitions.iter().map(|&index| {
                let code = match self.part(&topic.name, index) {
                    Some(_) => added.err().unwrap_or(0),
                    None => UnknownTopicOrPartition.code(),
                };
                AddPartitionsToTxnPartitionResult::default()
                    .with_partition_index(index)
                    .with_partition_error_code(code)
            });
            AddPartitionsToTxnTopicResult::default()
                .with_name(topic.name.clone())
                .with_results_by_partition(results.collect())
        });
        let response =
            AddPartitionsToTxnResponse::default().with_throttle_time_ms(call.throttle_time_ms());
        call.answer(&response.with_results_by_topic_v3_and_below(results.collect()))
    }

    pub(super) fn add_offsets_to_txn(
        &mut self,
        call: &Call,
        request: &AddOffsetsToTxnRequest,
    ) -> Reply {
        let added = call.serve(|| {
            let transaction = self.coordinated(call, &request.transactional_id)?;
            let producer = (request.producer_id.0, request.producer_epoch);
            transaction.check(producer).map_err(fenced_from(2, call))?;
            transaction.add(Part::Group(request.group_id.to_string()), call.now_ms);
            Ok(())
        });
        let response =
            AddOffsetsToTxnResponse::default().with_throttle_time_ms(call.throttle_time_ms());
        call.answer(&response.with_error_code(added.err().unwrap_or(0)))
    }

    pub(super) fn end_txn(&mut self, call: &Call, request: &EndTxnRequest) -> Reply {
        let next = call.serve(|| {
            let id = request.transactional_id.as_str();
            self.coordinated(call, id)?;
            let transaction = self.transactions.get_mut(id).expect("found just above");
            let producer = (request.producer_id.0, request.producer_epoch);
            let ended = match call.version {
                5.. => transaction.end_v2(producer, request.committed, &mut self.producer_ids),
                _ => transaction.end_v1(producer, request.committed),
            };
            ended.map(|()| transaction.producer()).map_err(fenced_from(2, call))
        });
        let (id, epoch) = next.unwrap_or((-1, -1));
        let response = EndTxnResponse::default()
            .with_throttle_time_ms(call.throttle_time_ms())
            .with_error_code(next.err().unwrap_or(0));
        call.answer(&response.with_producer_id(id.into()).with_producer_epoch(epoch))
    }

    /// What a leader asks the coordinator before a transaction's first write to `part`: under
    /// version 2 of the protocol to add it, and before that whether it has been added.
    pub(super) fn enlist(
        &mut self,
        (id, producer): (&str, Producer),
        part: Part,
        may_add: bool,
        now_ms: i64,
    ) -> Result<(), ResponseError> {
        let transaction = self.transactions.get_mut(id).ok_or(InvalidProducerIdMapping)?;
        transaction.check(producer).map_err(|error| match error {
            ProducerFenced => InvalidProducerEpoch,
            other => other,
        })?;
        if !may_add && !transaction.parts.contains(&part) {
            return Err(TransactionAbortable);
        }
        transaction.add(part, now_ms);
        Ok(())
    }

    pub(super) fn part(&self, topic: &str, index: i32) -> Option<Part> {
        let topic = self.layout.topics.get(topic)?;
        topic.partition(index).map(|_| Part::Partition(topic.id, index))
    }

    fn grant(
        &mut self,
        call: &Call,
        request: &InitProducerIdRequest,
    ) -> Result<Producer, ResponseError> {
        let current = match (request.producer_id.0, request.producer_epoch) {
            (-1, -1) => None,
            (-1, _) | (_, -1) => return Err(InvalidRequest),
            current => Some(current),
        };
        let Some(id) = &request.transactional_id else {
            return Ok((self.producer_ids.issue(), 0));
        };
        let timeout_ms = request.transaction_timeout_ms;
        if !id.is_empty() && !(1..=TIMEOUT_MAX_MS).contains(&timeout_ms) {
            return Err(InvalidTransactionTimeout);
        }
        self.check_coordinator(call, id)?;
        if let Some(transaction) = self.transactions.get_mut(id.as_str()) {
            return transaction.init(current, timeout_ms, &mut self.producer_ids);
        }
        let new = Transaction::new(self.producer_ids.issue(), timeout_ms);
        Ok(self.transactions.entry(id.to_string()).or_insert(new).producer())
    }

    fn coordinated(&mut self, call: &Call, id: &str) -> Result<&mut Transaction, ResponseError> {
        self.check_coordinator(call, id)?;
        self.transactions.get_mut(id).ok_or(InvalidProducerIdMapping)
    }

    fn check_coordinator(&self, call: &Call, id: &str) -> Result<(), ResponseError> {
        match id {
            "" => Err(InvalidRequest),
            _ if call.broker != self.layout.transaction_coordinator => Err(NotCoordinator),
            _ => Ok(()),
        }
    }
}

/// Versions before `version` have no `PRODUCER_FENCED`.
fn fenced_from(version: i16, call: &Call) -> impl Fn(ResponseError) -> ResponseError {
    move |error| match error {
        ProducerFenced if call.version < version => InvalidProducerEpoch,
        other => other,
    }
}
