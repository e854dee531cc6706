//! A process that has run out of file descriptors.

use std::fs::File;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::support::*;

#[apply(over_both_drivers)]
fn the_error_names_the_limit_and_the_producer_recovers(driver: Driver) {
    alone(|| {
        let rig = Rig::on_one_broker(driver, 1);
        let (producer, topic) = rig.start(&[("connections.max.idle.ms", "100")]);
        wait_until("the connections are closed", || rig.cluster.stats().open_connections() == 0);
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: Some(0), ..limit }).unwrap();
        File::open("/dev/null").unwrap_err();

        let delivery = send_to(&topic, 0, 0);
        wait_until("it fails to connect", || producer.status().cause().is_some());
        let cause = producer.status().cause().unwrap().to_owned();
        assert!(cause.contains("ulimit -n"), "{cause}");
        assert!(!cause.contains("bootstrap.servers") && !cause.contains("advertised"), "{cause}");

        setrlimit(Resource::Nofile, limit).unwrap();
        outcome(delivery).unwrap();
    });
}
