//! The types that users see: records, outcomes, errors, offsets and the cluster's description.
//!
//! This folder may use `base` and `protocol`.

pub mod cluster;
pub mod error;
pub mod failed_record;
pub mod in_place;
pub mod offsets;
pub mod outcome;
pub mod prepared;
pub mod record;
pub(crate) mod unheard;
