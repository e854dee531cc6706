//! Writing a user's record in wire format, straight into a batch.
//!
//! This folder may use `base`, `protocol` and `types`. It writes into slices that it is given, and
//! knows nothing of the slab.

pub(crate) mod claimed;
pub(crate) mod held;
pub mod record;
pub mod renumber;
pub(crate) mod short;
