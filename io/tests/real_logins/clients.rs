//! Runs each client against one token endpoint and one broker, and records what it sends to both.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::ServerConfig;
use tempfile::TempDir;

use crate::case::*;
use crate::observed::Observed;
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
    pub(crate) java_options: String,
    /// The endpoint's TLS, and where its answer has the token.
    pub(crate) tls: Option<Arc<ServerConfig>>,
    pub(crate) token_field: &'static str,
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
        let (field, broker) = (self.token_field, self.case.address(Listener::Sasl));
        let token = || unsigned_token("service", 600);
        let answer = || ("200 OK", format!(r#"{{"{field}":"{}","expires_in":600}}"#, token()));
        let (sent, mut result) = (Mutex::default(), None);
        with_endpoint(self.tls.clone(), answer, |url, requests| {
            with_server(
                |socket| relay(socket, &broker, &sent),
                |bootstrap, _| {
                    let text = format!(
                        "bootstrap.servers={bootstrap}\nsecurity.protocol=SASL_PLAINTEXT\n{}\n",
                        self.expand(&settings.replace("URL", url))
                    );
                    self.file("settings", &text);
                    let written = self.write_record(client, &text);
                    let (requests, sent) = (requests.lock().unwrap(), sent.lock().unwrap());
                    result = Some((Observed::new(self.case, &requests, &sent), written));
                },
            );
        });
        println!("{client:?}: {result:?}");
        result.unwrap()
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

    fn write_record(&mut self, client: Client, settings: &str) -> Result<(), String> {
        let (topic, file) = (self.case.topic.clone(), self.path("settings"));
        match client {
            Client::Kuring => {
                let write = || {
                    let builder = Builder::new().properties(settings)?;
                    let producer = builder.java_options(&self.java_options).build()?;
                    producer.topic(&topic)?.ready(PATIENCE)?;
                    producer.send(&topic, Record::new("from kuring"))?.wait().map(drop)
                };
                write().map_err(|error| error.to_string())
            }
            Client::Java => {
                let answer = self.ask_java(&format!("{topic} {file} {}", self.java_options));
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
