//! Tests that hold on any cluster. They run on the embedded one and on real Kafka.

mod awaiting;
mod delivery;
mod finishing;
mod ordering;
mod partitioning;
mod records;
mod sizes;
mod tokens;
mod typed;
