//! Kafka's record batch format (magic 2), and the key hash.

pub mod batch;
pub mod compression;
pub(crate) mod cut;
mod murmur2;
pub mod pack;
pub mod record;
pub(crate) mod short;
pub(crate) mod varint;

pub use murmur2::murmur2;
