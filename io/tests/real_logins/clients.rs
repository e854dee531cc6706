//! Runs each client against one token endpoint and one broker, and records what it sends to both.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::ServerConfig;
use tempfile::TempDir;

use crate::case::*;
use crate::observed::Observed;
use crate::proxy::with_proxy;
use crate::token_endpoint::with_endpoint;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[derive(Clone, Copy, Debug)]
pub(crate) enum Client {
    Kuring,
    Java,
    Kcat,
}

pub(crate) struct Comparison<'a> {
    pub(crate) case: &'a Case,
    pub(crate) peer: Client,
    /// `PROXY` in them is the port of a proxy.
    pub(crate) java_options: String,
    /// The endpoint's TLS, and where its answer has the token.
    pub(crate) tls: Option<Arc<ServerConfig>>,
    pub(crate) token_field: &'static str,
    /// A status and a location, with which the endpoint answers. `OTHER` is a second endpoint's URL.
    /// Without that, it answers so only once.
    pub(crate) redirect: Option<(u16, &'static str)>,
    folder: TempDir,
    java: Child,
    java_answers: BufReader<ChildStdout>,
}

pub(crate) fn compare(case: &Case, cases: impl FnOnce(&mut Comparison<'_>)) {
    let class_path = ["kafka.sh classpath", "strimzi.sh"].map(|script| {
        let output = Command::new("sh")
            .args(["-c", &format!("scripts/{script}")])
            .current_dir(ROOT)
            .output();
        let output = output.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    });
    let mut java = Command::new("java")
        .args(["-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=off", "-cp"])
        .args([class_path.join(":"), format!("{ROOT}/io/tests/real_logins/LoginPeer.java")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut comparison = Comparison {
        case,
        peer: Client::Java,
        java_options: String::new(),
        tls: None,
        token_field: "access_token",
        redirect: None,
        folder: TempDir::new().unwrap(),
        java_answers: BufReader::new(java.stdout.take().unwrap()),
        java,
    };
    cases(&mut comparison);
    assert!(comparison.java.wait().unwrap().success());
}

impl Comparison<'_> {
    pub(crate) fn file(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    pub(crate) fn path(&self, name: &str) -> String {
        let of_cluster = Some(self.case.path(name)).filter(|path| Path::new(path).exists());
        of_cluster.unwrap_or_else(|| self.folder.path().join(name).display().to_string())
    }

    pub(crate) fn ask_java(&mut self, line: &str) -> String {
        writeln!(self.java.stdin.as_mut().unwrap(), "{line}").unwrap();
        let mut answer = String::new();
        assert_ne!(self.java_answers.read_line(&mut answer).unwrap(), 0, "Java has ended");
        answer.trim_end_matches('\n').to_owned()
    }

    #[track_caller]
    pub(crate) fn assert_same(&mut self, settings: &str) {
        let [theirs, ours] = [self.peer, Client::Kuring].map(|client| self.run(client, settings));
        assert_eq!(theirs.1, Ok(()), "{settings}");
        assert_eq!(ours, theirs, "{settings}");
    }

    #[track_caller]
    pub(crate) fn assert_same_refused_token(&mut self, settings: &str) {
        let [theirs, ours] = [self.peer, Client::Kuring].map(|client| self.run(client, settings));
        assert!(
            [theirs.1, ours.1].iter().all(|it| it.as_ref().unwrap_err().contains("invalid_token"))
        );
        assert_eq!(ours.0, theirs.0, "{settings}");
    }

    #[track_caller]
    pub(crate) fn assert_both_fail(&mut self, settings: &str) {
        self.run(self.peer, settings).1.unwrap_err();
        let error = self.run(Client::Kuring, settings).1.unwrap_err();
        self.case.assert_discreet(&error);
    }

    #[track_caller]
    pub(crate) fn assert_kuring_writes(&mut self, settings: &str) {
        self.run(Client::Kuring, settings).1.unwrap();
    }

    fn run(&mut self, client: Client, settings: &str) -> (Observed, Result<(), String>) {
        let broker = self.case.address(Listener::Sasl);
        let (sent, mut written) = (Mutex::default(), None);
        let servers =
            Servers { tls: self.tls.clone(), field: self.token_field, redirect: self.redirect };
        let requests = servers.run(|url, proxy_port| {
            with_server(
                |socket| relay(socket, &broker, &sent),
                |bootstrap, _| {
                    let text = format!(
                        "bootstrap.servers={bootstrap}\nsecurity.protocol=SASL_PLAINTEXT\n{}\n",
                        self.expand(&settings.replace("URL", url))
                    );
                    self.file("settings", &text);
                    let options = self.java_options.replace("PROXY", proxy_port);
                    written = Some(self.write_record(client, &text, &options));
                },
            );
        });
        let result = (Observed::new(self.case, &requests, &sent.lock().unwrap()), written.unwrap());
        println!("{client:?}: {result:?}");
        result
    }

    fn expand(&self, settings: &str) -> String {
        let settings = settings.replace('~', "sasl.oauthbearer.");
        let mut parts = settings.split('@');
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |text, part| {
            let (name, rest) = part.split_at(part.find(['\'', '\n']).unwrap_or(part.len()));
            match text.ends_with(char::is_alphabetic) {
                true => format!("{text}@{part}"),
                false => format!("{text}{}{rest}", self.path(name)),
            }
        })
    }

    fn write_record(
        &mut self,
        client: Client,
        settings: &str,
        options: &str,
    ) -> Result<(), String> {
        let (topic, file) = (self.case.topic.clone(), self.path("settings"));
        match client {
            Client::Kuring => {
                let write = || {
                    let builder = Builder::new().properties(settings)?;
                    let producer = builder.java_options(options).build()?;
                    producer.topic(&topic)?.ready(PATIENCE)?;
                    producer.send(&topic, Record::new("from kuring"))?.wait().map(drop)
                };
                write().map_err(|error| error.to_string())
            }
            Client::Java => {
                let answer = self.ask_java(&format!("{topic} {file} {options}"));
                if answer == "written" { Ok(()) } else { Err(answer) }
            }
            Client::Kcat => {
                let output = Command::new("kcat")
                    .args([
                        "-P",
                        "-F",
                        &file,
                        "-t",
                        &topic,
                        "-X",
                        "message.timeout.ms=20000",
                        &file,
                    ])
                    .output()
                    .unwrap();
                if output.status.success() { Ok(()) } else { Err(format!("{output:?}")) }
            }
        }
    }
}

/// What a client may meet on its way to a token.
struct Servers {
    tls: Option<Arc<ServerConfig>>,
    field: &'static str,
    redirect: Option<(u16, &'static str)>,
}

impl Servers {
    /// Gives `client` the endpoint's URL and the proxy's port. Returns the requests to the endpoints,
    /// and the first lines of those to the proxy, without their ports.
    fn run(self, client: impl FnOnce(&str, &str)) -> Vec<String> {
        let Self { tls, field, redirect } = self;
        let token = || unsigned_token("service", 600);
        let grant = || ("200 OK", format!(r#"{{"{field}":"{}","expires_in":600}}"#, token()));
        let (mut all, has_answered) = (Vec::new(), AtomicBool::new(false));
        with_endpoint(tls.clone(), grant, |other, others_requests| {
            let answer = || match redirect {
                Some((status, to)) if to == "OTHER" || !has_answered.swap(true, SeqCst) => {
                    let to = to.replace("OTHER", other);
                    (&*format!("{status} Moved\r\nLocation: {to}").leak(), String::new())
                }
                _ => grant(),
            };
            with_endpoint(tls, answer, |url, requests| {
                with_proxy(|port, heads| {
                    client(url, port);
                    for head in heads.lock().unwrap().iter() {
                        let line = head.lines().next().unwrap().replace(char::is_numeric, "");
                        all.push(format!("{line}\r\n\r\n"));
                    }
                });
                all.append(&mut requests.lock().unwrap());
            });
            all.append(&mut others_requests.lock().unwrap());
        });
        all
    }
}

/// Passes a connection on to the broker, and keeps what the client sends.
fn relay(client: TcpStream, broker: &str, sent: &Mutex<Vec<u8>>) -> io::Result<()> {
    let broker = TcpStream::connect(broker)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut &broker, &mut &client);
            client.shutdown(Shutdown::Both)
        });
        let mut buffer = [0; 4096];
        while let Ok(len @ 1..) = (&client).read(&mut buffer) {
            sent.lock().unwrap().extend(&buffer[..len]);
            let _ = (&broker).write_all(&buffer[..len]);
        }
        broker.shutdown(Shutdown::Both)
    })
}
