//! What every layer needs, and that knows nothing of Kafka's requests or of records.

pub mod address;
pub mod fork;
pub mod ids;
pub(crate) mod log_throttle;
pub(crate) mod sync;
pub mod text;
pub mod time;
pub(crate) mod waker;
