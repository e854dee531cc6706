//! TLS and SASL in the turns of a host's own loop.

use std::time::Duration;

use crate::case::*;

#[apply(over_both_drivers)]
fn a_driven_producer_logs_in_over_tls_in_each_kind_of_loop(driver: Driver) {
    let case = Case::new(driver);
    let settings = [(PLAIN[0].0, "SCRAM-SHA-512"), PLAIN[1], PLAIN[2], ("metadata.wait", "false")];
    let mut reported = Vec::new();
    for kind in Host::kinds() {
        let (producer, turns) = case.to(Listener::SaslTls, &settings).build_driven().unwrap();
        let mut host = kind(turns);
        for len in [100, 400_000, 100] {
            let value = numbered(reported.len() as u64, len);
            let mut delivery = producer.try_send(&case.topic, Record::new(&value)).unwrap();
            host.run_until("it has an outcome", || delivery.wait_timeout(Duration::ZERO).is_some());
            reported.push(outcome(delivery).unwrap());
        }
    }
    case.assert_log_holds(&reported);
    assert_eq!(case.logs.warnings(), [""; 0]);
}
