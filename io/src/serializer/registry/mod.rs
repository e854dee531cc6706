//! Avro and Protobuf in Confluent's wire format, with schemas in a Schema Registry.
//!
//! ```text
//! | 0 | schema id: 4 | for Protobuf, which message of the schema | the encoded value |
//! ```
//!
//! The crate `schema_registry_converter` makes every request. Its encoders would block the caller,
//! take a lock and allocate for each record, so it is asked once for each subject, on a thread of
//! ours. Records are then encoded straight into the send's buffer.

#[cfg(feature = "avro")]
mod avro;
mod errors;
#[cfg(feature = "protobuf")]
mod protobuf;
mod subjects;
mod workers;

use std::fmt;
use std::sync::Arc;

use kuring_core::config::invalid;
use kuring_core::types::error::Error;
use reqwest::{Certificate, Identity, Url};
use schema_registry_converter::blocking::schema_registry::SrSettings;
use schema_registry_converter::error::SRCError;

#[cfg(feature = "avro")]
pub use avro::AvroSerializer;
#[cfg(feature = "protobuf")]
pub use protobuf::ProtobufSerializer;

use self::workers::Workers;

/// Where a Schema Registry is, and how to log in to it. It speaks Confluent's REST API.
///
/// Making one sends no request and needs no async runtime. A serializer asks the registry once for
/// each topic, on a background thread. `docs/schema-registry.md` says how sends wait for that.
#[derive(Clone)]
#[must_use]
pub struct SchemaRegistry {
    /// There is at least one.
    urls: Vec<Url>,
    login: Login,
    authorities: Vec<Certificate>,
    identity: Option<Identity>,
    workers: Arc<Workers>,
}

#[derive(Clone)]
enum Login {
    None,
    Basic { user: String, password: String },
    Bearer(String),
}

impl SchemaRegistry {
    /// `urls` is Confluent's `schema.registry.url`: one or more, separated by commas, which are tried
    /// in order. A URL may have a user and a password in it.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) unless each is an `http` or `https` URL.
    pub fn new(urls: impl AsRef<str>) -> Result<Self, Error> {
        let is_usable = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
        };
        let entries = urls.as_ref().split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let urls: Option<Vec<Url>> =
            entries.map(|entry| Url::parse(entry).ok().filter(is_usable)).collect();
        // The text is not shown, since it may hold a password.
        let urls = urls.filter(|urls| !urls.is_empty()).ok_or_else(|| {
            invalid(
                "the Schema Registry's address is not a list of URLs such as \
                 https://registry:8081; each needs its http:// or https://, and no query",
            )
        })?;
        let (login, authorities, workers) = (Login::None, Vec::new(), Arc::default());
        Ok(Self { urls, login, authorities, identity: None, workers })
    }

    /// Logs in with a user and a password. For Confluent Cloud they are an API key and its secret.
    pub fn basic_auth(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { login: Login::Basic { user: user.into(), password: password.into() }, ..self }
    }

    /// Logs in with a token, which is never renewed.
    pub fn bearer_token(self, token: impl AsRef<str>) -> Self {
        Self { login: Login::Bearer(token.as_ref().trim().to_owned()), ..self }
    }

    /// Trusts only the authorities in `pem`, in place of the system's.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if it has no certificate in PEM.
    pub fn ca_certificates(self, pem: impl AsRef<[u8]>) -> Result<Self, Error> {
        let found = Certificate::from_pem_bundle(without_bom(pem.as_ref())).unwrap_or_default();
        if found.is_empty() {
            return Err(invalid(
                "the Schema Registry's CA certificates are not PEM; give the file's contents, \
                 which have a line -----BEGIN CERTIFICATE-----",
            ));
        }
        Ok(Self { authorities: found, ..self })
    }

    /// Shows the registry a client certificate. Both the chain and its key are in PEM.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if either is missing, or the key is encrypted.
    pub fn client_certificate(
        self,
        chain: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
    ) -> Result<Self, Error> {
        let pem = [without_bom(chain.as_ref()), without_bom(key.as_ref())].join(&b'\n');
        let identity = Identity::from_pem(&pem).map_err(|_| {
            invalid(
                "the client certificate for the Schema Registry cannot be read; give the contents \
                 of a chain and of a key that is not encrypted, both in PEM",
            )
        })?;
        Ok(Self { identity: Some(identity), ..self })
    }

    /// Makes a client. It has a runtime of its own, so it must not be made or dropped on an executor.
    fn client(&self) -> Result<SrSettings, SRCError> {
        let mut urls = self.urls.iter().map(|url| url.as_str().trim_end_matches('/').to_owned());
        let mut settings = SrSettings::new_builder(urls.next().unwrap_or_default());
        urls.for_each(|url| _ = settings.add_url(url));
        match &self.login {
            Login::None => {}
            Login::Basic { user, password } => {
                settings.set_basic_authorization(user, Some(password));
            }
            Login::Bearer(token) => _ = settings.set_token_authorization(token),
        }
        let mut http = reqwest::blocking::Client::builder();
        // Plain HTTP must work in an image that has none of the system's certificates.
        if !self.authorities.is_empty() || self.urls.iter().all(|url| url.scheme() == "http") {
            http = http.tls_certs_only(self.authorities.iter().cloned());
        }
        if let Some(identity) = &self.identity {
            http = http.identity(identity.clone());
        }
        settings.build_with(http)
    }

    /// The URLs without their paths and credentials.
    fn origins(&self) -> String {
        let origins: Vec<_> =
            self.urls.iter().map(|url| url.origin().ascii_serialization()).collect();
        origins.join(",")
    }
}

/// Shows no credentials.
impl fmt::Debug for SchemaRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SchemaRegistry").field("at", &self.origins()).finish_non_exhaustive()
    }
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
