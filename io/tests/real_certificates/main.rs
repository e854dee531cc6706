//! kuring, the Java producer and kcat try the certificates, keys and stores of `cases.txt`, on one
//! real broker that has a listener for each certificate. The program starts and stops that broker.
//!
//! The odd host names exist only in a file that nss_wrapper reads, where each is loopback.

#[path = "../support/mod.rs"]
mod support;

mod table;

use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use support::real::{Kafka, cluster};
use support::{Driver, Record, alone_after};
use table::{Case, Client, Listener, Settings};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real_certificates");
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka.sh");
const TOPIC: &str = "certificates";

/// Why no record was written, if none was.
type Verdict = Result<(), String>;

#[test]
fn kuring_connects_where_java_and_kcat_do() {
    let (cases, listeners) = table::read();
    let hosts = tempfile::NamedTempFile::new().unwrap();
    let names = listeners.iter().map(|listener| listener.host.trim_end_matches('.').to_lowercase());
    let names = names.filter(|name| name.contains(char::is_alphabetic));
    fs::write(&hosts, names.map(|name| format!("127.0.0.1 {name}\n")).collect::<String>()).unwrap();
    let resolve_here = |command: &mut Command| {
        command.env("LD_PRELOAD", "libnss_wrapper.so").env("NSS_WRAPPER_HOSTS", hosts.path());
    };
    alone_after(resolve_here, || {
        let libraries = fs::read_to_string("/proc/self/maps").unwrap();
        assert!(libraries.contains("libnss_wrapper"), "install libnss-wrapper");
        let folder = tempfile::tempdir().unwrap();
        run(Command::new(format!("{HERE}/make.sh")).arg(folder.path()));
        let _broker = Broker::start(&listeners, folder.path());
        cluster().create_topic(TOPIC, 1).unwrap();
        let surprises = [Client::Java, Client::Kcat].map(|c| compare(c, &cases, folder.path()));
        assert!(surprises.iter().all(Vec::is_empty), "{}", surprises.concat().join("\n"));
    });
}

/// Returns each verdict that is not the table's.
fn compare(client: Client, cases: &[Case], folder: &Path) -> Vec<String> {
    let cases: Vec<_> = cases.iter().filter_map(|c| Some((c, c.expected(client)?))).collect();
    let settings: Vec<_> = cases.iter().map(|(case, _)| case.settings(client, folder)).collect();
    let theirs = match client {
        Client::Java => with_java(&settings, folder),
        Client::Kcat => settings.iter().map(with_kcat).collect(),
    };
    assert_eq!(theirs.len(), cases.len());
    let mut surprises = Vec::new();
    for (((case, expected), settings), theirs) in cases.iter().zip(&settings).zip(theirs) {
        let ours = with_kuring(settings);
        println!("{}\n    {client:?}: {theirs:?}\n    kuring: {ours:?}", case.line);
        if [theirs.is_ok(), ours.is_ok()] != *expected {
            surprises
                .push(format!("{}\n    {client:?}: {theirs:?}\n    kuring: {ours:?}", case.line));
        }
    }
    println!("{} cases beside {client:?}", cases.len());
    surprises
}

fn with_kuring(settings: &Settings) -> Verdict {
    let builder = Driver::io_uring().builder("", &[]).set_all(settings);
    let written = builder
        .max_block(Duration::from_secs(20))
        .build()
        .and_then(|producer| producer.send(TOPIC, Record::new("kuring"))?.wait());
    written.map(drop).map_err(|error| {
        let said = format!("{error} {error:?}");
        assert!(!said.contains("-secret"), "{said}");
        let is_refusal = [kuring::ErrorKind::Config, kuring::ErrorKind::Authentication];
        assert!(is_refusal.contains(&error.kind()), "{settings:?}: {error}");
        error.to_string()
    })
}

fn with_java(cases: &[Settings], folder: &Path) -> Vec<Verdict> {
    let line = |settings: &Settings| {
        let pairs = settings.iter().map(|(key, value)| format!("{key}={value} "));
        pairs.collect::<String>() + "max.block.ms=20000\n"
    };
    let file = folder.join("java-cases");
    fs::write(&file, cases.iter().map(line).collect::<String>()).unwrap();
    let source = format!("{HERE}/WriteOne.java");
    let output = run(Command::new(SCRIPT).args(["tool", &source]).arg(file).arg(TOPIC));
    let verdict = |line: &str| if line == "yes" { Ok(()) } else { Err(line.to_owned()) };
    String::from_utf8_lossy(&output.stdout).lines().map(verdict).collect()
}

fn with_kcat(settings: &Settings) -> Verdict {
    let mut command = Command::new("kcat");
    command.args(["-P", "-t", TOPIC, "-X", "message.timeout.ms=20000"]);
    for (key, value) in settings {
        command.args(["-X", &format!("{key}={value}")]);
    }
    // The file is the record.
    let output = command.arg(format!("{HERE}/make.sh")).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    output.status.success().then_some(()).ok_or_else(|| said.lines().take(1).collect())
}

#[track_caller]
fn run(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output
}

struct Broker;

impl Broker {
    fn start(listeners: &[Listener], folder: &Path) -> Self {
        let (base, folder) = (table::base_port(), folder.display());
        let plain = format!("PLAINTEXT://127.0.0.1:{}", base + 10);
        let mut bound = format!("listeners={plain},CONTROLLER://127.0.0.1:{base}");
        let mut advertised = format!("advertised.listeners={plain}");
        let mut protocols =
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT".to_owned();
        let mut settings = vec![
            "num.network.threads=1".to_owned(),
            "connection.failed.authentication.delay.ms=0".to_owned(),
            "ssl.keystore.password=store-secret".to_owned(),
            "ssl.truststore.type=PEM".to_owned(),
            format!("ssl.truststore.location={folder}/ca.crt"),
        ];
        for Listener { certificate, host, client_auth, port } in listeners {
            let address = if host.starts_with('[') { host } else { "127.0.0.1" };
            bound += &format!(",L{port}://{address}:{port}");
            advertised += &format!(",L{port}://{host}:{port}");
            protocols += &format!(",L{port}:SSL");
            settings.extend([
                format!("listener.name.l{port}.ssl.keystore.location={folder}/{certificate}.p12"),
                format!("listener.name.l{port}.ssl.client.auth={client_auth}"),
            ]);
        }
        run(Command::new(SCRIPT).args(["up", "1", &bound, &advertised, &protocols]).args(settings));
        Self
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        drop(Command::new(SCRIPT).arg("down").status());
    }
}
