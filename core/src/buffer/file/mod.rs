//! The buffer file: a slab in a shared mapping, whose accepted records survive the process.
//!
//! `docs/buffer-format.md` describes the bytes. When a process dies, the mapping keeps every store
//! that was made and no other. So each change is written first and then made valid by one aligned
//! word, whose store has release ordering so that the compiler cannot move it ahead.
//!
//! 1. A run's *entry* names its topic and partition. The thread that opens a batch writes it, with
//!    a *stamp* that no run has had, before the ring publishes the batch. It takes the stamp after
//!    the ring's newest batch was sealed, so stamps rise in ring order.
//! 2. A writer stores the batch's base timestamp in the entry, writes its record and its token, and
//!    then its *mark*: a word at the run's end with the record's offset and the stamp. The record
//!    survives from then on. It commits afterwards, so every record of a complete batch has a mark.
//! 3. Before the mark, a writer with a token stores where that mark will be. After the mark, it
//!    stores the token as the last one. So the last token is exact between the two stores as well.
//! 4. The sender stores a checksum when it takes the batch. It then cuts the run short by copying
//!    the tags and storing the new length, but only if the copy does not overlap them.
//! 5. A run is *retired* by clearing its stamp, once every accepted record in it is *settled*. Only
//!    then can its pages be freed. A run that is dropped sooner stays in the file.
//! 6. The journal and each run in use have a *hold* on the file. Whoever gives up the last one syncs
//!    the file, marks it as closed and unlocks it. After that nothing reads or writes it.
//!
//! | File | Job |
//! |---|---|
//! | `format` | Where everything is, and how the header, an entry and a tag are encoded |
//! | `scan` | Finding and checking what a file holds, without changing it |
//! | `inventory` | What the scan found, as a reader sees it |
//! | `storage` | What the core needs from a file, and a stand-in for one in plain memory |
//! | `opening` | Creating, recovering and resizing a file |
//! | `mapped` | The entries, the last tokens and the holds of an open file |
//! | `journal` | The sender's own durable state |
//!
//! The slab's side of the rules is in its `in_file` module.

pub(crate) mod format;
mod inventory;
mod journal;
mod mapped;
mod opening;
pub(super) mod scan;
mod storage;
#[cfg(all(test, not(loom)))]
mod tests;

pub use format::{BootId, Unreadable};
pub use inventory::{Inventory, KeptRecord, KeptRun, inspect};
pub(crate) use journal::Journal;
pub(super) use mapped::MappedFile;
pub(crate) use mapped::{RunId, Stream};
pub(crate) use opening::{AdoptedRun, Found};
pub use opening::{OpenFile, Opening};
pub use scan::{Ending, LastTokens};
pub use storage::{MemoryFile, Storage};

#[cfg(all(test, loom))]
pub(crate) use format::Geometry;
