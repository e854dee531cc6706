//! The service as a process, an HTTP client for it, and what must hold on any cluster.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use openmetrics_parser::prometheus::parse_prometheus;

use crate::Kafka;

pub(crate) const TRACEPARENT: &str = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Service {
    process: Child,
    log: Receiver<String>,
    address: String,
}

/// A request that has been sent.
pub(crate) struct Pending(pub(crate) TcpStream);

impl Service {
    pub(crate) fn start(cluster: &Kafka, delivery_timeout: Duration) -> Self {
        let millis = |duration: Duration| duration.as_millis().to_string();
        let mut process = Command::new(env!("CARGO_BIN_EXE_ingestion"))
            .env_clear()
            .env("LISTEN", "127.0.0.1:0")
            .env("KAFKA_BOOTSTRAP_SERVERS", cluster.bootstrap())
            .env("KAFKA_DELIVERY_TIMEOUT_MS", millis(delivery_timeout))
            .env("KAFKA_REQUEST_TIMEOUT_MS", millis(delivery_timeout / 2))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (tell, log) = mpsc::channel();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines().map_while(Result::ok);
        thread::spawn(move || {
            lines.inspect(|it| println!("{it}")).try_for_each(|it| tell.send(it))
        });
        let mut service = Self { process, log, address: String::new() };
        service.address = service.logs("listening on ");
        service
    }

    /// With a delivery timeout that no test reaches.
    pub(crate) fn patient(cluster: &Kafka) -> Self {
        Self::start(cluster, 2 * PATIENCE)
    }

    /// The rest of the next line of the log that has `phrase`.
    pub(crate) fn logs(&self, phrase: &str) -> String {
        loop {
            if let Some((_, rest)) =
                self.log.recv_timeout(PATIENCE).expect(phrase).split_once(phrase)
            {
                return rest.to_owned();
            }
        }
    }

    pub(crate) fn post(&self, tenant: &str, headers: &[(&str, &str)], body: &str) -> Pending {
        self.request(&format!("POST /tenants/{tenant}/events"), headers, body)
    }

    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        self.request(&format!("GET {path}"), &[], "").answer()
    }

    /// The value of a metric with one series, from a page that Prometheus would take.
    pub(crate) fn metric(&self, name: &str) -> f64 {
        let (code, page) = self.get("/metrics");
        assert!(code == 200 && parse_prometheus(&page).unwrap().families.contains_key(name));
        assert!(!page.contains("topic=\""), "a caller's text has become a label");
        let line = page.lines().find(|line| line.starts_with(&format!("{name}{{"))).unwrap();
        line.rsplit_once(' ').unwrap().1.parse().unwrap()
    }

    pub(crate) fn terminate(&self) {
        let kill = format!("kill -TERM {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        self.logs("finishing the requests");
    }

    pub(crate) fn exit_code(mut self) -> Option<i32> {
        wait_until("it has exited", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap().code()
    }

    fn request(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Pending {
        let headers: String =
            headers.iter().map(|(name, it)| format!("{name}: {it}\r\n")).collect();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = format!("Host: test\r\nConnection: close\r\nContent-Length: {}", body.len());
        stream
            .write_all(format!("{line} HTTP/1.1\r\n{head}\r\n{headers}\r\n{body}").as_bytes())
            .unwrap();
        Pending(stream)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        _ = (self.process.kill(), self.process.wait());
    }
}

impl Pending {
    /// The status code and the body.
    pub(crate) fn answer(mut self) -> (u16, String) {
        // A server that refuses a body unread may reset the connection after its answer.
        let mut bytes = Vec::new();
        let end = self.0.read_to_end(&mut bytes);
        let text = String::from_utf8(bytes).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("{end:?}"));
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
    }

    pub(crate) fn code(self) -> u16 {
        self.answer().0
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Real Kafka outlives a run, so the name is one that it has never seen.
fn new_name(stem: &str) -> String {
    format!("{stem}-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros())
}

pub(crate) fn new_tenant(cluster: &Kafka, stem: &str) -> String {
    let tenant = new_name(stem);
    cluster.create_topic(&format!("events.{tenant}"), 1).unwrap();
    tenant
}

/// Each record of the tenant, as its value and then its headers.
pub(crate) fn stored(cluster: &Kafka, tenant: &str) -> Vec<String> {
    let text = |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap().to_vec()).unwrap();
    let show = |record: &kuring_testkit::Record| {
        let headers = record.headers().map(|(name, value)| format!(" {name}={}", text(value)));
        text(record.value()) + &headers.collect::<String>()
    };
    cluster.records(&format!("events.{tenant}"), 0).unwrap().iter().map(show).collect()
}

/// The cluster creates topics on demand, so this also shows that a caller cannot make it do so.
pub(crate) fn serves_others_while_one_tenants_topic_is_missing(cluster: &Kafka) {
    let (acme, late) = (new_tenant(cluster, "acme"), new_name("late"));
    let service = Service::start(cluster, Duration::from_secs(8));
    wait_until("it is ready", || service.get("/ready").0 == 200);

    let (missing, mut rounds) = (service.post(&late, &[], "too early"), 0);
    let trace = [("traceparent", TRACEPARENT), ("tracestate", "a=1"), ("tracestate", "b=2")];
    thread::scope(|scope| {
        let missing = scope.spawn(|| missing.code());
        while rounds == 0 || !missing.is_finished() {
            assert_eq!(service.post(&acme, &trace, "paid\n").answer(), (200, "1 written\n".into()));
            let (code, problems) = service.get("/ready");
            assert_eq!(code, 200, "{problems}");
            rounds += 1;
            thread::sleep(Duration::from_millis(100));
        }
        assert_eq!(missing.join().unwrap(), 404);
    });
    assert_eq!(service.metric("kuring_records_written_total"), rounds as f64);

    cluster.create_topic(&format!("events.{late}"), 1).unwrap();
    wait_until("the tenant is served", || service.post(&late, &[], "in time").code() == 200);
    service.terminate();
    assert_eq!(service.exit_code(), Some(0), "the failure was answered for");
    let paid = format!("paid traceparent={TRACEPARENT} tracestate=a=1,b=2");
    assert_eq!(stored(cluster, &acme), vec![paid; rounds]);
    assert_eq!(stored(cluster, &late), ["in time"]);
}

/// It stops the cluster's only broker.
pub(crate) fn starts_in_an_outage_and_finishes_its_requests_after_sigterm(cluster: &Kafka) {
    let tenants = ["acme", "zenith"].map(|stem| new_tenant(cluster, stem));
    cluster.stop_broker(1).unwrap();
    let service = Service::patient(cluster);
    let requests = tenants.each_ref().map(|tenant| service.post(tenant, &[], "1\n2\n3"));
    wait_until("all are accepted", || service.metric("kuring_records_pending") == 6.0);
    wait_until("the probe says why", || service.get("/ready").1.contains("cannot be reached"));
    assert_eq!(service.get("/ready").0, 503);

    cluster.start_broker(1).unwrap();
    assert_eq!(requests.map(Pending::code), [200, 200]);
    wait_until("it is ready", || service.get("/ready").0 == 200);

    cluster.pause_broker(1).unwrap();
    let last = service.post(&tenants[0], &[], "4");
    wait_until("it is accepted", || service.metric("kuring_records_pending") == 1.0);
    service.terminate();
    cluster.resume_broker(1).unwrap();
    assert_eq!((last.code(), service.exit_code()), (200, Some(0)));
    assert_eq!(stored(cluster, &tenants[0]), ["1", "2", "3", "4"]);
    assert_eq!(stored(cluster, &tenants[1]), ["1", "2", "3"]);
}
