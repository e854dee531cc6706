//! Building a batch outside the slab, from some or all of the records of a batch in it.
//!
//! Most batches go to the socket straight from the slab. One that is compressed, split or has lost
//! records is packed anew for each attempt, and its records stay in the slab as they were written.

pub mod packer;
pub(crate) mod record_range;
