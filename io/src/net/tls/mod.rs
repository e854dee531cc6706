//! TLS by rustls, over either driver.
//!
//! `driver` encrypts and decrypts. `context` builds the rustls configuration from the certificates
//! and keys that `files`, `material`, `pem` and `keystore` read, and `trust` verifies brokers. Only
//! `driver` touches a connection.

mod context;
mod diagnosis;
mod driver;
mod files;
#[cfg(feature = "keystores")]
mod keystore;
mod material;
mod pem;
mod trust;

#[cfg(feature = "oidc")]
#[expect(unused_imports, reason = "the token endpoint does not use it yet")]
pub(crate) use context::client_config;
pub(super) use driver::TlsDriver;
#[cfg(feature = "oidc")]
pub(crate) use material::roots_at;
