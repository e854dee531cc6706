//! The flags of `kuring perf`, spelled as kafka-producer-perf-test spells them.

use anyhow::{Result, ensure};
use clap::value_parser;

use crate::target::Target;

/// No request, and so no record, can be larger.
const RECORD_SIZE_MAX: i64 = 1 << 30;

#[derive(clap::Args)]
#[command(mut_arg("properties", |properties| properties.num_args(1..)))]
pub(crate) struct Flags {
    /// The topic to write to; required without --embedded
    #[arg(long, required = false, required_unless_present = "embedded")]
    #[arg(default_value_if("embedded", "true", "perf"))]
    pub(super) topic: String,

    #[command(flatten)]
    pub(super) target: Target,

    /// How many records to send; required without --embedded, which sends a few seconds' worth
    #[arg(long, value_name = "COUNT", required_unless_present = "embedded")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    num_records: Option<u64>,

    /// The most records to send a second, or -1 for no limit
    #[arg(long, value_name = "RATE", default_value = "-1", allow_negative_numbers = true)]
    #[arg(value_parser = throughput)]
    throughput: f64,

    /// Bytes in each value
    #[arg(long, value_name = "BYTES", default_value_t = 100)]
    #[arg(value_parser = value_parser!(u32).range(..=RECORD_SIZE_MAX))]
    pub(super) record_size: u32,

    /// Print a second summary that leaves out this many first records
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    pub(super) warmup_records: u64,

    /// Milliseconds between progress lines
    #[arg(long, value_name = "MS", default_value_t = 5000)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub(super) reporting_interval: u32,
}

impl Flags {
    /// The most records a second, if there is a limit.
    pub(super) fn rate(&self) -> Option<f64> {
        (self.throughput > 0.0).then_some(self.throughput)
    }

    pub(super) fn records(&self) -> Result<u64> {
        let records = self.num_records.unwrap_or_else(|| self.a_few_seconds_of_records());
        ensure!(
            self.warmup_records < records,
            "--warmup-records {} leaves none of the {records} records to measure; lower it or \
             raise --num-records",
            self.warmup_records
        );
        Ok(records)
    }

    fn a_few_seconds_of_records(&self) -> u64 {
        const BYTES: u64 = 3_000_000_000;
        const SECONDS: f64 = 5.0;
        let at_full_speed = BYTES / u64::from(self.record_size.max(100));
        self.rate().map_or(at_full_speed, |rate| at_full_speed.min((rate * SECONDS).ceil() as u64))
    }
}

fn throughput(argument: &str) -> Result<f64> {
    let rate = argument.parse().unwrap_or(f64::NAN);
    ensure!(rate > 0.0 || rate == -1.0, "expected a number above 0, or -1 for no limit");
    Ok(rate)
}
