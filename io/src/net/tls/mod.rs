//! TLS by rustls, over either driver.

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
