//! Writing a user's record in wire format, straight into a batch.

pub mod record;
pub(crate) mod short;
