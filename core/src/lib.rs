//! The internals of the [kuring](https://docs.rs/kuring) Kafka producer.
//!
//! **This crate is not a public API.** It changes without notice; depend on `kuring`.
//!
//! Nothing here opens a socket, starts a thread or reads a clock. Application threads append
//! through [`accumulator`], and a driver runs the [`sender`] state machine.

pub mod accumulator;
pub mod base;
mod buffer;
mod calls;
mod client;
pub mod config;
mod context;
pub mod encoding;
pub mod journal;
mod metadata;
pub mod metrics;
mod produce;
pub mod protocol;
pub mod repack;
pub mod sender;
mod status;
mod transaction;
pub mod types;

pub use buffer::file as buffer_file;

#[cfg(all(test, loom))]
mod loom_models;
