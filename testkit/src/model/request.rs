//! Decodes a request and checks its batches. This is the costly half of serving it, and it needs
//! none of the cluster's state.

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, ApiVersionsRequest,
    DescribeProducersRequest, EndTxnRequest, FetchRequest, FindCoordinatorRequest,
    InitProducerIdRequest, ListOffsetsRequest, MetadataRequest, ProduceRequest, RequestHeader,
    TopicName, TransactionalId, TxnOffsetCommitRequest,
};
use kafka_protocol::protocol::{Decodable, StrBytes};
use uuid::Uuid;

use super::handshake::{self, Addressee};
use super::sequences::Stamp;
use super::{ModelConfig, arrays};
use crate::batch::{Batch, BatchError, Summary};
use crate::cursor::Cursor;
use crate::{Codec, RequestKind};

/// Kafka's default `socket.request.max.bytes`.
pub(crate) const MAX_REQUEST_SIZE: usize = 100 * 1024 * 1024;

pub(crate) struct Request {
    pub(super) kind: RequestKind,
    pub(super) version: i16,
    pub(super) correlation_id: i32,
    pub(super) client_id: Option<StrBytes>,
    pub(super) body: Body,
}

pub(super) enum Body {
    ApiVersions(ApiVersionsRequest, Addressee),
    ApiVersionsTooNew,
    InitProducerId(InitProducerIdRequest),
    Metadata(MetadataRequest),
    Produce(Produce),
    FindCoordinator(FindCoordinatorRequest),
    AddPartitionsToTxn(AddPartitionsToTxnRequest),
    AddOffsetsToTxn(AddOffsetsToTxnRequest),
    TxnOffsetCommit(TxnOffsetCommitRequest),
    EndTxn(EndTxnRequest),
    ListOffsets(ListOffsetsRequest),
    DescribeProducers(DescribeProducersRequest),
    Fetch(FetchRequest),
}

pub(super) struct Produce {
    pub(super) transactional_id: Option<TransactionalId>,
    pub(super) acks: i16,
    pub(super) timeout_ms: i32,
    pub(super) topics: Vec<TopicData>,
}

/// Named by `name` up to Produce v12, and by `id` from v13.
pub(super) struct TopicData {
    pub(super) name: TopicName,
    pub(super) id: Uuid,
    pub(super) partitions: Vec<PartitionData>,
}

pub(super) struct PartitionData {
    pub(super) index: i32,
    /// A view of the request frame, which must not outlive the request.
    pub(super) bytes: Bytes,
    pub(super) checked: Result<CheckedBatch, BatchError>,
}

#[derive(Clone, Copy)]
pub(super) struct CheckedBatch {
    pub(super) stamp: Stamp,
    pub(super) max_timestamp: i64,
    pub(super) codec: Codec,
    /// `None` on a count-only cluster, which does not read records.
    pub(super) summary: Option<Summary>,
}

impl Request {
    /// Decodes a frame with its size prefix. An error says why a broker would close the connection.
    pub(crate) fn parse(mut frame: Bytes, config: &ModelConfig) -> Result<Self, String> {
        let mut start = Cursor(&frame);
        let (Some(size), Some(key), Some(version), Some(correlation_id)) =
            (start.i32(), start.i16(), start.i16(), start.i32())
        else {
            return Err("the request is shorter than a request header".to_owned());
        };
        frame.advance(4);
        if usize::try_from(size) != Ok(frame.len()) {
            return Err(format!("the request claims {size} bytes, but has {}", frame.len()));
        }
        let Some(kind) = RequestKind::ALL.into_iter().find(|kind| kind.api_key() as i16 == key)
        else {
            return Err(format!("requests with API key {key} are not served"));
        };

        let served = config.served(kind);
        if served.contains(&version) {
            let (client_id, body) = Body::decode(frame, kind, version, config)
                .map_err(|cause| format!("malformed {kind:?} v{version} request: {cause}"))?;
            Ok(Self { kind, version, correlation_id, client_id, body })
        } else if kind == RequestKind::ApiVersions && !config.closes_at_new_api_versions {
            let body = Body::ApiVersionsTooNew;
            Ok(Self { kind, version: 0, correlation_id, client_id: None, body })
        } else {
            Err(format!("{kind:?} v{version} is not served, only versions {served:?}"))
        }
    }
}

impl Body {
    /// Gives the header's client id too.
    fn decode(
        mut bytes: Bytes,
        kind: RequestKind,
        version: i16,
        config: &ModelConfig,
    ) -> Result<(Option<StrBytes>, Self), Box<dyn std::error::Error>> {
        let header_version = kind.api_key().request_header_version(version);
        let header = RequestHeader::decode(&mut bytes, header_version)?;
        if !arrays::are_whole(&bytes, kind, version, header_version >= 2) {
            return Err("it is cut short".into());
        }
        let body = match kind {
            RequestKind::ApiVersions => {
                let (request, addressee) = handshake::decode(&mut bytes, version)?;
                Self::ApiVersions(request, addressee)
            }
            RequestKind::InitProducerId => {
                Self::InitProducerId(Decodable::decode(&mut bytes, version)?)
            }
            RequestKind::Metadata => Self::Metadata(Decodable::decode(&mut bytes, version)?),
            RequestKind::FindCoordinator => {
                Self::FindCoordinator(Decodable::decode(&mut bytes, version)?)
            }
            RequestKind::AddPartitionsToTxn => {
                Self::AddPartitionsToTxn(Decodable::decode(&mut bytes, version)?)
            }
            RequestKind::AddOffsetsToTxn => {
                Self::AddOffsetsToTxn(Decodable::decode(&mut bytes, version)?)
            }
            RequestKind::TxnOffsetCommit => {
                Self::TxnOffsetCommit(Decodable::decode(&mut bytes, version)?)
            }
            RequestKind::EndTxn => Self::EndTxn(Decodable::decode(&mut bytes, version)?),
            RequestKind::Fetch => Self::Fetch(Decodable::decode(&mut bytes, version)?),
            RequestKind::ListOffsets => Self::ListOffsets(Decodable::decode(&mut bytes, version)?),
            RequestKind::DescribeProducers => {
                Self::DescribeProducers(Decodable::decode(&mut bytes, version)?)
            }
            RequestKind::Produce => {
                Self::Produce(Produce::check(Decodable::decode(&mut bytes, version)?, config))
            }
        };
        if !bytes.is_empty() {
            return Err(format!("{} bytes follow its end", bytes.len()).into());
        }
        Ok((header.client_id, body))
    }
}

impl Produce {
    fn check(request: ProduceRequest, config: &ModelConfig) -> Self {
        let topics = request.topic_data.into_iter().map(|topic| {
            let partitions = topic.partition_data.into_iter().map(|partition| {
                let bytes = partition.records.unwrap_or_default();
                let checked = CheckedBatch::check(&bytes, config);
                PartitionData { index: partition.index, bytes, checked }
            });
            TopicData { name: topic.name, id: topic.topic_id, partitions: partitions.collect() }
        });
        Self {
            transactional_id: request.transactional_id,
            acks: request.acks,
            timeout_ms: request.timeout_ms,
            topics: topics.collect(),
        }
    }
}

impl CheckedBatch {
    fn check(bytes: &[u8], config: &ModelConfig) -> Result<Self, BatchError> {
        let batch = Batch::parse(bytes)?;
        Ok(Self {
            stamp: Stamp {
                producer_id: batch.producer_id,
                epoch: batch.producer_epoch,
                first_sequence: batch.base_sequence,
                record_count: batch.record_count,
                transactional: batch.is_transactional(),
            },
            max_timestamp: batch.max_timestamp,
            codec: Codec::from_id(batch.codec())?,
            summary: (!config.count_only).then(|| batch.summary()).transpose()?,
        })
    }
}
