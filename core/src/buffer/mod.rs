//! The lock-free parts. All of this crate's `unsafe` is in here, behind safe types, and each
//! protocol has a model in `loom_models`.

pub(crate) mod complete_batch;
pub(crate) mod delivery_tag;
pub(crate) mod memory;
pub(crate) mod pages;
pub(crate) mod published;
pub(crate) mod ring;
pub(crate) mod signal;
pub(crate) mod slab;
pub(crate) mod stack;
pub(crate) mod ticket;
