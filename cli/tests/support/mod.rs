//! Running the real binary.
#![allow(dead_code, reason = "each test program uses a part")]

pub(crate) mod sloppy;
pub(crate) mod spool;

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use kuring_testkit::Cluster;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

pub(crate) const TOPIC: &str = "events";

/// `kuring` with these arguments, which are separated by spaces.
pub(crate) fn kuring(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kuring"));
    for name in ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "KAFKA_OPTS", "_JAVA_OPTIONS"] {
        command.env_remove(name);
    }
    without_kcat_files(&mut command).args(arguments.split_whitespace());
    command
}

/// Keeps the settings of whoever runs the tests out of them.
pub(crate) fn without_kcat_files(command: &mut Command) -> &mut Command {
    command.env_remove("HOME").env_remove("KCAT_CONFIG").env_remove("KAFKACAT_CONFIG")
}

/// One broker, with one partition of [`TOPIC`].
pub(crate) fn cluster() -> Cluster {
    let cluster = Cluster::start(1).unwrap();
    cluster.create_topic(TOPIC, 1).unwrap();
    cluster
}

/// `kuring` with these arguments, aimed at [`TOPIC`].
pub(crate) fn aimed_at(cluster: &Cluster, arguments: &str) -> Command {
    let (topic, brokers) =
        if arguments.starts_with('-') { ("-t", "-b") } else { ("--topic", "--bootstrap-server") };
    kuring(&format!("{arguments} {topic} {TOPIC} {brokers} {}", cluster.bootstrap()))
}

/// Each record as `headers key value`, with `~` for null and other bytes as in Rust's literals.
pub(crate) fn shown(cluster: &Cluster) -> Vec<String> {
    let field = |bytes: Option<&[u8]>| bytes.unwrap_or(b"~").escape_ascii().to_string();
    let show = |record: &kuring_testkit::Record| {
        let headers = record.headers().map(|(key, value)| format!("[{key}={}]", field(value)));
        let headers: String = headers.collect();
        format!("{headers} {} {}", field(record.key()), field(record.value()))
    };
    cluster.records(TOPIC, 0).unwrap().iter().map(show).collect()
}

pub(crate) fn values(cluster: &Cluster) -> Vec<Vec<u8>> {
    let records = cluster.records(TOPIC, 0).unwrap();
    records.iter().map(|record| record.value().unwrap().to_vec()).collect()
}

pub(crate) fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

/// Runs a command to its end, with `input` as its standard input.
pub(crate) fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Ended {
    Running::with_stdin(command, file(input).reopen().unwrap().into()).end()
}

pub(crate) struct Running {
    pub(crate) child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Starts a command whose standard input stays open until [`end`](Self::end).
    pub(crate) fn start(command: &mut Command) -> Self {
        Self::with_stdin(command, Stdio::piped())
    }

    fn with_stdin(command: &mut Command, stdin: Stdio) -> Self {
        let (stdout, stderr) = (file(""), file(""));
        command.stdin(stdin).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub(crate) fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn wait_to_hear(&self, text: &str) {
        wait_for(text, || read_text(&self.stderr).contains(text));
    }

    pub(crate) fn end(mut self) -> Ended {
        self.child.stdin = None;
        self.wait()
    }

    /// Waits for the command to end by itself, with its standard input still open.
    pub(crate) fn wait(mut self) -> Ended {
        wait_for("the command to end", || self.child.try_wait().unwrap().is_some());
        let code = self.child.wait().unwrap().code();
        Ended { code, stdout: read_text(&self.stdout), stderr: read_text(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub(crate) struct Ended {
    /// `None` if a signal killed it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ended {
    /// Checks the exit status, and that each of `texts` is on standard error.
    #[track_caller]
    pub(crate) fn expect(self, code: i32, texts: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        for text in texts {
            assert!(self.stderr.contains(text), "{text:?} is not in:\n{}", self.stderr);
        }
        self
    }
}

pub(crate) fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

fn read_text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
