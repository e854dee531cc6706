//! Producers on one buffer file are killed with SIGKILL. `real_kills` does the same on real Kafka.

use std::time::Duration;

use kuring_testkit::Fault;

use crate::killing::{self, Killer};
use crate::support::*;

#[test]
fn every_accepted_record_is_in_the_log_once_and_in_order() {
    if killing::serves_as_child() {
        return;
    }
    let rig = Rig::with_topic(Driver::POLL, killing::topic_config());
    let mut killer = Killer::new(&rig, 1);
    for round in 0..12 {
        // Late answers leave more batches written and not yet acknowledged when the kill comes.
        rig.cluster.inject(Fault::delay(Duration::from_millis(10)).times(20)).unwrap();
        rig.cluster.move_leader(&rig.topic, round % 4, round % 3 + 1).unwrap();
        killer.kill_one();
    }
    let tally = killer.audit();
    assert!(tally.recovered > 0, "no kill left a record in the file");
    assert_eq!(tally.unknown, 0);
}
