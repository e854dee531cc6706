//! Writing a user's record in wire format, straight into a batch.

pub mod record;
pub mod renumber;
pub(crate) mod short;
