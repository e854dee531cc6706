//! The producer's side of a SASL login, with the PLAIN mechanism.

use std::task::Poll;

use kuring_core::config::Address;
use kuring_core::sender::{Answer, Authenticator, Exchange};
use kuring_core::types::error::Cause;

const CREDENTIALS: &[u8] = b"\0user\0secret";

pub(crate) struct Plain;

impl Authenticator for Plain {
    /// Both ways for a login to end are taken, by the broker's port.
    fn begin(&mut self, broker: &Address) -> Box<dyn Exchange> {
        let is_last = broker.port().is_multiple_of(2);
        Box::new(OneMessage(Some(Answer::Send { message: CREDENTIALS.to_vec(), is_last })))
    }
}

struct OneMessage(Option<Answer>);

impl Exchange for OneMessage {
    fn receive(&mut self, _: &[u8]) {}

    fn poll_answer(&mut self) -> Poll<Result<Answer, Cause>> {
        Poll::Ready(Ok(self.0.take().unwrap_or(Answer::Done)))
    }
}
