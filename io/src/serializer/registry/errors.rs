//! Turning the registry client's errors into ours.

use std::error::Error;
use std::{io, iter};

use kuring_core::base::text::quoted;
use kuring_core::types::error::Cause;
use schema_registry_converter::error::SRCError;

/// The most errors of a chain of sources that are looked at.
const SOURCES_MAX: usize = 8;

/// Why one try at a lookup failed.
#[derive(Clone)]
pub(super) struct Setback {
    pub(super) cause: Cause,
    /// Whether it may pass by itself, so that a send should go on waiting.
    pub(super) is_transient: bool,
}

impl Setback {
    /// `place` names the subject and the registry.
    pub(super) fn new(place: &str, error: SRCError) -> Self {
        // The client gives the HTTP status only in its text.
        let status = error.error.split_once("with status ").and_then(|(_, rest)| rest.get(..3));
        let status: Option<u16> = status.and_then(|status| status.parse().ok());
        let is_transient = match status {
            Some(status) => matches!(status, 408 | 429 | 500..),
            None => sources(&error).any(is_of_the_network) && !sources(&error).any(is_of_tls),
        };
        let advice = match status {
            Some(401 | 403) => "; check the credentials, and their rights to the subject",
            Some(404) => "; check the URL, and that the subject has been registered",
            Some(409) => "; make the schema compatible with the subject's earlier versions",
            _ => "",
        };
        let details = sources(&error).last().map(|last| format!(": {last}")).unwrap_or_default();
        let text = format!("{place}: {}{advice}", quoted(&format!("{}{details}", error.error)));
        Self { cause: Cause::new(text).with_source(error), is_transient }
    }
}

fn sources(error: &SRCError) -> impl Iterator<Item = &(dyn Error + 'static)> {
    // An I/O error's `source` skips the error that it wraps.
    let chain =
        iter::successors(error.source(), |&error| match error.downcast_ref::<io::Error>() {
            Some(error) => error.get_ref().map(|inner| inner as &(dyn Error + 'static)),
            None => error.source(),
        });
    chain.take(SOURCES_MAX)
}

/// Whether a request could not be sent, or its answer was late or cut off.
fn is_of_the_network(error: &(dyn Error + 'static)) -> bool {
    let error = error.downcast_ref::<reqwest::Error>();
    error.is_some_and(|error| error.is_request() || error.is_timeout() || error.is_body())
}

/// rustls reports a refused certificate, and a peer that does not speak TLS, as invalid data.
fn is_of_tls(error: &(dyn Error + 'static)) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::InvalidData)
}
