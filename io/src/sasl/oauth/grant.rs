//! What a client tells a token endpoint (RFC 6749): a form, and perhaps its id and secret.

use base64::prelude::{BASE64_STANDARD, Engine};
use kuring_core::types::error::Cause;

use super::assertion::Assertion;

pub(super) const CLIENT_ASSERTION_TYPE: &str =
    "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

pub(super) struct Grant {
    /// The value of the `Authorization` header.
    pub(super) authorization: Option<String>,
    /// The fields that are the same in every request.
    form: String,
    /// The field that is read or signed anew for each.
    proof: Option<(&'static str, Assertion)>,
}

impl Grant {
    pub(super) fn new(kind: &str) -> Self {
        Self { authorization: None, form: format!("grant_type={}", encoded(kind)), proof: None }
    }

    pub(super) fn basic(self, id: &str, secret: &str) -> Self {
        let credentials = BASE64_STANDARD.encode(format!("{id}:{secret}"));
        Self { authorization: Some(format!("Basic {credentials}")), ..self }
    }

    pub(super) fn field(self, name: &str, value: Option<impl AsRef<str>>) -> Self {
        self.field_as_written(name, value.map(|value| encoded(value.as_ref())).as_deref())
    }

    pub(super) fn field_as_written(mut self, name: &str, value: Option<&str>) -> Self {
        self.form.extend(value.map(|value| format!("&{name}={value}")));
        self
    }

    pub(super) fn proof(self, name: &'static str, proof: Assertion) -> Self {
        Self { proof: Some((name, proof)), ..self }
    }

    /// The body of one request.
    pub(super) fn form(&self) -> Result<String, Cause> {
        let Some((name, proof)) = &self.proof else { return Ok(self.form.clone()) };
        Ok(format!("{}&{name}={}", self.form, encoded(&proof.make()?)))
    }
}

pub(super) fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
