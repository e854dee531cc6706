//! TLS by rustls, over either driver.
//!
//! Only `driver` touches a connection. `context` builds the rustls configuration from these parts:
//!
//! - `files` and `material` find the certificates and keys, which `pem`, `keystore` and `encryption`
//!   read. `jvm_stores` finds those that Java's system properties name.
//! - `trust` and `hosts` verify a broker, and `identity` chooses the client's certificate.
//! - `algorithms` and `signatures` say what a handshake may use.
//! - `aws_lc` wraps the library that parses certificates and keys and validates paths. It has all
//!   of the unsafe code.

mod algorithms;
mod aws_lc;
mod context;
mod diagnosis;
mod driver;
mod encryption;
mod files;
mod hosts;
mod identity;
pub(crate) mod jvm_stores;
#[cfg(feature = "keystores")]
mod keystore;
mod material;
mod pem;
mod signatures;
mod trust;

#[cfg(feature = "oidc")]
pub(crate) use context::client_config;
pub(super) use driver::TlsDriver;
#[cfg(feature = "oidc")]
pub(crate) use pem::private_key_der;
