//! Holds real Kafka to the embedded cluster's rules for transactions.

mod support;

use kuring_testkit::internal::RealKafka;
use support::transactor::Kafka;
use support::{SCRIPT, transaction_rules};

fn kafka() -> Kafka {
    Kafka::Real(RealKafka::attach(SCRIPT).unwrap())
}

#[test]
fn answers_as_the_embedded_cluster_does() {
    transaction_rules::check(&kafka(), &transaction_rules::ALL);
}

#[test]
#[ignore = "takes 32,000 requests for each protocol; `.ci/full epochs` runs it"]
fn gives_a_new_id_when_the_epochs_run_out() {
    transaction_rules::check(&kafka(), &[("exhaustion", transaction_rules::exhaustion)]);
}
