//! The builder's calls for logging in.

use std::sync::Arc;

use super::Builder;
use crate::sasl::Mechanism;

impl Builder {
    /// Logs in with your own SASL mechanism, and sets `sasl.mechanism` to its name. It takes the
    /// place of any built-in one of that name. [`Mechanism`] has an example.
    pub fn sasl_mechanism(mut self, mechanism: impl Mechanism) -> Self {
        self = self.set("sasl.mechanism", mechanism.name());
        self.sasl_mechanism = Some(Arc::new(mechanism));
        self
    }
}
