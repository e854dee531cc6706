//! What the sender keeps in a buffer file's journal, so that the next producer can go on from there.
//!
//! The file's runs hold the records. The journal adds what has happened to them:
//!
//! 1. Before a batch's bytes leave, it has the boundaries and sequences of all the batches that its
//!    partition has sent. The next producer sends those again unchanged, and a broker recognises them.
//! 2. Before a held record is sent, it has the partition on which the record was placed.
//! 3. Before a failure is reported, it has that the record failed, so that it is never sent afterwards.
//! 4. A record is *done* once it is written, or its failure has been handed to the application. A
//!    run leaves the file when all its records are done. Until then the journal says which are.
//!
//! The first two wait when the journal is short of room. It keeps half of its room for the others.
//!
//! | File | Job |
//! |---|---|
//! | `entry` | The kinds of entries, and their bytes |
//! | `ledger` | Writing entries, and compacting the journal to those that still matter |
//! | `standings` | Reading them back, to say where each record in a file stands |

mod entry;
mod ledger;
mod standings;
#[cfg(all(test, not(loom)))]
mod tests;

pub(crate) use entry::{Order, Part, PartDoubt, Progress, SentHead, abridged};
pub(crate) use ledger::{Handover, Ledger, SharedLedger};
pub use standings::{NotSent, RecordState, RunStandings, Standing, Standings, check};
pub(crate) use standings::{RunName, Sent};
