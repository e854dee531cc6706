//! ApiVersions: what a client asks first on every connection.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};

use super::{Call, Model, Reply};
use crate::{KafkaVersion, RequestKind};

impl Model {
    pub(super) fn api_versions(&self, call: &Call, request: &ApiVersionsRequest) -> Reply {
        let mut response =
            ApiVersionsResponse::default().with_throttle_time_ms(call.throttle_time_ms());
        let software = [&request.client_software_name, &request.client_software_version];
        if let Some(code) = call.scripted_error() {
            response.error_code = code;
        } else if call.version >= 3 && !software.iter().all(|text| is_valid_software(text)) {
            response.error_code = ResponseError::InvalidRequest.code();
        } else {
            response.api_keys = RequestKind::ALL.map(|kind| self.advertised(kind)).to_vec();
            // Fetch is not served, but librdkafka writes magic 2 and zstd only to brokers that list
            // its v4 and v10.
            response.api_keys.insert(1, api_version(ApiKey::Fetch, 4, 10));
            if self.config.version >= KafkaVersion::V4 && call.version >= 3 {
                let feature = FinalizedFeatureKey::default()
                    .with_name("transaction.version".into())
                    .with_min_version_level(self.transaction_version)
                    .with_max_version_level(self.transaction_version);
                (response.finalized_features_epoch, response.finalized_features) =
                    (1, vec![feature]);
            }
        }
        call.answer(&response)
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
        api_version(kind.api_key(), 0, *self.config.served(kind).end())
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
