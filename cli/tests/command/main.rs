//! The command, on the embedded cluster. These tests are one program, so that they are linked once.

#[path = "../serving/mod.rs"]
mod serving;
#[path = "../support/mod.rs"]
mod support;

mod buffer;
mod buffered;
mod config_files;
mod failed_file;
mod help;
mod interrupt;
mod kcat;
mod metadata;
mod mock;
mod perf;
mod produce;
mod sloppy;
mod targets;
mod terminal;
