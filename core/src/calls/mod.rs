//! The user's calls that wait on the sender, apart from those of transactions.
//!
//! Each part owns its waiting calls and answers them by their deadlines, because only the sender knows
//! what was in the way. They read the components through a [`Diagnosis`](crate::status::Diagnosis).

mod backpressure;
mod flushes;
mod lookups;
mod waitlist;

pub(crate) use backpressure::Backpressure;
pub(crate) use flushes::{Close, Flushes};
pub(crate) use lookups::{Lookups, Want};
