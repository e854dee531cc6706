//! kuring and the Java producer meet the same scenarios on real Kafka, and kuring may not do worse.
//!
//! Each client has its defaults, but for what a scenario names. The Java consumer reads the logs
//! back. The program prints the table of docs/guarantees.md, and fails if kuring delivers fewer
//! records, doubles or reorders more, reports an outcome that the log contradicts, or misses the
//! scenario's own goal.
//!
//! It starts its own clusters, on `KAFKA_PORT` (19900) and 100 above, in place of any that are
//! there. Arguments choose the scenarios whose names contain them, and `--list` prints the names:
//!
//! ```sh
//! cargo test --workspace --features real-kafka --test real_versus_java -- narrow-link quota
//! ```

mod client;
mod cluster;
mod kuring_client;
mod load;
mod proxy;
mod run;
mod scenarios;
mod tally;

use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Result, ensure};

use crate::client::{Client, ClientKind};
use crate::cluster::Clusters;
use crate::run::Run;
use crate::scenarios::{GROUPS, Scenario};
use crate::tally::{Tally, with_commas};

/// The longest that anything is waited for. It is above `max.block.ms` and `delivery.timeout.ms`
/// together, so that a client's own timeouts come first.
const PATIENCE: Duration = Duration::from_secs(240);

fn main() -> Result<()> {
    let (flags, filters): (Vec<_>, Vec<_>) = env::args().skip(1).partition(|a| a.starts_with('-'));
    if flags.iter().any(|flag| flag == kuring_client::FLAG) {
        return kuring_client::serve();
    }
    let names = || GROUPS.iter().flat_map(|group| group.scenarios).map(|scenario| scenario.name);
    if flags.iter().any(|flag| flag == "--list") {
        names().for_each(|name| println!("{name}"));
        return Ok(());
    }
    for filter in &filters {
        ensure!(
            names().any(|name| name.contains(filter)),
            "no scenario is named {filter}; see --list"
        );
    }
    compare(|scenario| filters.is_empty() || filters.iter().any(|f| scenario.name.contains(f)))
}

fn compare(is_chosen: impl Fn(&Scenario) -> bool) -> Result<()> {
    let clients = &[Client::start(ClientKind::Kuring)?, Client::start(ClientKind::Java)?];
    let mut rows = Vec::new();
    for group in GROUPS.iter().filter(|group| group.scenarios.iter().any(&is_chosen)) {
        let clusters = &Clusters::start(group.cluster)?;
        thread::scope(|scope| {
            let chosen = group.scenarios.iter().filter(|scenario| is_chosen(scenario));
            let threads: Vec<_> =
                chosen.map(|scenario| scope.spawn(|| judge(scenario, clients, clusters))).collect();
            rows.extend(threads.into_iter().map(|thread| thread.join().expect("it panicked")));
        });
    }

    println!("\n| Scenario | Records | kuring delivers | Java delivers |\n|---|--:|---|---|");
    rows.iter().for_each(|row| println!("{}", row.markdown));
    let failed: Vec<_> = rows.iter().filter(|row| !row.has_passed).map(|row| row.name).collect();
    ensure!(failed.is_empty(), "these scenarios failed: {}", failed.join(" "));
    Ok(())
}

struct Row {
    name: &'static str,
    markdown: String,
    has_passed: bool,
}

/// Plays a scenario, and prints its verdict at once, with the evidence if it failed.
fn judge(scenario: &Scenario, clients: &[Client; 2], clusters: &Clusters) -> Row {
    let (Scenario { name, title, goal, .. }, began) = (scenario, Instant::now());
    let (cells, mut evidence) = match play(scenario, clients, clusters) {
        Ok([kuring, java]) => {
            let shortfalls = kuring.shortfalls(&java, *goal);
            let mut evidence: Vec<_> = shortfalls.into_iter().map(str::to_owned).collect();
            if !evidence.is_empty() {
                evidence.extend(kuring.errors.iter().map(|error| format!("kuring: {error}")));
                evidence.extend(java.errors.iter().map(|error| format!("Java: {error}")));
            }
            (format!("{} | {kuring} | {java}", with_commas(kuring.sent)), evidence)
        }
        Err(error) => ("| Did not finish |".to_owned(), vec![format!("{error:#}")]),
    };
    let has_passed = evidence.is_empty();
    if !has_passed {
        evidence.extend(brokers_complaints(clusters, &format!("{name}-kuring")));
    }
    let verdict = if has_passed { "passed" } else { "FAILED" };
    let evidence: String = evidence.iter().map(|line| format!("\n    {line}")).collect();
    println!("{name} {verdict} in {} s: {cells}{evidence}", began.elapsed().as_secs());
    Row { name, markdown: format!("| {title} | {cells} |"), has_passed }
}

fn play(scenario: &Scenario, clients: &[Client; 2], clusters: &Clusters) -> Result<[Tally; 2]> {
    let mut runs = clients.each_ref().map(|client| Run::new(scenario.name, client, clusters));
    (scenario.play)(&mut runs)?;
    let ([kuring, java], [_, reader]) = (runs, clients);
    Ok([kuring.tally(reader)?, java.tally(reader)?])
}

/// Each broker's last few warnings and errors about a topic.
fn brokers_complaints(clusters: &Clusters, topic: &str) -> Vec<String> {
    let is_complaint = |line: &&str| line.contains(topic) && !line.contains(" INFO ");
    let complaints = (1..=clusters.home.broker_count()).flat_map(|broker| {
        let log = clusters.home.broker_log(broker).unwrap_or_else(|error| error.to_string());
        let lines: Vec<_> = log.lines().filter(is_complaint).collect();
        let last = &lines[lines.len().saturating_sub(4)..];
        last.iter().map(|line| format!("broker {broker}: {line}")).collect::<Vec<_>>()
    });
    complaints.collect()
}
