//! The internals of the [kuring](https://docs.rs/kuring) Kafka producer.
//!
//! **This crate is not a public API.** It changes without notice; depend on `kuring`.
//!
//! Nothing here opens a socket, starts a thread or reads a clock. Application threads append
//! through [`accumulator`], and a driver runs the [`sender`] state machine.

pub mod accumulator;
pub mod base;
mod buffer;
pub mod config;
pub mod encoding;
pub mod metrics;
pub mod protocol;
pub mod repack;
pub mod sender;
pub mod types;

#[cfg(all(test, loom))]
mod loom_models;
