//! The loops that every Rust client goes through.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, hint, io, thread};

use anyhow::{Context, Result, ensure};

use crate::client::{OUTCOMES, Times, UNHEARD};
use crate::{Client, Job, Length, Mode, Outgoing, PATIENCE, Placing, Pool, Report, tasks};

/// The sends between two calls of [`Client::tend`], and the records of a burst.
const STRIDE: u64 = 256;

/// Does the job that is the process's last argument.
pub fn serve<C: Client>() -> Result<()> {
    let job = env::args().next_back().unwrap_or_default();
    let job: Job = serde_json::from_str(&job).context("kuring-bench starts this program")?;
    let pool = Box::leak(Box::new(Pool::with_len(job.pool_len, job.value_len)));
    let timed = if job.mode.is_timed() { job.measured.records.max(job.warm_up.records) } else { 0 };
    // Filled, so that its pages are resident before the producer is built.
    let mut report = Report { latencies_ns: vec![1; timed as usize], ..Report::default() };
    if job.mode == Mode::Paced {
        let ns = (0..timed).map(|_| AtomicU64::new(UNHEARD)).collect();
        OUTCOMES.times.get_or_init(|| Times { origin: Instant::now(), ns });
    }
    pause("loaded")?;

    let client = C::connect(&job)?;
    let needs_runtime = job.mode == Mode::Awaited && client.runtime().is_none();
    let runtime = needs_runtime.then(|| tasks::runtime(&job)).transpose()?;
    let run = &*Box::leak(Box::new(Run { client, runtime, job: job.clone(), pool }));
    report.warm_up_records = run.pass(job.warm_up, &mut report)?;
    pause("warm")?;

    let start = Instant::now();
    report.records = run.pass(job.measured, &mut report)?;
    report.elapsed_ns = start.elapsed().as_nanos() as u64;
    pause("done")?;

    (report.version, report.timer_ns) = (run.client.version(), timer_ns());
    println!("{}", serde_json::to_string(&report)?);
    // Some clients take long to close, and all is acknowledged.
    std::process::exit(0)
}

fn pause(stage: &str) -> Result<()> {
    println!("{stage}");
    ensure!(io::stdin().read_line(&mut String::new())? > 0, "the harness has gone");
    Ok(())
}

fn timer_ns() -> f64 {
    const READINGS: u32 = 100_000;
    let start = Instant::now();
    let last = (0..READINGS).fold(start, |_, _| hint::black_box(Instant::now()));
    (last - start).as_nanos() as f64 / f64::from(READINGS)
}

struct Run<C> {
    client: C,
    /// For the tasks of a client that has no runtime of its own.
    runtime: Option<tokio::runtime::Runtime>,
    job: Job,
    pool: &'static Pool,
}

impl<C: Client> Run<C> {
    /// Returns how many records it sent, once all are acknowledged.
    fn pass(&'static self, length: Length, report: &mut Report) -> Result<u64> {
        let deadline = Instant::now() + Duration::from_secs_f64(length.seconds);
        report.latencies_ns.clear();
        let all = 0..length.records;
        let sent = match self.job.mode {
            Mode::FlatOut => self.flat_out(length.records, deadline)?,
            Mode::Heard => self.hearing_all(all, deadline)?,
            Mode::Transactions => {
                return in_strides(all, self.job.transaction_len, deadline, |numbers| {
                    report.commits += 1;
                    self.client.transact(|| self.send_all(numbers))
                });
            }
            Mode::Awaited => {
                let runtime = self.runtime.as_ref().or(self.client.runtime());
                let send = |number| self.client.send_awaited(self.record(number));
                tasks::run(runtime.context("no runtime")?, self.job.threads, all, deadline, send)?
            }
            Mode::Call => self.time_calls(length.records, &mut report.latencies_ns)?,
            Mode::RoundTrip => in_strides(all, 1, deadline, |numbers| {
                let (record, start) = (self.record(numbers.start), Instant::now());
                self.client.send_and_wait(record)?;
                report.latencies_ns.push(start.elapsed().as_nanos() as u64);
                Ok(())
            })?,
            Mode::Paced => self.pace(length.records, report)?,
        };
        self.client.flush()?;
        Ok(sent)
    }

    fn flat_out(&self, records: u64, deadline: Instant) -> Result<u64> {
        let threads = self.job.threads;
        let send_share = |thread: u64| {
            let share = records * thread / threads..records * (thread + 1) / threads;
            in_strides(share, STRIDE * 4, deadline, |numbers| self.send_all(numbers))
        };
        thread::scope(|scope| {
            let others: Vec<_> =
                (1..threads).map(|thread| scope.spawn(move || send_share(thread))).collect();
            let others = others.into_iter().map(|other| other.join().expect("a send panicked"));
            [send_share(0)].into_iter().chain(others).sum()
        })
    }

    fn send_all(&self, numbers: Range<u64>) -> Result<()> {
        for first in numbers.clone().step_by(STRIDE as usize) {
            self.client.tend()?;
            let len = (numbers.end - first).min(STRIDE) as usize;
            let mut records = (0..len).map(|index| self.record(first + index as u64));
            if self.job.is_in_bursts {
                self.client.send_burst(records)?;
            } else {
                records.try_for_each(|record| self.client.send(record))?;
            }
        }
        Ok(())
    }

    fn hearing_all(&self, numbers: Range<u64>, deadline: Instant) -> Result<u64> {
        OUTCOMES.count.store(0, Relaxed);
        let sent = in_strides(numbers, STRIDE * 4, deadline, |mut numbers| {
            numbers.try_for_each(|number| self.client.send_heard(self.record(number)))
        })?;
        self.client.flush()?;
        await_outcomes(|| OUTCOMES.count.load(Relaxed) == sent)?;
        Ok(sent)
    }

    fn time_calls(&self, records: u64, latencies_ns: &mut Vec<u64>) -> Result<u64> {
        let start = Instant::now();
        for number in 0..records {
            if number.is_multiple_of(STRIDE) {
                self.client.tend()?;
            }
            let due = start + Duration::from_nanos(number * self.job.interval_ns);
            let record = self.record(number);
            let mut before = Instant::now();
            while before < due {
                before = Instant::now();
            }
            self.client.send(record)?;
            latencies_ns.push(before.elapsed().as_nanos() as u64);
        }
        Ok(records)
    }

    /// A record that is sent late is charged for that, so a stall cannot hide.
    fn pace(&self, records: u64, report: &mut Report) -> Result<u64> {
        let times = OUTCOMES.times.get().expect("a paced job has times");
        let start_ns = times.now_ns();
        let due_ns = |number| start_ns + number * self.job.interval_ns;
        report.sleeps = 0;
        for number in 0..records {
            if let Some(early_ns @ 1..) = due_ns(number).checked_sub(times.now_ns()) {
                thread::sleep(Duration::from_nanos(early_ns));
                report.sleeps += 1;
            }
            self.client.send_heard(self.record(number))?;
        }
        for (number, heard_ns) in (0..records).zip(&times.ns) {
            await_outcomes(|| heard_ns.load(Relaxed) != UNHEARD)?;
            report.latencies_ns.push(heard_ns.swap(UNHEARD, Relaxed) - due_ns(number));
        }
        Ok(records)
    }

    #[inline(always)]
    fn record(&self, number: u64) -> Outgoing {
        let value = self.pool.value(number);
        let trace = self.job.has_headers.then(|| self.pool.trace(number));
        let record = Outgoing { number, topic: 0, partition: None, key: None, value, trace };
        match self.job.placing {
            Placing::Keyless => record,
            Placing::Keyed => Outgoing { key: Some(self.pool.key(number)), ..record },
            Placing::InTurn => {
                let topics = self.job.topics.len() as u64;
                let partition = Some((number / topics % self.job.partitions as u64) as i32);
                Outgoing { topic: (number % topics) as usize, partition, ..record }
            }
        }
    }
}

/// Hands `numbers` to `send` a stride at a time, until the deadline. Returns how many it handed.
fn in_strides(
    numbers: Range<u64>,
    stride: u64,
    deadline: Instant,
    mut send: impl FnMut(Range<u64>) -> Result<()>,
) -> Result<u64> {
    let mut next = numbers.start;
    loop {
        let end = numbers.end.min(next + stride);
        send(next..end)?;
        next = end;
        if next == numbers.end || Instant::now() >= deadline {
            return Ok(next - numbers.start);
        }
    }
}

fn await_outcomes(are_heard: impl Fn() -> bool) -> Result<()> {
    let mut deadline = None;
    while !are_heard() {
        let deadline = *deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
        ensure!(Instant::now() < deadline, "a record failed, or had no outcome for {PATIENCE:?}");
        thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}
