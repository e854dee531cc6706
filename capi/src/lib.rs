//! The C interface. `include/kuring.h` is generated from these files, comments included.
//!
//! Every function has one contract, which the header states: each pointer is null, or is valid for
//! its type and length throughout the call, and a handle came from this library and is not freed.
#![allow(unsafe_code, non_camel_case_types, clippy::missing_safety_doc)]

mod bearer;
mod builder;
mod burst;
mod claim;
mod context;
mod driver;
mod health;
mod logging;
mod mark;
mod metrics;
mod outcome;
mod pointers;
mod producer;
mod queue;
mod record;
mod recovered;
mod status;
mod text;
mod threads;
mod topic;
mod transaction;
mod version;

pub use bearer::*;
pub use builder::*;
pub use burst::*;
pub use claim::*;
pub use context::*;
pub use driver::*;
pub use health::*;
pub use logging::*;
pub use mark::*;
pub use metrics::*;
pub use outcome::*;
pub use producer::*;
pub use queue::*;
pub use record::*;
pub use recovered::*;
pub use status::*;
pub use threads::*;
pub use topic::*;
pub use transaction::*;
pub use version::*;
