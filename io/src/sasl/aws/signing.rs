//! The presigned request that logs in to Amazon MSK, in its two encodings.

use std::error::Error;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Map, Value};

/// The version of AWS_MSK_IAM's messages.
pub(super) const VERSION: &str = "2020_10_22";
/// How long a signature is good for.
pub(super) const LIFETIME: Duration = Duration::from_secs(900);
const ACTION: (&str, &str) = ("Action", "kafka-cluster:Connect");
const USER_AGENT: (&str, &str) = ("User-Agent", concat!("kuring/", env!("CARGO_PKG_VERSION")));

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub(super) struct Signer<'a> {
    pub(super) keys: Credentials,
    pub(super) region: &'a str,
    pub(super) time: SystemTime,
}

impl Signer<'_> {
    /// For AWS_MSK_IAM: the request's parameters as JSON, with their names in lower case.
    pub(super) fn payload(&self, host: &str) -> Result<Vec<u8>> {
        // An IPv6 address has brackets in a URL, and so in the header that is signed.
        let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
        let parameters = self.parameters(&host)?.into_iter();
        let fields: Map<String, Value> = parameters
            .chain([("version", VERSION.to_owned()), ("host", host)])
            .map(|(name, value)| (name.to_ascii_lowercase(), value.into()))
            .collect();
        Ok(serde_json::to_vec(&fields)?)
    }

    /// For OAUTHBEARER: the request's URL in Base64.
    pub(super) fn token(&self) -> Result<String> {
        let host = format!("kafka.{}.amazonaws.com", self.region);
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.parameters(&host)?)
            .finish();
        Ok(BASE64_URL_SAFE_NO_PAD.encode(format!("https://{host}/?{query}")))
    }

    /// The user agent is added after signing.
    fn parameters(&self, host: &str) -> Result<Vec<(&'static str, String)>> {
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(LIFETIME);
        let identity = self.keys.clone().into();
        let signing = SigningParams::builder()
            .identity(&identity)
            .region(self.region)
            .name("kafka-cluster")
            .time(self.time)
            .settings(settings)
            .build()?;
        let url = format!("https://{host}/?{}={}", ACTION.0, ACTION.1);
        let request = SignableRequest::new("GET", url, [].into_iter(), SignableBody::empty())?;
        let (instructions, _) = sign(request, &signing.into())?.into_parts();
        let (_, signed) = instructions.into_parts();
        let signed = signed.iter().map(|(name, value)| (*name, &**value));
        let all = [ACTION].into_iter().chain(signed).chain([USER_AGENT]);
        Ok(all.map(|(name, value)| (name, value.to_owned())).collect())
    }
}
