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

pub(super) use driver::TlsDriver;
#[cfg(feature = "oidc")]
pub(crate) use material::roots_at;
