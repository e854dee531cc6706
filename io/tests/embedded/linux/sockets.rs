//! The options of the producer's own sockets.

use std::fs;
use std::os::fd::BorrowedFd;

use socket2::SockRef;

use super::alone;
use crate::support::*;

/// The send and receive buffer sizes of a producer's connection, as the kernel reports them.
fn buffers(driver: Driver, settings: &[(&str, &str)]) -> (usize, usize) {
    let rig = Rig::on_one_broker(driver, 1);
    let (_producer, topic) = rig.start(settings);
    let large = numbered(0, 500_000);
    outcome(topic.send(Record::new(&large)).unwrap()).unwrap();
    wait_until("one connection is left", || rig.cluster.stats().open_connections() == 1);

    let names = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().file_name());
    let mut sizes = names.filter_map(|name| {
        // SAFETY: the descriptor is only asked about, and if it has been closed that fails.
        #[expect(unsafe_code, reason = "the producer gives no handle on its sockets")]
        let descriptor = unsafe { BorrowedFd::borrow_raw(name.to_str()?.parse().ok()?) };
        let socket = SockRef::from(&descriptor);
        let peer = socket.peer_addr().ok()?.as_socket()?;
        (peer.to_string() == rig.cluster.bootstrap()).then(|| {
            assert!(socket.tcp_nodelay().unwrap() && socket.keepalive().unwrap());
            (socket.send_buffer_size().unwrap(), socket.recv_buffer_size().unwrap())
        })
    });
    sizes.next().unwrap()
}

#[apply(over_both_drivers)]
fn buffer_sizes_reach_the_kernel_and_are_left_to_it_by_default(driver: Driver) {
    alone(|| {
        // Linux doubles them, to cover its own bookkeeping.
        let given = [("send.buffer.bytes", "20000"), ("receive.buffer.bytes", "9000")];
        assert_eq!(buffers(driver, &given), (40_000, 18_000));
        let (send, receive) = buffers(driver, &[]);
        assert!(send > 40_000 && receive > 18_000, "{send}, {receive}");
    });
}
