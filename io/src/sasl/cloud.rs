//! The logins that stand on another party's library, and so each need a cargo feature.

use std::sync::Arc;

use kuring_core::config::{Config, Sasl};
use kuring_core::types::error::Cause;

use super::{Mechanism, TokenProvider};

pub(super) fn gssapi(_: &Sasl) -> Result<Arc<dyn Mechanism>, Cause> {
    Err(Cause::new(
        "sasl.mechanism is GSSAPI, as it is by default, and this build has no Kerberos; give \
         PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER",
    ))
}

pub(super) fn aws_msk_iam(_: &Sasl) -> Result<Arc<dyn Mechanism>, Cause> {
    Err(Cause::new("this build has no sasl.mechanism=AWS_MSK_IAM"))
}

pub(super) fn msk_token_provider(_: &Config) -> Result<Box<dyn TokenProvider>, Cause> {
    Err(Cause::new("this build makes no tokens for AWS MSK; use Builder::token_provider"))
}
