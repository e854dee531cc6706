//! The logins that stand on another party's library, and so each need a cargo feature.

use std::sync::Arc;

use kuring_core::config::{Config, Sasl};
use kuring_core::types::error::Cause;

use super::{Mechanism, TokenProvider};
use crate::sys::threads::Threads;

#[cfg(feature = "kerberos")]
pub(super) fn gssapi(settings: &Sasl, threads: &Threads) -> Result<Arc<dyn Mechanism>, Cause> {
    Ok(Arc::new(super::kerberos::Gssapi::new(settings, threads)?))
}

#[cfg(not(feature = "kerberos"))]
pub(super) fn gssapi(_: &Sasl, _: &Threads) -> Result<Arc<dyn Mechanism>, Cause> {
    let lack = lacks("sasl.mechanism=GSSAPI, which is the default,", "kerberos");
    Err(format!("{lack}. For another login, set sasl.mechanism, such as to PLAIN").into())
}

#[cfg(feature = "aws")]
pub(super) fn aws_msk_iam(settings: &Sasl) -> Result<Arc<dyn Mechanism>, Cause> {
    Ok(Arc::new(super::aws::MskIam::new(settings)))
}

#[cfg(not(feature = "aws"))]
pub(super) fn aws_msk_iam(_: &Sasl) -> Result<Arc<dyn Mechanism>, Cause> {
    Err(lacks("sasl.mechanism=AWS_MSK_IAM", "aws").into())
}

/// IBM's handler has the same simple name, and its brokers must not get a token that AWS would take.
pub(super) fn has_msk_handler(settings: &Sasl) -> bool {
    let mut classes = settings.login_handler.iter().chain(&settings.client_handler);
    classes.any(|class| class.ends_with(".msk.auth.iam.IAMOAuthBearerLoginCallbackHandler"))
}

#[cfg(feature = "aws")]
pub(super) fn msk_token_provider(config: &Config) -> Result<Box<dyn TokenProvider>, Cause> {
    Ok(Box::new(super::aws::MskTokens::new(config)))
}

#[cfg(not(feature = "aws"))]
pub(super) fn msk_token_provider(_: &Config) -> Result<Box<dyn TokenProvider>, Cause> {
    Err(lacks("AWS's IAMOAuthBearerLoginCallbackHandler", "aws").into())
}

/// These are the only features that the command and the C library may lack.
#[cfg(not(all(feature = "aws", feature = "kerberos")))]
fn lacks(what: &str, feature: &str) -> String {
    format!(
        "{}. In kuring's source folder, `cargo install --path cli --locked --features {feature}` \
         builds the command with it, and `capi/install.sh PREFIX --release --features {feature}` the \
         C library",
        crate::security::lacks(what, feature)
    )
}
