//! Requests in words, for the trace. They are decoded only if the trace is on.

use std::fmt;

use kafka_protocol::messages::{ApiKey, ProduceRequest, RequestHeader};
use kafka_protocol::protocol::Decodable;
use kuring_testkit::internal::Batch;

use crate::simulation::draft::id_of;

/// A whole request, with its size prefix.
pub(super) struct Summary<'a>(pub(super) &'a [u8]);

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, version) = (ApiKey::try_from(i16::from(self.0[5])).unwrap(), self.0[7].into());
        write!(f, "{key:?}")?;
        if key != ApiKey::Produce {
            return Ok(());
        }
        let mut bytes = &self.0[4..];
        RequestHeader::decode(&mut bytes, key.request_header_version(version)).unwrap();
        for topic in ProduceRequest::decode(&mut bytes, version).unwrap().topic_data {
            let name = match topic.name.as_str() {
                "" => format!("#{}", topic.topic_id.as_u64_pair().1),
                name => name.to_owned(),
            };
            for partition in topic.partition_data {
                let bytes = partition.records.unwrap_or_default();
                let Ok(batch) = Batch::parse(&bytes) else { continue };
                let Batch { producer_id, producer_epoch, base_sequence, .. } = batch;
                let ids: Vec<_> = batch.records().unwrap_or_default().iter().map(id_of).collect();
                let stamp = format_args!("{producer_id}/{producer_epoch}/{base_sequence}");
                write!(f, " {name}-{} {stamp} {ids:?}", partition.index)?;
            }
        }
        Ok(())
    }
}
