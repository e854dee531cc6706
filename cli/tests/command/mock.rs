//! `kuring mock`, as another program's test would use it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use crate::serving::Mock;
use crate::support::{kuring, run};
use kuring::{ErrorKind, Producer, Record};
use kuring_testkit::Cluster;

#[test]
fn it_has_the_brokers_and_topics_asked_for() {
    let mock = Mock::start("--brokers 3 --topic orders:6 --topic audit --partitions 2");
    assert_eq!(mock.bootstrap.split(',').count(), 3);
    let producer = Producer::builder(&mock.bootstrap).build().unwrap();
    let partitions = |topic| producer.partitions_for(topic).unwrap().len();
    assert_eq!(["orders", "audit", "new"].map(partitions), [6, 2, 2]);
    assert_eq!(producer.cluster().unwrap().brokers.len(), 3);
}

#[test]
fn either_signal_stops_it_with_its_counts() {
    for (signal, flags) in [("INT", ""), ("TERM", "--count-only")] {
        let mock = Mock::start(flags);
        let producer = Producer::builder(&mock.bootstrap).build().unwrap();
        for _ in 0..2 {
            producer.send("events", Record::new("a")).unwrap().wait().unwrap();
        }
        // The producer is still connected. A batch is 61 bytes of header and 8 of record.
        assert_eq!(
            mock.stop(signal).0,
            "records=2 batches=2 bytes=138 duplicates=0 commits=0 aborts=0 refused_batches=0 \
             refused_requests=0\n"
        );
    }
}

#[test]
fn topics_need_not_be_created_on_first_use() {
    let mock = Mock::start("--no-auto-create");
    let producer = Producer::builder(&mock.bootstrap).set("max.block.ms", 300).build().unwrap();
    crate::support::wait_for("the broker's answer", || {
        let error = producer.partitions_for("new").unwrap_err();
        error.kind() == ErrorKind::TimedOut && error.broker_code() == Some(3)
    });
}

#[test]
fn brokers_take_the_port_given_and_the_next() {
    let port_of = |cluster: Cluster| cluster.bootstrap().rsplit_once(':')?.1.parse::<u16>().ok();
    let hold_two = |_| {
        let port = port_of(Cluster::start(1).unwrap())?;
        Some((Cluster::builder().port(port).brokers(2).start().ok()?, port))
    };
    let (holder, port) = (0..100).find_map(hold_two).unwrap();
    // A stopped broker keeps its port from other tests, yet lets the mock listen on it.
    (1..=2).for_each(|broker| holder.stop_broker(broker).unwrap());
    let mock = Mock::start(&format!("--port {port} --brokers 2"));
    assert_eq!(mock.bootstrap, format!("127.0.0.1:{port},127.0.0.1:{}", port + 1));
    let cluster = Producer::builder(&mock.bootstrap).build().unwrap().cluster().unwrap();
    assert!(cluster.brokers.iter().map(|broker| broker.port).eq([port, port + 1]));
}

#[test]
fn a_request_that_it_does_not_serve_is_named() {
    let mock = Mock::start("");
    let mut socket = TcpStream::connect(&mock.bootstrap).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let list_groups = [0, 0, 0, 10, 0, 16, 0, 0, 0, 0, 0, 1, 0, 0];
    socket.write_all(&list_groups).unwrap();
    assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    let (counts, stderr) = mock.stop("TERM");
    assert!(counts.ends_with(" refused_requests=1\n"), "{counts}");
    assert!(stderr.contains("refused: ") && stderr.contains("API key 16"), "{stderr}");
}

#[test]
fn what_cannot_start_says_why_and_prints_no_address() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = format!("--port {}", listener.local_addr().unwrap().port());
    for (flags, code, text) in [
        (&*taken, 1, "choose another port"),
        ("--port 65535 --brokers 2", 1, "would need port 65536"),
        ("--topic a/b", 1, "\"a/b\""),
        ("--topic twice --topic twice", 1, "\"twice\""),
        ("--topic orders:many", 2, "1 to 100000 partitions"),
        ("--partitions 0", 2, "1 to 100000 partitions"),
        ("--brokers 0", 2, "1..=100"),
    ] {
        assert_eq!(run(&mut kuring(&format!("mock {flags}")), "").expect(code, &[text]).stdout, "");
    }
}
