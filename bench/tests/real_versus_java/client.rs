//! The two clients, each in a process of its own, and the commands that both obey.
//!
//! A client process prints a loopback port. Each connection to that port is a session with one
//! producer, which ends with the connection. A command is one line of words with tabs between. Its
//! answer is any number of lines, and then `ok` or `error MESSAGE`.
//!
//! | Command | Effect |
//! |---|---|
//! | `open KEY=VALUE...` | Builds the producer. |
//! | `send LOAD...` | Starts a thread that sends a [`Load`], in a transaction if there is an id. |
//! | `outcomes N` | Waits for the session's Nth load, and prints each record's [`Outcome`]. |
//! | `is-full` | Prints whether a send is waiting for room in the buffer. |
//! | `close` | Closes the producer, once it has sent what it holds. |
//! | `read BOOTSTRAP TOPIC` | Java only: prints each [`LogEntry`] of a topic. |

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use kuring_testkit::internal::RealKafka;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use crate::cluster::{CURRENT_VERSION, SCRIPT};
use crate::load::{Load, LogEntry, Outcome};
use crate::{PATIENCE, kuring_client};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClientKind {
    Kuring,
    Java,
}

impl ClientKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Kuring => "kuring",
            Self::Java => "Java",
        }
    }
}

/// A running client process. It is killed when this is dropped.
pub(crate) struct Client {
    pub(crate) kind: ClientKind,
    process: Child,
    port: u16,
}

impl Client {
    pub(crate) fn start(kind: ClientKind) -> Result<Self> {
        let mut command = match kind {
            ClientKind::Kuring => kuring_command()?,
            ClientKind::Java => java_command()?,
        };
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let process = process.with_context(|| format!("cannot run {command:?}"))?;
        let mut client = Self { kind, process, port: 0 };
        let mut port = String::new();
        BufReader::new(client.process.stdout.as_mut().expect("it is piped"))
            .read_line(&mut port)?;
        client.port = port.trim().parse().with_context(|| format!("{command:?} gave no port"))?;
        Ok(client)
    }

    /// Builds a producer that has the client's defaults but for `settings`.
    pub(crate) fn open(&self, settings: &[(&str, &str)]) -> Result<Session> {
        let mut session = self.connect()?;
        let pairs: String =
            settings.iter().map(|(key, value)| format!("\t{key}={value}")).collect();
        session.call(&format!("open{pairs}"))?;
        Ok(session)
    }

    /// Reads a topic to its end with the Java consumer. Each partition's records come by offset.
    pub(crate) fn read(&self, kafka: &RealKafka, topic: &str) -> Result<Vec<LogEntry>> {
        let lines = self.connect()?.call(&format!("read\t{}\t{topic}", kafka.addresses()[0]))?;
        lines.iter().map(|line| line.parse()).collect()
    }

    /// Stops the process with SIGSTOP, and waits until all its threads have stopped.
    pub(crate) fn stop(&self) -> Result<()> {
        self.signal("STOP")?;
        waitpid(Pid::from_raw(self.process.id().try_into()?), Some(WaitPidFlag::WUNTRACED))?;
        Ok(())
    }

    pub(crate) fn resume(&self) -> Result<()> {
        self.signal("CONT")
    }

    fn signal(&self, signal: &str) -> Result<()> {
        let kill = format!("kill -{signal} {}", self.process.id());
        ensure!(Command::new("sh").args(["-c", &kill]).status()?.success(), "`{kill}` failed");
        Ok(())
    }

    fn connect(&self) -> Result<Session> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Session { socket: BufReader::new(socket), loads: 0 })
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn kuring_command() -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(kuring_client::FLAG);
    Ok(command)
}

fn java_command() -> Result<Command> {
    let mut script = Command::new(SCRIPT);
    let jars = script.arg("classpath").env("KAFKA_VERSION", CURRENT_VERSION);
    let jars = jars.stderr(Stdio::inherit()).output()?;
    ensure!(jars.status.success(), "the jars of Kafka {CURRENT_VERSION} could not be fetched");
    let mut command = Command::new("java");
    command.args(["-Xmx2g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]);
    command.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=off");
    command.args(["-cp", String::from_utf8(jars.stdout)?.trim()]);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real_versus_java/JavaClient.java"));
    Ok(command)
}

/// One producer in a client process.
pub(crate) struct Session {
    socket: BufReader<TcpStream>,
    loads: usize,
}

/// A load that a session has begun to send.
#[must_use]
pub(crate) struct Sending(usize);

impl Session {
    pub(crate) fn start(
        &mut self,
        topic: &str,
        first_number: usize,
        load: &Load,
    ) -> Result<Sending> {
        self.call(&format!("send\t{}", load.to_words(topic, first_number).join("\t")))?;
        self.loads += 1;
        Ok(Sending(self.loads - 1))
    }

    pub(crate) fn outcomes(&mut self, sending: Sending) -> Result<Vec<Outcome>> {
        self.call(&format!("outcomes\t{}", sending.0))?.iter().map(|line| line.parse()).collect()
    }

    pub(crate) fn is_full(&mut self) -> Result<bool> {
        Ok(self.call("is-full")? == ["true"])
    }

    pub(crate) fn close(&mut self) -> Result<()> {
        self.call("close").map(drop)
    }

    fn call(&mut self, command: &str) -> Result<Vec<String>> {
        self.socket.get_mut().write_all(format!("{command}\n").as_bytes())?;
        let mut lines = Vec::new();
        for line in (&mut self.socket).lines() {
            let line = line.with_context(|| format!("{command:?} got no answer"))?;
            match line.strip_prefix("error ") {
                Some(message) => bail!("{message}"),
                None if line == "ok" => return Ok(lines),
                None => lines.push(line),
            }
        }
        bail!("the client hung up on {command:?}")
    }
}
