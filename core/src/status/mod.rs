//! Judging how the producer is doing, from what its components know.
//!
//! Everything here only reads the components. It writes the status that `Producer::status` shows, and
//! the marks by which keyless records avoid a broker.

mod availability;
mod diagnosis;
mod health;
mod topics;

pub(crate) use availability::Availability;
pub(crate) use diagnosis::Diagnosis;
pub(crate) use health::Health;
