//! What every layer needs, and that knows nothing of Kafka's requests or of records.

pub mod address;
pub mod fork;
pub(crate) mod sync;
pub mod time;
