//! Building a batch outside the slab, from some or all of the records of a batch in it.
//!
//! Most batches go to the socket straight from the slab. One that is compressed, is split, has lost
//! records or has padding is packed anew for each attempt, and its records stay in the slab as they
//! were written. Packing needs no pages, so it works when the slab is full.
//!
//! This folder may use `buffer` and the layers below it. It holds no state of the sender, so it can
//! run on a compression thread.

pub mod packer;
pub(crate) mod record_range;
