//! What requests hold, for the trace and for the ledger of a run with crashes.

use std::fmt;

use kafka_protocol::messages::{ApiKey, ProduceRequest, RequestHeader};
use kafka_protocol::protocol::Decodable;
use kuring_fuzz::rig::take_request;
use kuring_testkit::internal::Batch;

use crate::simulation::draft::id_of;

/// A whole request, with its size prefix. It is decoded only if the trace is on.
pub(super) struct Summary<'a>(pub(super) &'a [u8]);

/// One batch of a Produce request.
pub(crate) struct SentBatch {
    topic: String,
    partition: i32,
    /// Its producer id, epoch and sequence.
    stamp: (i64, i16, i32),
    pub(crate) codec: u8,
    pub(crate) ids: Vec<usize>,
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", key_of(self.0))?;
        batches_in(self.0).into_iter().try_for_each(|batch| {
            let SentBatch { topic, partition, stamp: (id, epoch, sequence), ids, .. } = batch;
            write!(f, " {topic}-{partition} {id}/{epoch}/{sequence} {ids:?}")
        })
    }
}

/// The batches of some whole requests.
pub(crate) fn batches_in(mut requests: &[u8]) -> Vec<SentBatch> {
    let mut batches = Vec::new();
    let requests = std::iter::from_fn(|| take_request(&mut requests));
    for request in requests.filter(|request| key_of(request) == ApiKey::Produce) {
        let (mut bytes, version) = (&request[4..], request[7].into());
        RequestHeader::decode(&mut bytes, ApiKey::Produce.request_header_version(version)).unwrap();
        for topic in ProduceRequest::decode(&mut bytes, version).unwrap().topic_data {
            let name = match topic.name.as_str() {
                "" => format!("#{}", topic.topic_id.as_u64_pair().1),
                name => name.to_owned(),
            };
            for partition in topic.partition_data {
                let bytes = partition.records.unwrap_or_default();
                let Ok(batch) = Batch::parse(&bytes) else { continue };
                batches.push(SentBatch {
                    topic: name.clone(),
                    partition: partition.index,
                    stamp: (batch.producer_id, batch.producer_epoch, batch.base_sequence),
                    codec: batch.codec(),
                    ids: batch.records().unwrap_or_default().iter().map(id_of).collect(),
                });
            }
        }
    }
    batches
}

pub(super) fn key_of(request: &[u8]) -> ApiKey {
    ApiKey::try_from(i16::from(request[5])).unwrap()
}
