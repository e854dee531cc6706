//! The memory that records wait in, and the lock-free structures through which application threads
//! hand them to the sender.
//!
//! All of this crate's `unsafe` code is in this folder, behind safe types. The head of each file
//! numbers the rules of its protocol, the `SAFETY` comments cite those rules, and `loom_models`
//! checks them. The folder may use `base`, `protocol`, `types` and `encoding`. It knows nothing of
//! brokers or settings, and of topics only the names that it stores.
//!
//! | Word | Meaning | File |
//! |---|---|---|
//! | slab | The one block of `buffer.memory` bytes that holds every batch | [`slab`], [`memory`] |
//! | page, run | The slab's unit of allocation, and the consecutive pages of one batch | [`pages`] |
//! | ring | One partition's batches, from when they open until the sender takes them | [`ring`] |
//! | sealed | A sealed batch takes no more records, but some may still be being written | [`slab`] |
//! | complete | A complete batch is sealed, and all its records are written | [`complete_batch`] |
//! | selection | Some records of a complete batch, which count as a batch of their own | [`selection`] |
//! | standby | An empty batch that the sender opens, so that the next send need not | [`slab`] |
//! | claim, padding | A record whose value is written and committed later, and the room that it leaves unused | [`slab`] |
//! | delivery tag | A record's token or callback, stored beside its batch | [`delivery_tag`] |
//! | buffer file | The file that the slab lies in with `buffer.path`, so that it outlasts the process | [`mod@file`] |
//! | ticket | Where a batch's outcomes wait for the `Delivery` of each record | [`ticket`] |
//!
//! [`stack`], [`signal`], [`alarm`] and [`published`] are general tools: a lock-free list, the wake-up
//! flags of the sender and of an outcome queue, and a cell that is read with one load. [`residency`]
//! keeps page faults out of a send.

pub(crate) mod alarm;
pub(crate) mod complete_batch;
pub(crate) mod delivery_tag;
pub mod file;
pub(crate) mod memory;
pub(crate) mod pages;
pub(crate) mod published;
pub(crate) mod residency;
pub(crate) mod ring;
pub(crate) mod selection;
pub(crate) mod signal;
pub(crate) mod slab;
pub(crate) mod stack;
pub(crate) mod ticket;
