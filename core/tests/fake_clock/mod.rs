//! Scripted tests of when the sender acts and how much memory it keeps. They run on a fake clock, so
//! the load of the machine cannot change their results.

mod breakdown;
mod bursts;
mod connections;
mod expiry;
mod filling;
mod fixture;
mod hurrying;
mod kept_standby;
mod leaders;
mod lingering;
mod links;
mod network;
mod recovery;
mod refusals;
mod resolving;
mod sequences;
mod sleeping;
mod standby;
mod strangers;
mod topics;
mod upgrades;
