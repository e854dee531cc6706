//! PLAIN (RFC 4616).

use super::{BoxError, Exchange, Mechanism, Step};

/// It holds its one message.
#[derive(Clone)]
pub(super) struct Plain(Vec<u8>);

impl Plain {
    pub(super) fn new(user: &str, password: &str) -> Self {
        Self(format!("\0{user}\0{password}").into_bytes())
    }
}

impl Mechanism for Plain {
    fn name(&self) -> &str {
        "PLAIN"
    }

    fn start(&self, _: &str, _: u16) -> Result<Box<dyn Exchange>, BoxError> {
        Ok(Box::new(self.clone()))
    }
}

impl Exchange for Plain {
    fn answer(&mut self, _: &[u8]) -> Result<Step, BoxError> {
        Ok(Step::SendLast(std::mem::take(&mut self.0)))
    }
}
