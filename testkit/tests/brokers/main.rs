//! The embedded cluster and its model. These tests are one program, so that they are linked once.

#[path = "../support/mod.rs"]
mod support;

mod batch_reader;
mod cluster;
mod faults;
mod logins;
mod model;
mod topology;
mod transactions;
