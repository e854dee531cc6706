//! Transactions.

use super::DefaultValue::{Described, Value};
use super::Setting;
use crate::config::parse::int_millis;

/// The default client id is this with a prefix, and has a length of two bytes.
const ID_LEN_MAX: usize = 32_000;

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "transactional.id",
        default: Described("none"),
        apply: |c, v| id(v).map(|v| c.transactional_id = Some(v)),
        help: "The name under which a producer's transactions outlive its process. Starting a \
               producer fences every earlier one of that name. It needs idempotence, and in Rust \
               `Builder::build_transactional`. Empty is none, as in librdkafka.",
    },
    Setting {
        key: "transaction.timeout.ms",
        default: Value("60000"),
        apply: |c, v| int_millis(v, 1).map(|v| c.transaction_timeout = v),
        help: "How long after a transaction's first write the coordinator aborts it. At most the \
               broker's `transaction.max.timeout.ms`.",
    },
];

fn id(text: &str) -> Result<String, String> {
    let is_valid = (1..=ID_LEN_MAX).contains(&text.len());
    is_valid
        .then(|| text.to_owned())
        .ok_or_else(|| format!("expected a name of 1 to {ID_LEN_MAX} bytes"))
}
