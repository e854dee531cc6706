//! The flags of `kuring perf`, spelled as kafka-producer-perf-test spells them.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::value_parser;

use super::keys::Distribution;
use crate::target::{Settings, Target};

/// No request, and so no record, can be larger.
const RECORD_SIZE_MAX: i64 = 1 << 30;
const TRANSACTION_MILLIS: u64 = 3000;

const AFTER_HELP: &str = "\
Examples:
  kuring perf --embedded
  kuring perf --bootstrap-server localhost:9092 --topic load --num-records 1000000 \\
      --record-size 100 --throughput 50000 --command-property acks=1 linger.ms=1
  kuring perf --command-config client.properties --topic load --num-records 1000000 \\
      --payload-file events.jsonl --transaction-duration-ms 100 --json";

// As in the Java tool, a flag may be shortened, and the last of two counts.
#[derive(clap::Args)]
#[command(infer_long_args = true, args_override_self = true, after_help = AFTER_HELP)]
#[command(mut_arg("properties", |properties| properties.num_args(1..).visible_alias("producer-props")))]
pub(crate) struct Flags {
    /// The topic to write to; required without --embedded
    #[arg(long, required = false, required_unless_present = "embedded")]
    #[arg(default_value_if("embedded", "true", "perf"))]
    pub(super) topic: String,

    #[command(flatten)]
    target: Target,

    /// How many records to send; required without --embedded, which sends a few seconds' worth
    #[arg(long, value_name = "COUNT", required_unless_present = "embedded")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    num_records: Option<u64>,

    /// The most records to send a second, or -1 for no limit
    #[arg(long, value_name = "RATE", default_value = "-1", allow_negative_numbers = true)]
    #[arg(value_parser = throughput)]
    throughput: f64,

    /// Make each value this many random letters
    #[arg(long, value_name = "BYTES", default_value_t = 100, group = "payload")]
    #[arg(value_parser = value_parser!(u32).range(..=RECORD_SIZE_MAX))]
    pub(super) record_size: u32,

    /// Make each value a random entry of this UTF-8 file
    #[arg(long, value_name = "FILE", group = "payload")]
    pub(super) payload_file: Option<PathBuf>,

    /// The regular expression that separates the entries of --payload-file
    #[arg(long, value_name = "REGEX", default_value = r"\n", allow_hyphen_values = true)]
    pub(super) payload_delimiter: String,

    /// Make each value the record's number, from 0
    #[arg(long, group = "payload")]
    pub(super) payload_monotonic: bool,

    /// How to choose keys
    #[arg(long, value_name = "HOW", default_value = "none", ignore_case = true)]
    pub(super) key_distribution: Distribution,

    /// Keys are decimal numbers below this
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u64).range(1..))]
    pub(super) record_key_range: Option<u64>,

    /// The seed for random values and keys
    #[arg(long, value_name = "SEED", default_value_t = 0, allow_negative_numbers = true)]
    pub(super) random_seed: i64,

    /// Send in transactions, under this id
    #[arg(long, value_name = "ID")]
    transactional_id: Option<String>,

    /// Send in transactions, and commit each at this age [default with an id: 3000]
    #[arg(long, value_name = "MS", value_parser = value_parser!(u64).range(1..))]
    transaction_duration_ms: Option<u64>,

    /// Print a second summary that leaves out this many first records
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    pub(super) warmup_records: u64,

    /// Milliseconds between progress lines
    #[arg(long, value_name = "MS", default_value_t = 5000)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub(super) reporting_interval: u32,

    /// Print the producer's metrics at the end
    #[arg(long)]
    pub(super) print_metrics: bool,

    /// Print the results as one JSON object, and progress on standard error
    #[arg(long)]
    pub(super) json: bool,
}

impl Flags {
    pub(super) fn settings(&self) -> Result<Settings> {
        let mut settings = self.target.settings()?;
        // Brokers' quotas go by this name.
        if settings.given("client.id").is_none() {
            settings.set("client.id", "perf-producer-client");
        }
        if let Some(id) = &self.transactional_id {
            settings.set("transactional.id", id);
        } else if self.transaction_duration_ms.is_some()
            && settings.given("transactional.id").is_none()
        {
            let id = format!("performance-producer-{:032x}", fastrand::u128(..));
            settings.set("transactional.id", &id);
        }
        Ok(settings)
    }

    pub(super) fn transaction_micros(&self) -> u64 {
        self.transaction_duration_ms.unwrap_or(TRANSACTION_MILLIS).saturating_mul(1000)
    }

    /// The most records a second, if there is a limit.
    pub(super) fn rate(&self) -> Option<f64> {
        (self.throughput > 0.0).then_some(self.throughput)
    }

    pub(super) fn records(&self, value_len: usize) -> Result<u64> {
        let records = self.num_records.unwrap_or_else(|| self.a_few_seconds_of_records(value_len));
        ensure!(
            self.warmup_records < records,
            "--warmup-records {} leaves none of the {records} records to measure; lower it or \
             raise --num-records",
            self.warmup_records
        );
        Ok(records)
    }

    fn a_few_seconds_of_records(&self, value_len: usize) -> u64 {
        const BYTES: u64 = 3_000_000_000;
        const SECONDS: f64 = 5.0;
        let at_full_speed = BYTES / value_len.max(100) as u64;
        self.rate().map_or(at_full_speed, |rate| at_full_speed.min((rate * SECONDS).ceil() as u64))
    }
}

fn throughput(argument: &str) -> Result<f64> {
    let rate = argument.parse().unwrap_or(f64::NAN);
    ensure!(rate.abs() > 0.0, "expected a number above 0, or -1 for no limit");
    Ok(rate)
}
