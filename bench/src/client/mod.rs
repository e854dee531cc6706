//! One run of one client. All clients go through the same loop and the same clocks.

mod kuring;
#[cfg(feature = "librdkafka")]
mod librdkafka;

use std::fmt;
use std::str::FromStr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kuring_bench::Pool;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::child::Child;
use crate::workload::{Destination, Placing, Workload};

/// How long a client may wait for the broker before the run fails.
const PATIENCE: Duration = Duration::from_secs(60);

/// A producer under test, idempotent and with `acks=all`.
trait Client: Sized + Sync {
    /// `settings` come after, and so override, the client's own tuning.
    fn connect(bootstrap: &str, topics: Vec<String>, settings: &[Setting]) -> Result<Self>;

    /// Sends, waiting for room if need be. Each thread's `number` counts up by one.
    fn send(&self, number: u64, to: Destination, key: Option<&[u8]>, value: &[u8]) -> Result<()>;

    /// Waits for the outcome of every record, and fails if any was not written.
    fn flush(&self) -> Result<()>;

    /// Its version, and how it was set up.
    fn describe(&self) -> String;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum ClientKind {
    Kuring,
    Librdkafka,
}

impl ClientKind {
    /// The function that measures this client, if the build has it.
    pub(crate) fn runner(self) -> Result<fn(&Job) -> Result<Sample>> {
        match self {
            Self::Kuring => Ok(Job::measure::<kuring::Kuring>),
            #[cfg(feature = "librdkafka")]
            Self::Librdkafka => Ok(Job::measure::<librdkafka::Librdkafka>),
            #[cfg(not(feature = "librdkafka"))]
            Self::Librdkafka => anyhow::bail!(
                "this build has no librdkafka; run `cargo run --release -p kuring-bench --features \
                 librdkafka`, which needs make and a C++ compiler, or pass `--client kuring`"
            ),
        }
    }
}

impl fmt::Display for ClientKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kuring => "kuring",
            Self::Librdkafka => "librdkafka",
        })
    }
}

/// What a client process is to do. The fields are its arguments, in order.
#[derive(Debug, clap::Args)]
pub(crate) struct Job {
    pub(crate) client: ClientKind,
    pub(crate) workload: &'static Workload,
    pub(crate) bootstrap: String,
    pub(crate) records: u64,
    pub(crate) settings: Vec<Setting>,
}

impl Job {
    pub(crate) fn warm_up_records(&self) -> u64 {
        self.records.div_ceil(5)
    }

    pub(crate) fn run_in_child(&self) -> Result<Sample> {
        let Self { client, workload, bootstrap, records, settings } = self;
        let fixed =
            [client.to_string(), workload.name.into(), bootstrap.clone(), records.to_string()];
        let arguments = fixed.into_iter().chain(settings.iter().map(Setting::to_string));
        let line = Child::spawn("client", arguments)?.finish()?;
        Sample::parse(&line).with_context(|| format!("the client process reported {line:?}"))
    }

    /// The child's side of `run_in_child`.
    pub(crate) fn serve(&self) -> Result<()> {
        let Sample { records_per_second, cpu_ns_per_record, setup, .. } =
            self.client.runner()?(self)?;
        println!("{records_per_second} {cpu_ns_per_record} {setup}");
        Ok(())
    }

    fn measure<C: Client>(&self) -> Result<Sample> {
        let pool = Pool::new(self.workload.value_len);
        let own = self
            .workload
            .settings
            .iter()
            .map(|&(key, value)| Setting { key: key.into(), value: value.into() });
        let settings: Vec<Setting> = own.chain(self.settings.iter().cloned()).collect();
        let client = C::connect(&self.bootstrap, self.workload.topic_names(), &settings)?;
        self.deliver(&client, &pool, self.warm_up_records())?;

        let (start, cpu_start_ns) = (Instant::now(), cpu_ns()?);
        self.deliver(&client, &pool, self.records)?;
        let (elapsed, cpu_end_ns) = (start.elapsed(), cpu_ns()?);

        let extras = self.settings.iter().map(|setting| format!(", `{setting}`"));
        Ok(Sample {
            records_per_second: self.records as f64 / elapsed.as_secs_f64(),
            cpu_ns_per_record: (cpu_end_ns - cpu_start_ns) as f64 / self.records as f64,
            records_a_batch: 0.0,
            setup: client.describe() + &extras.collect::<String>(),
        })
    }

    /// Returns when the broker has acknowledged all of `records`.
    fn deliver(&self, client: &impl Client, pool: &Pool, records: u64) -> Result<()> {
        let (threads, keyed) = (self.workload.threads, self.workload.placing == Placing::Keyed);
        let send_share = |thread: u64| {
            (records * thread / threads..records * (thread + 1) / threads).try_for_each(|number| {
                client.send(
                    number,
                    self.workload.destination(number),
                    keyed.then(|| pool.key(number)),
                    pool.value(number),
                )
            })
        };
        thread::scope(|scope| {
            let senders: Vec<_> =
                (0..threads).map(|thread| scope.spawn(move || send_share(thread))).collect();
            senders.into_iter().try_for_each(|sender| sender.join().expect("a send panicked"))
        })?;
        client.flush()
    }
}

/// User and system time of all this process's threads, io_uring's workers included.
fn cpu_ns() -> Result<i64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.user_time() + usage.system_time()).num_nanoseconds())
}

/// The result of one run.
#[derive(Debug)]
pub(crate) struct Sample {
    pub(crate) records_per_second: f64,
    pub(crate) cpu_ns_per_record: f64,
    /// The broker tells this, and the client the rest.
    pub(crate) records_a_batch: f64,
    /// The client's version and settings.
    pub(crate) setup: String,
}

impl Sample {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(3, ' ');
        Some(Self {
            records_per_second: fields.next()?.parse().ok()?,
            cpu_ns_per_record: fields.next()?.parse().ok()?,
            records_a_batch: 0.0,
            setup: fields.next()?.to_owned(),
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Setting {
    key: String,
    value: String,
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, as in linger.ms=1")?;
        Ok(Self { key: key.to_owned(), value: value.to_owned() })
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.value)
    }
}
