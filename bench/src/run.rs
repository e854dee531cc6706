//! One run: a broker, a client in a process of its own, and what is read off the two.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kuring_bench_job::{Job, Length, Mode, Pool, Report};
use kuring_core::config::setting_of;

use crate::broker::{CountingBroker, confirm};
use crate::child::Child;
use crate::contender::{ClientKind, Contender, Setting, Variant};
use crate::floor;
use crate::kafka::Kafka;
use crate::kuring::DRIVEN;
use crate::probe::{self, SystemCalls};
use crate::results::{AtBroker, Sample};
use crate::tuning::Settings;
use crate::workload::{INTERVAL_NS, Question, TRANSACTION_LEN, Workload};

/// The records of the shorter run in the row that compares two lengths.
const SCALE_RECORDS: u64 = 3_000_000;
/// Bounds the table of a run that goes one record at a time.
const ROUND_TRIPS_A_SECOND_MAX: f64 = 200_000.0;

#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub(crate) workload: &'static Workload,
    pub(crate) contender: &'a Contender,
    /// The words of the command that runs the client.
    pub(crate) program: &'a [String],
    /// From `--kuring` or `--librdkafka`.
    pub(crate) given: &'a [Setting],
    pub(crate) seconds: f64,
    /// In place of `seconds`.
    pub(crate) records: Option<u64>,
    pub(crate) kafka: Option<&'a Kafka>,
    /// Counting slows each call, so such a run's other figures are not used.
    pub(crate) counts_system_calls: bool,
}

impl Run<'_> {
    pub(crate) fn settings(&self) -> Result<BTreeMap<String, String>> {
        let mut settings = Settings::of(self.contender.client, self.workload);
        for Setting { key, value } in self.given.iter().chain(&self.contender.extras) {
            settings.set(key, value);
        }
        match self.contender.variant {
            // What `Builder::low_latency` sets.
            Some(Variant::LowLatency) => {
                settings.set("sender.cpu", probe::last_cpu()?);
                settings.set("sender.idle", "spin").set("linger.ms", 0);
            }
            Some(Variant::Poll) => _ = settings.set("io.backend", "poll"),
            Some(Variant::Driven) => _ = settings.set(DRIVEN, true),
            Some(Variant::DrivenPoll) => _ = settings.set(DRIVEN, true).set("io.backend", "poll"),
            Some(Variant::OneThread) => _ = settings.set("bench.workers", 0),
            Some(Variant::FourConnections) => _ = settings.set("connections.per.broker", 4),
            Some(Variant::Replay) => _ = settings.set(floor::REPLAYS, true),
            _ => {}
        }
        Ok(settings.0)
    }

    /// Fails unless the broker has exactly the records that the client says it sent.
    pub(crate) fn sample(&self) -> Result<Sample> {
        let mut settings = Settings(self.settings()?);
        let is_in_file = self.contender.variant == Some(Variant::File);
        let folder = is_in_file.then(|| tempfile::tempdir_in("/dev/shm")).transpose();
        let folder = folder.context("cannot make a folder in /dev/shm")?;
        if let Some(folder) = &folder {
            settings.set("buffer.path", folder.path().join("buffer").display());
        }
        let Some(kafka) = self.kafka.filter(|_| self.workload.is_on_kafka()) else {
            let mut broker = CountingBroker::start(self.workload)?;
            let job = self.job(&broker.bootstrap, self.workload.topic_names("bench"), settings);
            return Ok(self.observe(&job, &[broker.process_id()], Some(&mut broker))?.0);
        };
        // Only the counting broker can tell what a client asked for.
        for Setting { key, .. } in self.given.iter().chain(&self.contender.extras) {
            ensure!(
                !["acks", "enable.idempotence", "retries"].contains(&setting_of(key)),
                "clients are compared at acks=all with idempotence; leave {key} out"
            );
        }
        let topic = kafka.create_topic(self.workload)?;
        if let Some(authority) = &topic.authority {
            settings.trust(self.contender.client, authority);
        }
        if self.workload.mode == Mode::Transactions {
            settings.set("transactional.id", &topic.name);
        }
        let job = self.job(&topic.bootstrap, vec![topic.name.clone()], settings);
        let (sample, report) = self.observe(&job, &kafka.process_ids()?, None)?;
        topic.confirm(report.warm_up_records + report.records, report.commits)?;
        Ok(sample)
    }

    fn job(&self, bootstrap: &str, topics: Vec<String>, settings: Settings) -> Job {
        let &Workload { partitions, placing, has_headers, pool_len, value_len, .. } = self.workload;
        let &Workload { mode, threads, is_in_bursts, .. } = self.workload;
        let (mode, threads, is_in_bursts) = match self.contender.variant {
            Some(Variant::Tokens) => (Mode::Heard, threads, is_in_bursts),
            Some(Variant::Replay | Variant::OneWriter) => (Mode::FlatOut, 1, true),
            _ => (mode, threads, is_in_bursts),
        };
        let (warm_up, measured) = self.lengths();
        Job {
            mode,
            bootstrap: bootstrap.to_owned(),
            topics,
            partitions,
            placing,
            threads,
            has_headers,
            is_in_bursts,
            pool_len,
            value_len,
            interval_ns: INTERVAL_NS,
            transaction_len: TRANSACTION_LEN,
            warm_up,
            measured,
            settings: settings.0,
        }
    }

    fn lengths(&self) -> (Length, Length) {
        // Java's compiler needs seconds, on cores that it shares.
        let share = if self.contender.client == ClientKind::Java { 4.0 } else { 0.35 };
        let is_scale = self.workload.question == Question::Scale;
        if let Some(records) = self.records.or(is_scale.then_some(SCALE_RECORDS)) {
            let times = if self.contender.variant == Some(Variant::TenTimes) { 10 } else { 1 };
            let by_count = |records| Length { records, seconds: 1e6 };
            let warm_up = (records as f64 * share).ceil() as u64;
            return (by_count(warm_up), by_count(records * times));
        }
        let by_time = |seconds: f64| {
            let records = match self.workload.mode {
                Mode::Call | Mode::Paced => seconds * 1e9 / INTERVAL_NS as f64,
                Mode::RoundTrip => seconds * ROUND_TRIPS_A_SECOND_MAX,
                _ => 1e12,
            };
            Length { records: records.ceil() as u64, seconds }
        };
        (by_time(self.seconds * share), by_time(self.seconds))
    }

    /// The harness's side of the protocol that `kuring_bench_job` describes.
    fn observe(
        &self,
        job: &Job,
        broker_processes: &[u32],
        mut counter: Option<&mut CountingBroker>,
    ) -> Result<(Sample, Report)> {
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]).arg(serde_json::to_string(job)?);
        let mut client = Child::spawn("client", &mut command)?;
        let process = client.id();
        if self.contender.client.is_foreign() {
            client.write(&Pool::with_len(job.pool_len, job.value_len).to_bytes())?;
        }
        let mut counts = || counter.as_mut().map(|counter| counter.counts()).transpose();
        let cpu = || {
            let (whole, main) = (probe::cpu_ns(process)?, probe::main_thread_cpu_ns(process)?);
            let brokers = broker_processes.iter().map(|broker| probe::cpu_ns(*broker));
            anyhow::Ok((whole, main, brokers.sum::<Result<u64>>()?))
        };

        await_stage(&mut client, "loaded")?;
        let harness_mib = probe::peak_resident_mib(process)?;
        client.write(b"\n")?;

        await_stage(&mut client, "warm")?;
        let calls = self.counts_system_calls.then(|| SystemCalls::start(process)).transpose()?;
        let (counts_before, cpu_before) = (counts()?, cpu()?);
        let switches_before = probe::context_switches(process)?;
        client.write(b"\n")?;

        await_stage(&mut client, "done")?;
        let (cpu_after, counts_after) = (cpu()?, counts()?);
        let switches = probe::context_switches(process)?.saturating_sub(switches_before);
        let calls = calls.map(SystemCalls::stop).transpose()?;
        let peak_mib = probe::peak_resident_mib(process)?;
        client.write(b"\n")?;
        let mut report: Report =
            serde_json::from_str(&client.finish()?).context("the client's report is malformed")?;

        let each = |total: u64| total as f64 / report.records as f64;
        let mut at_broker = AtBroker {
            records_a_batch: None,
            bytes_a_record: None,
            cpu_ns_a_record: each(cpu_after.2 - cpu_before.2),
        };
        if let Some((before, after)) = counts_before.zip(counts_after) {
            confirm(before.records, report.warm_up_records)?;
            confirm(after.records - before.records, report.records)?;
            at_broker.records_a_batch = Some(1.0 / each(after.batches - before.batches));
            at_broker.bytes_a_record = Some(each(after.batch_bytes - before.batch_bytes));
        }
        let sample = Sample {
            version: report.version.clone(),
            records: report.records,
            seconds: report.elapsed_ns as f64 / 1e9,
            cpu_ns_a_record: each(cpu_after.0 - cpu_before.0),
            main_thread_cpu_ns_a_record: each(cpu_after.1 - cpu_before.1),
            system_calls_a_record: calls.map(|calls| each(calls.saturating_sub(report.sleeps))),
            context_switches_a_record: Some(each(switches)),
            percentiles_ns: percentiles(&mut report.latencies_ns),
            timer_ns: report.timer_ns,
            harness_mib,
            peak_mib,
            at_broker: Some(at_broker),
        };
        Ok((sample, report))
    }
}

fn await_stage(client: &mut Child, stage: &str) -> Result<()> {
    let line = client.read_line()?;
    ensure!(line == stage, "the client process printed {line:?} in place of {stage:?}");
    Ok(())
}

/// p50, p99 and p99.9, by nearest rank.
fn percentiles(latencies: &mut [u64]) -> Option<[u64; 3]> {
    latencies.sort_unstable();
    let at = |thousandths: usize| latencies[(latencies.len() * thousandths).div_ceil(1000) - 1];
    (!latencies.is_empty()).then(|| [500, 990, 999].map(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let mut latencies: Vec<u64> = (1..=2000).rev().collect();
        assert_eq!(percentiles(&mut latencies), Some([1000, 1980, 1998]));
        assert_eq!(percentiles(&mut [7]), Some([7; 3]));
        assert_eq!(percentiles(&mut []), None);
    }
}
