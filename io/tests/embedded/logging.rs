//! What an operator is told through `tracing`.

use crate::support::*;

#[test]
fn an_unreachable_address_is_named_once_however_often_it_is_tried() {
    let logs = Logs::capture();
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    rig.cluster.stop_broker(1).unwrap();
    let producer = rig.driver.build(rig.builder(&[("reconnect.backoff.ms", "1")]));
    logs.wait_for(&[&rig.cluster.bootstrap(), "refused", "bootstrap.servers"]);
    std::thread::sleep(MOMENT);
    rig.cluster.start_broker(1).unwrap();
    producer.cluster().unwrap();
    assert_eq!((logs.warnings().len(), logs.count(&["connected to", "again"])), (1, 1));
}
