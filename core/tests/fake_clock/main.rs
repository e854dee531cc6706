//! When the sender does things, and how much it keeps, on a clock that no loaded machine can upset.

mod breakdown;
mod connections;
mod expiry;
mod leaders;
mod lingering;
mod links;
mod recovery;
mod refusals;
mod rig;
mod sleeping;
mod standby;
mod strangers;
mod topics;
mod upgrades;
