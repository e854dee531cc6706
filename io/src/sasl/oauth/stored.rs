//! A token or an assertion that something else has made.

use std::time::Duration;

use kuring_core::config::Secret;
use kuring_core::types::error::Cause;

use super::jwt;
use crate::sasl::text_file::TextFile;
use crate::sasl::{BearerToken, TokenProvider};

pub(super) enum Stored {
    Given(Secret),
    /// It is read at each use, since Kubernetes and its like replace it before it expires.
    File(TextFile),
}

impl Stored {
    pub(super) fn read(&self) -> Result<String, Cause> {
        match self {
            Self::Given(text) => Ok(text.reveal().to_owned()),
            Self::File(file) => match file.read()?.trim() {
                "" => Err(file.problem("is empty")),
                text => Ok(text.to_owned()),
            },
        }
    }

    /// Serves it as the token. It fails now if it cannot be read, as in Java. What is read now is
    /// the first token, since a pipe gives it only once.
    pub(super) fn into_provider(
        self,
        lifetime_max: Option<Duration>,
    ) -> Result<Box<dyn TokenProvider>, Cause> {
        let mut first = Some(self.read()?);
        Ok(Box::new(move || {
            let token = first.take().map_or_else(|| self.read(), Ok)?;
            let lifetime = jwt::lifetime(&token, lifetime_max);
            Ok(BearerToken::new(token, lifetime))
        }))
    }
}
