//! What `kuring metadata` shows, and the steps that fail without real Kafka.

use std::io::Write;
use std::net::TcpListener;
use std::thread;

use crate::support::{Ended, file, kuring, run};
use kuring_testkit::{Cluster, Fault, KafkaVersion, RequestKind, TopicConfig};
use serde_json::{Value, json};

/// Resolvers refuse an empty label without asking anyone.
const UNRESOLVABLE: &str = "no..name:9092";

fn metadata(bootstrap: &str, flags: &str) -> Ended {
    run(&mut kuring(&format!("metadata --bootstrap-server {bootstrap} {flags}")), "")
}

/// For a cluster that answers, however loaded the machine is.
fn patiently(cluster: &Cluster, flags: &str) -> Ended {
    metadata(&cluster.bootstrap(), &format!("--timeout-ms 60000 {flags}"))
}

/// Broker 1 is down, and has left a partition without a leader.
fn limping(version: KafkaVersion) -> (Cluster, Vec<u16>) {
    let cluster = Cluster::builder().brokers(3).version(version).start().unwrap();
    cluster.create_topic_with("orders", &TopicConfig::new(2).replicas(2)).unwrap();
    cluster.create_topic("audit", 1).unwrap();
    cluster.move_leader("audit", 0, 3).unwrap();
    cluster.set_rack(2, "eu\x1b[2J").unwrap();
    cluster.stop_broker_leaderless(1).unwrap();
    let port = |address: &str| address.rsplit_once(':').unwrap().1.parse().unwrap();
    let ports = cluster.bootstrap().split(',').map(port).collect();
    (cluster, ports)
}

#[test]
fn the_tables_show_the_whole_cluster_on_every_release() {
    for version in [KafkaVersion::V2_1, KafkaVersion::V2_8, KafkaVersion::V3_9, KafkaVersion::V4] {
        let (cluster, ports) = limping(version);
        let expected = format!(
            r"CLUSTER                 CONTROLLER
kuringEmbeddedClusterA  2

BROKER  HOST       PORT   RACK
2       127.0.0.1  {:<5}  eu\u{{1b}}[2J
3       127.0.0.1  {:<5}  -

TOPIC   PARTITION  LEADER  REPLICAS  IN-SYNC  OFFLINE
audit   0          3       1,2,3     2,3      1
orders  0          -       1,2       2        1
orders  1          2       2,3       2,3      -
",
            ports[1], ports[2]
        );
        assert_eq!(patiently(&cluster, "").expect(0, &[]).stdout, expected);
        assert_eq!(
            patiently(&cluster, "--topic orders --topic audit").expect(0, &[]).stdout,
            expected
        );
    }
}

#[test]
fn json_has_the_named_topics_and_asking_leaves_no_trace() {
    let (cluster, ports) = limping(KafkaVersion::V4);
    let flags =
        "--json --topic orders --topic absent --command-property allow.auto.create.topics=true";
    let ended = patiently(&cluster, flags).expect(1, &["kuring: topic absent does not exist\n"]);
    let expected = json!({
        "cluster_id": cluster.cluster_id(),
        "controller": 2,
        "brokers": [
            { "id": 2, "host": "127.0.0.1", "port": ports[1], "rack": "eu\x1b[2J" },
            { "id": 3, "host": "127.0.0.1", "port": ports[2], "rack": null },
        ],
        "topics": [
            { "name": "absent", "partitions": [], "error": { "step": null, "message": "topic absent does not exist" } },
            { "name": "orders", "error": null, "partitions": [
                { "partition": 0, "leader": null, "replicas": [1, 2], "in_sync_replicas": [2], "offline_replicas": [1] },
                { "partition": 1, "leader": 2, "replicas": [2, 3], "in_sync_replicas": [2, 3], "offline_replicas": [] },
            ] },
        ],
    });
    assert_eq!(ended.stdout.parse::<Value>().unwrap(), expected);
    assert!(cluster.leader("absent", 0).is_err());
    assert!(
        (1..=3).all(|broker| cluster.stats().requests(broker, RequestKind::InitProducerId) == 0)
    );
}

#[test]
fn the_furthest_step_of_any_address_is_named() {
    let stopped = Cluster::start(1).unwrap();
    stopped.stop_broker(1).unwrap();
    let frozen = Cluster::start(1).unwrap();
    frozen.pause_broker(1).unwrap();
    let (refusing, silent) = (stopped.bootstrap(), frozen.bootstrap());
    for (bootstrap, step, texts) in [
        (UNRESOLVABLE, "DNS", &["no..name:9092 cannot be resolved"][..]),
        (&refusing, "TCP", &[&refusing, "refused"]),
        (&format!("{UNRESOLVABLE},{refusing}"), "TCP", &["cannot be resolved", "refused"]),
        (&silent, "Kafka", &["by the deadline"]),
    ] {
        let verdict = format!("kuring: failed at the {step} step: ");
        let ended = metadata(bootstrap, "--timeout-ms 200 --json").expect(1, texts);
        let error = &ended.stdout.parse::<Value>().unwrap()["error"];
        assert_eq!(error["step"], step);
        let last_line = format!("{verdict}{}\n", error["message"].as_str().unwrap());
        assert!(ended.stderr.ends_with(&last_line), "{ended:?}");
    }
}

#[test]
fn a_peer_that_does_not_speak_tls_fails_at_that_step() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let server = thread::spawn(move || {
        let mut socket = listener.accept().unwrap().0;
        socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        socket
    });
    let flags = "--timeout-ms 60000 --command-property security.protocol=SSL";
    metadata(&address, flags).expect(1, &["failed at the TLS step", "did not answer in TLS"]);
    server.join().unwrap();
}

#[test]
fn a_broker_without_sasl_fails_at_that_step() {
    let config = file(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=a\nsasl.password=b",
    );
    let flags = format!("--command-config {}", config.path().display());
    patiently(&crate::support::cluster(), &flags)
        .expect(1, &["failed at the SASL step", "offers no SASL"]);
}

#[test]
fn a_forbidden_topic_does_not_hide_the_others() {
    const TOPIC_AUTHORIZATION_FAILED: i16 = 29;
    let cluster = crate::support::cluster();
    let refusal = Fault::error(TOPIC_AUTHORIZATION_FAILED).on(RequestKind::Metadata);
    cluster.inject(refusal.topic("secret").times(usize::MAX)).unwrap();
    let ended = patiently(&cluster, "--topic secret --topic events")
        .expect(1, &["failed at the authorization step: topic secret"]);
    assert!(ended.stdout.contains("\nevents  0 ") && !ended.stdout.contains("secret"), "{ended:?}");
}

#[test]
fn what_cannot_be_asked_is_not_blamed_on_a_step() {
    let cluster = crate::support::cluster();
    let ended = patiently(&cluster, "--topic a/b").expect(1, &["a/b"]);
    assert!(!ended.stderr.contains("step"), "{ended:?}");
}

#[test]
fn the_settings_of_a_transactional_producer_do_not_fence_it() {
    let cluster = crate::support::cluster();
    let builder = kuring::Producer::builder(cluster.bootstrap()).transactional_id("t");
    let producer = builder.build_transactional().unwrap();
    let (topic, transaction) = (producer.topic("events").unwrap(), producer.begin().unwrap());
    transaction.send(&topic, kuring::Record::new("a")).unwrap();
    let ended = patiently(&cluster, "--command-property transactional.id=t").expect(0, &[]);
    assert!(ended.stdout.contains("\nevents  0 "), "{ended:?}");
    transaction.commit().unwrap();
    assert!(producer.list_topics().unwrap().contains_key("events"));
}
