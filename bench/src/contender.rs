//! Who runs: a client, with settings from the command line, in one of a row's variants.

use std::fmt;
use std::process::{Command, Stdio};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use kuring_bench_job::Mode;
use serde::{Deserialize, Serialize};

use crate::BENCH_FOLDER;
use crate::workload::{Question, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ClientKind {
    Kuring,
    Librdkafka,
    Java,
    FranzGo,
    Kacrab,
    ConfluentKafka,
    Partitionline,
    /// Not a client, but the least that any can take for the work.
    Floor,
}

impl ClientKind {
    /// Builds its program if need be, and returns the words of the command that runs it.
    pub(crate) fn build(self) -> Result<Vec<String>> {
        if let Self::Kuring | Self::Floor = self {
            let role = if self == Self::Kuring { "client" } else { "floor" };
            return Ok(vec![std::env::current_exe()?.display().to_string(), role.to_owned()]);
        }
        let script = format!("{BENCH_FOLDER}/peers/build.sh");
        let built = Command::new(&script).arg(self.to_string()).stderr(Stdio::inherit()).output();
        let built = built.with_context(|| format!("cannot run {script}"))?;
        ensure!(
            built.status.success(),
            "cannot build {self}; bench/README.md says what it needs, and --client leaves it out"
        );
        Ok(String::from_utf8(built.stdout)?.lines().map(str::to_owned).collect())
    }

    fn is_on_tokio(self) -> bool {
        matches!(self, Self::Kacrab | Self::ConfluentKafka | Self::Partitionline)
    }

    /// Whether its program reads the pool from its standard input.
    pub(crate) fn is_foreign(self) -> bool {
        matches!(self, Self::Java | Self::FranzGo)
    }
}

impl fmt::Display for ClientKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("none is skipped").get_name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Contender {
    pub(crate) client: ClientKind,
    /// As in `--client kuring+linger.ms=1`.
    pub(crate) extras: Vec<Setting>,
    pub(crate) variant: Option<Variant>,
}

/// A second way in which a row runs a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Variant {
    LowLatency,
    Tokens,
    File,
    TenTimes,
    Poll,
    /// The sending thread runs the turns, and there is no sender thread.
    Driven,
    DrivenPoll,
    /// A peer's Tokio tasks run on the thread that sends, which is often slower but cheaper.
    OneThread,
    FourConnections,
    /// The floor of a stream that sends one finished request again and again.
    Replay,
    /// The floor of a stream in which one thread writes the records, and another sends them.
    OneWriter,
}

impl Contender {
    pub(crate) fn plain(client: ClientKind) -> Self {
        Self { client, extras: Vec::new(), variant: None }
    }

    pub(crate) fn is_peer(&self) -> bool {
        !matches!(self.client, ClientKind::Kuring | ClientKind::Floor)
    }

    pub(crate) fn is_driven(&self) -> bool {
        matches!(self.variant, Some(Variant::Driven | Variant::DrivenPoll))
    }

    /// The ways in which it runs a row, which may be none.
    pub(crate) fn entries(&self, workload: &Workload, is_named: bool) -> Vec<Self> {
        let is_zstd = workload.settings.contains(&("compression.type", "zstd"));
        let is_round_trip = workload.mode == Mode::RoundTrip;
        let (has_peers, variant) = match workload.question {
            _ if self.client == ClientKind::Floor && workload.has_stream_floors() => {
                let variants = [Variant::Replay, Variant::OneWriter];
                return variants.map(|it| Self { variant: Some(it), ..self.clone() }).into();
            }
            _ if self.client == ClientKind::Floor => {
                return is_round_trip.then(|| self.clone()).into_iter().collect();
            }
            _ if self.client == ClientKind::Kuring && is_round_trip => {
                let variants = [Variant::LowLatency, Variant::Driven, Variant::DrivenPoll];
                let others =
                    variants.map(|variant| Self { variant: Some(variant), ..self.clone() });
                return [self.clone()].into_iter().chain(others).collect();
            }
            _ if is_zstd && self.client == ClientKind::Partitionline => return Vec::new(),
            Question::Throughput(Some(_))
                if self.client.is_on_tokio()
                    && (workload.threads == 1 || workload.mode == Mode::Awaited) =>
            {
                let on_one_thread = Self { variant: Some(Variant::OneThread), ..self.clone() };
                return vec![self.clone(), on_one_thread];
            }
            Question::Throughput(_) => (true, None),
            Question::Latency(_) => (true, Some(Variant::LowLatency)),
            Question::Partitions => (is_named, None),
            Question::Outcomes => (false, Some(Variant::Tokens)),
            Question::File => (false, Some(Variant::File)),
            Question::Scale => (false, Some(Variant::TenTimes)),
            Question::Drivers => (false, Some(Variant::Poll)),
            Question::Connections(_) => (false, Some(Variant::FourConnections)),
        };
        match (self.is_peer(), variant) {
            (true, _) if !has_peers => Vec::new(),
            (true, _) | (false, None) => vec![self.clone()],
            (false, variant) => vec![self.clone(), Self { variant, ..self.clone() }],
        }
    }
}

impl FromStr for Contender {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split('+');
        let client = ValueEnum::from_str(parts.next().unwrap_or_default(), true).map_err(|_| {
            let names: Vec<_> =
                ClientKind::value_variants().iter().map(ClientKind::to_string).collect();
            format!("the clients are {}", names.join(", "))
        })?;
        Ok(Self { extras: parts.map(str::parse).collect::<Result<_, _>>()?, ..Self::plain(client) })
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.client)?;
        self.extras.iter().try_for_each(|Setting { key, value }| write!(f, "+{key}={value}"))?;
        f.write_str(match self.variant {
            None => "",
            Some(Variant::LowLatency) => ", low_latency",
            Some(Variant::Tokens) => ", by token",
            Some(Variant::File) => ", on tmpfs",
            Some(Variant::TenTimes) => ", ten times",
            Some(Variant::Poll) => ", poll",
            Some(Variant::Driven) => ", driven",
            Some(Variant::DrivenPoll) => ", driven, poll",
            Some(Variant::OneThread) => " on one thread",
            Some(Variant::FourConnections) => ", 4 connections",
            Some(Variant::Replay) => ", replay",
            Some(Variant::OneWriter) => ", one writer",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Setting {
    pub(crate) key: String,
    pub(crate) value: String,
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, as in linger.ms=1")?;
        Ok(Self { key: key.to_owned(), value: value.to_owned() })
    }
}
