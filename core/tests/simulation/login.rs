//! The producer's side of a SASL login, with the PLAIN mechanism.

use std::task::Poll;

use kuring_core::sender::{Authenticator, Exchange};

const CREDENTIALS: &[u8] = b"\0user\0secret";

pub(crate) struct Plain;

impl Authenticator for Plain {
    fn begin(&mut self) -> Poll<Result<Box<dyn Exchange>, kuring_core::types::error::Cause>> {
        Poll::Ready(Ok(Box::new(OneMessage(Some(CREDENTIALS.to_vec())))))
    }
}

struct OneMessage(Option<Vec<u8>>);

impl Exchange for OneMessage {
    fn answer(&mut self, _: &[u8]) -> Result<Option<Vec<u8>>, String> {
        Ok(self.0.take())
    }
}
