//! Tests that hold on any cluster. They run on the embedded one and on real Kafka.

mod awaiting;
mod bursts;
pub(crate) mod claims;
pub(crate) mod codecs;
mod connections;
mod delivery;
mod driving;
mod finishing;
mod gapless;
pub(crate) mod holding;
mod marks;
mod metadata;
mod observing;
mod ordering;
mod outcomes;
mod partitioners;
mod partitioning;
mod rebuilding;
mod records;
mod sizes;
mod tokens;
mod typed;
mod values;
mod zero_copy;
