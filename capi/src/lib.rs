//! The C interface. `include/kuring.h` is generated from these files, comments included.
//!
//! Every function has one contract, which the header states: each pointer is null, or is valid for
//! its type and length throughout the call, and a handle came from this library and is not freed.
#![allow(unsafe_code, non_camel_case_types, clippy::missing_safety_doc)]

mod logging;
mod outcome;
mod pointers;
mod producer;
mod record;
mod status;
mod topic;
mod transaction;

pub use logging::*;
pub use outcome::*;
pub use producer::*;
pub use record::*;
pub use status::*;
pub use topic::*;
pub use transaction::*;
