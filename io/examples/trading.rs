//! A trading loop that publishes ticks and hears their outcomes, and never locks, allocates or
//! enters the kernel to do so.
//!
//! `BOOTSTRAP_SERVERS=localhost:9092 SENDER_CPU=1 cargo run --release --example trading`

use std::env;
use std::error::Error;
use std::time::Duration;

use kuring::{ErrorKind, Outcome, Producer, Record};

const TICKS: u64 = 100_000;

pub(crate) fn main() -> Result<(), Box<dyn Error>> {
    let servers = env::var("BOOTSTRAP_SERVERS").unwrap_or("localhost:9092".into());
    let cpu = env::var("SENDER_CPU").map_or(Ok(1), |cpu| cpu.parse())?;
    let (producer, mut outcomes) = Producer::builder(servers).low_latency(cpu).build_polled()?;
    let ticks = producer.topic("ticks")?;
    ticks.ready(Duration::from_secs(30))?;

    let (mut written, mut skipped) = (0, 0);
    let mut hear = |sequence: u64, outcome: &Outcome<'_>| match outcome.result() {
        Ok(_) => written += 1,
        Err(error) => eprintln!("tick {sequence}: {error}"),
    };
    for sequence in 0..TICKS {
        let price = 10_000 + sequence % 50;
        let tick = Record::in_place(16, |bytes| {
            bytes[..8].copy_from_slice(&sequence.to_be_bytes());
            bytes[8..].copy_from_slice(&price.to_be_bytes());
            true
        });
        match ticks.try_send(tick.key("ACME").token(sequence)) {
            Ok(_) => {}
            // The market does not wait for the cluster, and the next tick replaces this one.
            Err(refused) if refused.kind() == ErrorKind::Full => skipped += 1,
            Err(refused) => return Err(refused.into()),
        }
        outcomes.poll(64, &mut hear);
    }

    let closed = producer.close(Duration::from_secs(30));
    outcomes.poll(usize::MAX, &mut hear);
    println!("{written} written, {skipped} skipped");
    Ok(closed?)
}
