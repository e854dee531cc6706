//! What the settings say of Kerberos.

use std::time::Duration;

use super::Secret;

/// The `sasl.kerberos.*` settings. Each is `None` unless it was given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Kerberos {
    pub service_name: Option<String>,
    pub keytab: Option<String>,
    pub principal: Option<String>,
    /// It may pipe a password to `kinit`.
    pub kinit_command: Option<Secret>,
    pub relogin_min: Option<Duration>,
    pub window_percent: Option<u8>,
    pub jitter_percent: Option<u8>,
}
