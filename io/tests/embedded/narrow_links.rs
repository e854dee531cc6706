//! A real socket whose peer reads slowly.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::Duration;

use kuring_testkit::internal::with_model;
use socket2::SockRef;

use crate::support::*;

const CHUNK_LEN: usize = 8 << 10;

/// Passes requests on at about 200 KB a second, and answers at once.
fn relay(mut client: TcpStream, broker: &str) -> io::Result<()> {
    // A small buffer leaves the backlog in the producer's socket, as a narrow link does.
    SockRef::from(&client).set_recv_buffer_size(8 * CHUNK_LEN)?;
    let mut server = TcpStream::connect(broker)?;
    let (mut answers, mut asker) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut answers, &mut asker));
    let mut chunk = [0; CHUNK_LEN];
    while let Ok(len @ 1..) = client.read(&mut chunk) {
        server.write_all(&chunk[..len])?;
        thread::sleep(Duration::from_millis(40));
    }
    server.shutdown(Shutdown::Both)
}

#[apply(over_both_drivers)]
fn a_request_that_takes_longer_than_the_timeout_to_leave_is_sent_once(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let broker = rig.cluster.bootstrap();
    with_server(
        |client| relay(client, &broker),
        |address, _| {
            let advertised = address.parse().unwrap();
            with_model(&rig.cluster, |model, _| model.set_address(1, advertised)).unwrap();
            let (producer, topic) = rig.start(&[("request.timeout.ms", "3000")]);
            outcome(topic.send(Record::new(&numbered(0, 1_000_000))).unwrap()).unwrap();
            assert_eq!(producer.metrics().traffic.records_retried, 0);
        },
    );
}
