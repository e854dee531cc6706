//! The internals of the [kuring](https://docs.rs/kuring) Kafka producer.
//!
//! **This crate is not a public API.** It changes without notice; depend on `kuring`.
//!
//! Nothing here opens a socket, starts a thread or reads a clock. Application threads append
//! through [`intake`], and a driver runs the [`sender`] state machine.

pub mod cluster;
pub mod codec;
pub mod config;
pub mod error;
pub mod failed_record;
pub mod fork;
pub mod in_place;
pub mod intake;
mod lockfree;
pub mod metrics;
pub mod offsets;
pub mod outcome;
pub mod partitioner;
pub mod record;
pub mod sender;
pub mod time;
pub mod wire;

#[cfg(all(test, loom))]
mod loom_models;
