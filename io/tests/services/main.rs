//! Amazon MSK's IAM, Kerberos and the recipes of `docs/services.md`, on the broker and the KDC that
//! `scripts/services.sh up` started.

#[path = "../support/mod.rs"]
mod support;

mod kerberos;
mod msk;
mod recipes;
mod signatures;
mod site;

use support::real::{Kafka, cluster};
