//! Java's producer, kcat and kuring are given the same settings, on the real Kafka that
//! `KAFKA_SECURE=1 scripts/kafka.sh up 2 broker.rack=rack-%N` starts.

#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use kuring::Builder;
use kuring_testkit::internal::Listener;
use support::real::{Kafka, cluster};
use support::*;

const REFUSED: &str = "refused";
const PROVIDERS: &str = "config.providers=env,file,dir;\
    config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider;\
    config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider;\
    config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider";

/// Java or kcat writes with each of these.
const TAKEN: &[&str] = &[
    "sasl.kerberos.service.name=kafka;sasl.mechanism=GSSAPI",
    "bootstrap.servers=localhost:SASL;security.protocol=SASL_PLAINTEXT;sasl.mechanism=PLAIN;\
     sasl.username=app;sasl.password=app-secret;sasl.kerberos.service.name=kafka",
    "ssl.truststore.location=/missing;ssl.truststore.type=BCFKS",
    "security.protocol=plaintext;sasl.jaas.config=unfinished",
    "schema.registry.url=http://localhost;basic.auth.user.info=a:b",
    "producer.acks=0;producer.security.protocol=SSL;key.converter=a",
    "node.id=1;log.dirs=/missing;message.max.bytes=10;ssl.client.auth=required",
    "application.id=a;processing.guarantee=exactly_once_v2",
    "block.on.buffer.full=true;metadata.fetch.timeout.ms=1",
    "max.request.size=5000;message.max.bytes=10",
    "linger.ms=1;queue.buffering.max.ms=2",
    "request.required.acks=0;acks=all",
    "metadata.max.age.ms=60000;topic.metadata.refresh.interval.ms=20000",
    "enable.idempotence=1",
    "enable.idempotence=F",
    "batch.size=0x1000;retry.backoff.ms=250.0",
    "delivery.timeout.ms=0",
    "delivery.timeout.ms=20000",
    "delivery.timeout.ms=20000;request.timeout.ms=25000",
    "topic.compression.codec=inherit",
    "compression.type=GZIP;acks=ALL",
    "transactional.id=",
    "client.software.name=ours;client.software.version=1",
    "enable.sparse.connections=false;metadata.request.timeout.ms=60000",
    "buffer.memory=1024;batch.size=200",
    "queue.buffering.max.kbytes=1",
    "client.rack=rack-1;bootstrap.resolve.timeout.ms=30000",
    "bootstrap.servers=:PORT",
    "bootstrap.servers=plaintext://localhost:PORT/path",
    "bootstrap.servers=localhost:PORT/",
    "bootstrap.servers=127.0.1:TLS;security.protocol=SSL;ssl.truststore.type=PEM;\
     ssl.truststore.location=AUTHORITY;client.dns.lookup=resolve_canonical_bootstrap_servers_only",
];

/// Neither writes with any of these.
const REFUSED_BY_ALL: &[&str] = &[
    "enable.idempotence=yes",
    "acks=2",
    "security.protocol=",
    "buffer.memory=100",
    "delivery.timeout.ms=50;linger.ms=50",
    "enable.idempotence=true;max.in.flight.requests.per.connection=6",
    "partitioner.rack.aware=true",
    "bootstrap.resolve.timeout.ms=-1",
    "bootstrap.servers=localhost:MISNAMED;security.protocol=SSL;ssl.truststore.type=PEM;\
     ssl.truststore.location=AUTHORITY;client.dns.lookup=resolve_canonical_bootstrap_servers_only",
];

/// Each broker leads two partitions: broker 1 the even ones.
fn start() -> Rig {
    let rig = Rig::without_topic(cluster(), Driver::POLL);
    let leaders: [&[i32]; 4] = [&[1], &[2], &[1], &[2]];
    rig.cluster.create_topic_on(&rig.topic, &leaders, &TopicConfig::new(4)).unwrap();
    rig
}

/// `KEY=VALUE` entries. A later one replaces an earlier one in all three clients.
fn entries(rig: &Rig, case: &str) -> Vec<String> {
    let port = |listener| format!(":{}", rig.cluster.port_of(listener));
    let authority = rig.cluster.certificates().unwrap().join("ca.crt");
    let case = case
        .replace(":PORT", &port(Listener::Plain))
        .replace(":SASL", &port(Listener::Sasl))
        .replace(":TLS", &port(Listener::Tls))
        .replace(":MISNAMED", &port(Listener::Misnamed))
        .replace("AUTHORITY", authority.to_str().unwrap());
    let usual = format!("bootstrap.servers={};client.id=ours", rig.cluster.bootstrap());
    usual.split(';').chain(case.split(';')).map(String::from).collect()
}

/// For each case, [`REFUSED`] or the client id and the partitions that `count` records went to.
fn by_java(rig: &Rig, count: usize, cases: &[impl AsRef<str>]) -> Vec<String> {
    let folder = env!("CARGO_MANIFEST_DIR");
    let mut java = Command::new(format!("{folder}/../scripts/kafka.sh"));
    java.args(["tool", &format!("{folder}/tests/real_settings/TrySettings.java")]);
    let line = |case| format!("{}\t{count}\t{}\n", rig.topic, entries(rig, case).join("\t"));
    let input: String = cases.iter().map(AsRef::as_ref).map(line).collect();
    let said = run(&mut java, &input).expect("Java did not run");
    assert_eq!(said.lines().count(), cases.len(), "{said}");
    said.lines().map(String::from).collect()
}

fn by_kuring(rig: &Rig, count: usize, case: &str) -> Result<String, Error> {
    let entries = entries(rig, case);
    let producer = entries.iter().filter_map(|entry| entry.split_once('='));
    let producer = producer.collect::<Builder>().build()?;
    let write = |_| Ok(outcome(producer.send(&rig.topic, Record::new(&[0; 8]))?)?.partition());
    let partitions = (0..count).map(write).collect::<Result<BTreeSet<_>, Error>>()?;
    Ok(format!("{} {:?}", producer.metrics().client_id, Vec::from_iter(partitions)))
}

fn kcat_writes(rig: &Rig, case: &str) -> bool {
    let mut kcat = Command::new("kcat");
    kcat.args(["-P", "-F", "/dev/null", "-t", &rig.topic, "-X", "message.timeout.ms=30000"]);
    kcat.args(entries(rig, case).iter().flat_map(|entry| ["-X", entry]));
    run(kcat.stderr(Stdio::null()), "record\n").is_some()
}

/// What the program printed, if it succeeded.
fn run(command: &mut Command, input: &str) -> Option<String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // A program that refuses its arguments may be gone already.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

#[test]
fn kuring_writes_where_java_or_kcat_does() {
    let (rig, cases) = (start(), [TAKEN, REFUSED_BY_ALL].concat());
    let mut wrong = Vec::new();
    for (case, java) in cases.iter().zip(by_java(&rig, 1, &cases)) {
        let (java, kcat, ours) =
            (java != REFUSED, kcat_writes(&rig, case), by_kuring(&rig, 1, case));
        println!("Java {java:5} kcat {kcat:5} kuring {:5} {case}", ours.is_ok());
        if [java || kcat, ours.is_ok()] != [TAKEN.contains(case); 2] {
            wrong.push((case, ours));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_reference_stands_for_what_it_does_in_java_or_else_is_an_error() {
    let (rig, folder) = (start(), tempfile::tempdir().unwrap());
    let at = folder.path().display();
    fs::create_dir(folder.path().join("open")).unwrap();
    fs::write(folder.path().join("db"), "user = first\nwith\\:colon=${env:HOME}").unwrap();
    fs::write(folder.path().join("open/name"), "second\n").unwrap();
    std::os::unix::fs::symlink(folder.path().join("db"), folder.path().join("open/link")).unwrap();
    let allowlist = "config.providers.env.param.allowlist.pattern";
    let only_open = format!(
        "config.providers.file.param.allowed.paths={at}/open;config.providers.dir.param.allowed.paths={at}/open"
    );
    let resolved = [
        "a-${env:CARGO_PKG_NAME}-${env::CARGO_PKG_NAME}".to_owned(),
        format!("${{env:CARGO_PKG_NAME}};{allowlist}=CARGO_.*"),
        format!("${{file:{at}/db:user}}"),
        format!("${{file:{at}/db:with:colon}}"),
        format!("${{dir:{at}/open:name}};{only_open}"),
        "${POD}".to_owned(),
    ];
    let unresolved = [
        "${env:KURING_UNSET}".to_owned(),
        "${other:a}".to_owned(),
        "${env:CARGO_PKG_NAME:default}".to_owned(),
        format!("${{env:CARGO_PKG_NAME}};{allowlist}=CARGO"),
        format!("${{file:{at}/db:missing}}"),
        format!("${{file:{at}/missing:user}}"),
        format!("${{file:{at}/open/../db:user}};{only_open}"),
        format!("${{file:{at}/open/link:user}};{only_open}"),
        format!("${{dir:{at}:open/name}}"),
        format!("${{dir:{at}:db}};{only_open}"),
    ];
    let ids = || resolved.iter().chain(&unresolved);
    let cases: Vec<_> = ids().map(|id| format!("{PROVIDERS};client.id={id}")).collect();
    for ((id, case), java) in ids().zip(&cases).zip(by_java(&rig, 0, &cases)) {
        let ours = by_kuring(&rig, 0, case);
        println!("{id}\n    Java: {java}\n    kuring: {ours:?}");
        if resolved.contains(id) {
            assert_eq!(ours.unwrap(), java);
        } else {
            let as_written = format!("{} []", id.split(';').next().unwrap());
            assert!([REFUSED, &as_written].contains(&&*java), "{id}: {java}");
            assert_error(&ours.unwrap_err(), ErrorKind::Config, &["cannot be resolved"]);
        }
    }
}

#[test]
fn keyless_records_go_to_the_partitions_that_javas_go_to() {
    let rig = start();
    let expected = [
        ("client.rack=rack-1", "[0, 2]"),
        ("client.rack=rack-2", "[1, 3]"),
        ("client.rack=rack-2;partitioner.adaptive.partitioning.enable=false", "[1, 3]"),
        ("client.rack=elsewhere", "[0, 1, 2, 3]"),
        ("client.rack=rack-1;partitioner.rack.aware=false", "[0, 1, 2, 3]"),
    ];
    let cases = expected
        .map(|(case, _)| format!("linger.ms=0;batch.size=1;partitioner.rack.aware=true;{case}"));
    for ((case, java), (_, used)) in cases.iter().zip(by_java(&rig, 100, &cases)).zip(expected) {
        let ours = by_kuring(&rig, 100, case).unwrap();
        println!("{case}: Java {java}, kuring {ours}");
        assert_eq!([java, ours], [(); 2].map(|()| format!("ours {used}")), "{case}");
    }
}
