//! ApiVersions: what a client asks first on every connection.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use kafka_protocol::protocol::Decodable;

use super::{Call, Model, Reply};
use crate::cursor::Cursor;
use crate::{KafkaVersion, RequestKind};

/// The newest version that `kafka-protocol` has. Version 5 adds only the [`Addressee`].
const NEWEST_GENERATED: i16 = 4;

/// The broker that the client means to reach, if it says (KIP-1242).
#[derive(Default)]
pub(super) struct Addressee {
    cluster_id: Option<Vec<u8>>,
    node_id: Option<i32>,
}

pub(super) fn decode(
    bytes: &mut Bytes,
    version: i16,
) -> Result<(ApiVersionsRequest, Addressee), Box<dyn std::error::Error>> {
    if version <= NEWEST_GENERATED {
        return Ok((Decodable::decode(bytes, version)?, Addressee::default()));
    }
    let (older, addressee) = take_addressee(bytes).ok_or("it is cut short")?;
    *bytes = older.into();
    Ok((Decodable::decode(bytes, NEWEST_GENERATED)?, addressee))
}

/// Splits the body of a version 5 request into that of a version 4 request, and the new fields.
fn take_addressee(body: &[u8]) -> Option<(Vec<u8>, Addressee)> {
    let mut cursor = Cursor(body);
    let _software = (cursor.compact_string()?, cursor.compact_string()?);
    let software = &body[..body.len() - cursor.remaining()];
    let cluster_id = cursor.compact_string()?.map(<[u8]>::to_vec);
    let node_id = Some(cursor.i32()?).filter(|&id| id != -1);
    Some(([software, cursor.0].concat(), Addressee { cluster_id, node_id }))
}

impl Model {
    pub(super) fn api_versions(
        &self,
        call: &Call,
        request: &ApiVersionsRequest,
        addressee: &Addressee,
    ) -> Reply {
        let mut response =
            ApiVersionsResponse::default().with_throttle_time_ms(call.throttle_time_ms());
        let software = [&request.client_software_name, &request.client_software_version];
        if let Some(code) = call.scripted_error() {
            response.error_code = code;
        } else if call.version >= 3 && !software.iter().all(|text| is_valid_software(text)) {
            response.error_code = ResponseError::InvalidRequest.code();
        } else if let Err(error) = self.check_addressee(call, addressee) {
            response.error_code = error.code();
        } else {
            let kinds = RequestKind::ALL.into_iter();
            let served = kinds.filter(|&kind| !self.config.served(kind).is_empty());
            response.api_keys = served.map(|kind| self.advertised(kind)).collect();
            let logins = self.sasl_versions().into_iter().filter(|_| self.accounts.is_some());
            response.api_keys.extend(logins.map(|(key, newest)| api_version(key, 0, newest)));
            if self.config.version >= KafkaVersion::V4 && call.version >= 3 {
                let feature = FinalizedFeatureKey::default()
                    .with_name("transaction.version".into())
                    .with_min_version_level(self.transaction_version)
                    .with_max_version_level(self.transaction_version);
                (response.finalized_features_epoch, response.finalized_features) =
                    (self.features_epoch, vec![feature]);
            }
        }
        call.answer_as(call.version.min(NEWEST_GENERATED), &response)
    }

    fn check_addressee(&self, call: &Call, addressee: &Addressee) -> Result<(), ResponseError> {
        match (&addressee.cluster_id, addressee.node_id) {
            (None, None) => Ok(()),
            (None, _) | (_, None) => Err(ResponseError::InvalidRequest),
            (Some(cluster), Some(node))
                if cluster == self.cluster_id().as_bytes() && node == call.broker =>
            {
                Ok(())
            }
            _ => Err(ResponseError::RebootstrapRequired),
        }
    }

    /// The answer to a version the broker lacks. It is encoded as v0, which every client can read.
    pub(super) fn api_versions_too_new(&self, call: &Call) -> Reply {
        let code = call.scripted_error().unwrap_or(ResponseError::UnsupportedVersion.code());
        let mut response = ApiVersionsResponse::default().with_error_code(code);
        // Brokers say which version to retry with only since Kafka 2.4.
        if self.config.version > KafkaVersion::V2_1 {
            response.api_keys.push(self.advertised(RequestKind::ApiVersions));
        }
        call.answer(&response)
    }

    fn advertised(&self, kind: RequestKind) -> ApiVersion {
        // Like Kafka 4, list Produce from 0 and serve it from 3: librdkafka depends on seeing 0.
        let (oldest, newest) = self.config.served(kind).into_inner();
        api_version(kind.api_key(), if kind == RequestKind::Produce { 0 } else { oldest }, newest)
    }
}

fn api_version(key: ApiKey, min: i16, max: i16) -> ApiVersion {
    ApiVersion::default().with_api_key(key as i16).with_min_version(min).with_max_version(max)
}

fn is_valid_software(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || c == '-' || c == '.')
}
