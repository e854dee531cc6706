//! The results as Markdown.

use std::collections::BTreeSet;

use kuring_bench_job::Mode;
use kuring_core::config::Config;

use crate::contender::Variant;
use crate::results::{AtBroker, Measure, Row, Sample, Series, Spread, cpu_ns, millions_a_second};
use crate::workload::Question;

const OUTCOMES_CPU_MAX: f64 = 1.3;
const FILE_CPU_MAX: f64 = 1.2;
const GROWTH_MAX: f64 = 10.0;
/// For a driven producer, as ratios to the floor's.
const DRIVEN_P50_MAX: f64 = 1.15;
const DRIVEN_CPU_MAX: f64 = 1.6;
const BEYOND_BUFFER_MIB_MAX: f64 = 8.0;
const PERCENTILES: [&str; 3] = ["p50", "p99", "p99.9"];

/// A table: its heading, its columns, and the lines that a row gives it.
type Section = (&'static str, &'static str, fn(&Row) -> Vec<String>);

const SECTIONS: &[Section] = &[
    (
        "Throughput",
        "Work | kuring, million a second | Best peer | Ratio | Target | kuring, CPU ns a record \
         | Best peer | Ratio | Target",
        throughput,
    ),
    (
        "Streams, beside their floors",
        "Work | Replay, million a second | kuring's share | Target | CPU ns a record \
         | One writer, million a second | kuring's share | CPU ns a record",
        beside_stream_floors,
    ),
    ("Latency", "Work | Percentile | kuring, µs | Best peer | Ratio | Target", latency),
    (
        "One record at a time, beside a bare socket",
        "Work | Client | p50, µs | Ratio | Target | CPU ns a record | Ratio | Target \
         | Context switches a record | System calls a record",
        beside_floor,
    ),
    ("kuring beside itself", "Work | Without | With | Ratio | Target", beside_itself),
    (
        "Drivers, with keys over 60 partitions",
        "Work | Driver | Million a second | CPU ns a record | Of that, not on the sending thread \
         | System calls for 1,000 records",
        drivers,
    ),
    (
        "kuring's resident memory, the most of any round",
        "Work | Whole process, MiB | Before the producer was built | The rest | Target",
        memory,
    ),
    (
        "Every client: throughput",
        "Work | Client | Million a second | CPU ns a record | Records a batch | Bytes a record \
         | Broker's CPU ns a record | Peak MiB | Settings",
        every_throughput,
    ),
    (
        "Every client: latency",
        "Work | Client | p50, µs | p99 | p99.9 | Reading the clock, ns | Peak MiB | Settings",
        every_latency,
    ),
];

pub(crate) fn markdown(rows: &[Row]) -> String {
    let mut text = String::new();
    for (heading, columns, lines) in SECTIONS {
        let lines: String =
            rows.iter().flat_map(lines).map(|line| format!("| {line} |\n")).collect();
        if !lines.is_empty() {
            let rule = "---|".repeat(columns.split('|').count());
            text += &format!("## {heading}\n\n| {columns} |\n|{rule}\n{lines}\n");
        }
    }
    text + &method(rows)
}

fn throughput(row: &Row) -> Vec<String> {
    let Question::Throughput(targets) = row.workload().question else { return Vec::new() };
    let (rate_target, cpu_target) = targets.unzip();
    let line = |kuring| {
        let rate_goal = rate_target.map(Target::AtLeast);
        let rate = compare(kuring, row.fastest_peer(), millions_a_second, rate_goal);
        let cpu =
            compare(kuring, row.peer_with_least(cpu_ns), cpu_ns, cpu_target.map(Target::AtMost));
        format!("{} | {rate} | {cpu}", work(row, kuring))
    };
    row.kuring().map(line).collect()
}

fn beside_stream_floors(row: &Row) -> Vec<String> {
    let floors = row.floor(Some(Variant::Replay)).zip(row.floor(Some(Variant::OneWriter)));
    let Some((replay, writer)) = floors else { return Vec::new() };
    let line = |kuring: &Series| {
        let share =
            |floor: &Series| kuring.median(millions_a_second) / floor.median(millions_a_second);
        let [replay_rate, writer_rate] = [replay, writer].map(|floor| {
            format!("{} | {:.2}", show(floor.spread(millions_a_second)), share(floor))
        });
        let [replay_cpu, writer_cpu] = [replay, writer].map(|floor| show(floor.spread(cpu_ns)));
        let target = row.workload().share_of_replay.map(Target::AtLeast);
        let verdict = target.map(|target| target.judge(share(replay))).unwrap_or_default();
        let work = work(row, kuring);
        format!("{work} | {replay_rate} | {verdict} | {replay_cpu} | {writer_rate} | {writer_cpu}")
    };
    row.kuring().map(line).collect()
}

fn latency(row: &Row) -> Vec<String> {
    let Question::Latency(targets) = row.workload().question else { return Vec::new() };
    let line = |(kuring, index): (&Series, usize)| {
        let has_target = kuring.contender.variant.is_none() || kuring.contender.is_driven();
        let target = targets[index].filter(|_| has_target);
        let measure = percentile_us(index);
        let cells =
            compare(kuring, row.peer_with_least(measure), measure, target.map(Target::AtMost));
        format!("{} | {} | {cells}", work(row, kuring), PERCENTILES[index])
    };
    row.kuring().flat_map(|kuring| [0, 1, 2].map(|index| (kuring, index))).map(line).collect()
}

fn beside_floor(row: &Row) -> Vec<String> {
    let Some(floor) = row.floor(None) else { return Vec::new() };
    let line = |series: &Series| {
        let cells = |measure: &dyn Fn(&Sample) -> f64, most| {
            let ratio = series.median(measure) / floor.median(measure);
            let verdict = series.contender.is_driven().then(|| Target::AtMost(most).judge(ratio));
            format!(
                "{} | {ratio:.2} | {}",
                show(series.spread(measure)),
                verdict.unwrap_or_default()
            )
        };
        let switches = |sample: &Sample| sample.context_switches_a_record.unwrap_or(f64::NAN);
        let calls = series.traced.as_ref().and_then(|sample| sample.system_calls_a_record);
        format!(
            "{} | {} | {} | {} | {:.2} | {}",
            row.workload().title,
            name(series),
            cells(&percentile_us(0), DRIVEN_P50_MAX),
            cells(&cpu_ns, DRIVEN_CPU_MAX),
            series.median(switches),
            calls.map_or("not counted".to_owned(), |calls| format!("{calls:.2}")),
        )
    };
    row.series.iter().map(line).collect()
}

fn beside_itself(row: &Row) -> Vec<String> {
    let at_most = |most| Some(Target::AtMost(most));
    let (unit, measure, target): (_, fn(&Sample) -> f64, _) = match row.workload().question {
        Question::Outcomes => ("CPU ns a record", cpu_ns, at_most(OUTCOMES_CPU_MAX)),
        Question::File => ("CPU ns a record", cpu_ns, at_most(FILE_CPU_MAX)),
        Question::Scale => ("seconds", |sample| sample.seconds, at_most(GROWTH_MAX)),
        Question::Connections(least) => (
            "million a second over 1 and 4 connections",
            millions_a_second,
            least.map(Target::AtLeast),
        ),
        _ => return Vec::new(),
    };
    let line = |[without, with]: &[Series; 2]| {
        let (before, after) = (without.spread(measure), with.spread(measure));
        let ratio = after.median / before.median;
        // Linear growth lands on its target, so noise alone would decide.
        let is_level = row.workload().question == Question::Scale
            && after.lowest <= GROWTH_MAX * before.highest;
        let verdict = match target {
            _ if is_level && ratio > GROWTH_MAX => format!("≤ {GROWTH_MAX}: within the spread"),
            target => target.map(|target| target.judge(ratio)).unwrap_or_default(),
        };
        let (work, before, after) = (work(row, without), show(before), show(after));
        format!("{work}, {unit} | {before} | {after} | {ratio:.2} | {verdict}")
    };
    row.series.as_chunks().0.iter().map(line).collect()
}

fn drivers(row: &Row) -> Vec<String> {
    if row.workload().question != Question::Drivers {
        return Vec::new();
    }
    let line = |series: &Series| {
        let elsewhere =
            |sample: &Sample| sample.cpu_ns_a_record - sample.main_thread_cpu_ns_a_record;
        let calls = series.traced.as_ref().and_then(|sample| sample.system_calls_a_record);
        format!(
            "{} | {} | {} | {} | {} | {}",
            work(row, series).trim_end_matches(", poll").trim_end_matches(": kuring"),
            series.samples[0].version.rsplit(' ').next().unwrap_or_default(),
            show(series.spread(millions_a_second)),
            show(series.spread(cpu_ns)),
            show(series.spread(elsewhere)),
            calls.map_or("not counted".to_owned(), |calls| figure(calls * 1000.0)),
        )
    };
    row.series.iter().map(line).collect()
}

fn memory(row: &Row) -> Vec<String> {
    let line = |kuring: &Series| {
        let own = |sample: &Sample| sample.peak_mib - sample.harness_mib;
        let worst = kuring.samples.iter().max_by(|a, b| own(a).total_cmp(&own(b)))?;
        let mut settings = vec![("bootstrap.servers", "localhost:9092")];
        let own_settings = kuring.settings.iter().filter(|(key, _)| !key.starts_with("bench."));
        settings.extend(own_settings.map(|(key, value)| (key.as_str(), value.as_str())));
        let buffer_mib = Config::parse(&settings).ok()?.buffer_memory as f64 / f64::from(1 << 20);
        // A buffer file has its journal besides the slab.
        let verdict = match kuring.contender.variant {
            Some(Variant::File) => String::new(),
            _ => Target::AtMost(buffer_mib + BEYOND_BUFFER_MIB_MAX).judge(own(worst)),
        };
        let Sample { peak_mib, harness_mib, .. } = worst;
        let (work, own) = (work(row, kuring), own(worst));
        Some(format!("{work} | {peak_mib:.1} | {harness_mib:.1} | {own:.1} | {verdict}"))
    };
    row.kuring().filter_map(line).collect()
}

fn every_throughput(row: &Row) -> Vec<String> {
    let line = |series: &Series| {
        let at_broker = |measure: fn(AtBroker) -> Option<f64>| {
            let of = |sample: &Sample| sample.at_broker.and_then(measure);
            let median = || series.median(|sample: &Sample| of(sample).unwrap_or(f64::NAN));
            of(&series.samples[0]).map(|_| figure(median())).unwrap_or_default()
        };
        let cells = [
            show(series.spread(millions_a_second)),
            show(series.spread(cpu_ns)),
            at_broker(|counts| counts.records_a_batch),
            at_broker(|counts| counts.bytes_a_record),
            at_broker(|counts| Some(counts.cpu_ns_a_record)),
        ];
        about_client(row, series, &cells)
    };
    row.series.iter().filter(|_| !row.workload().mode.is_timed()).map(line).collect()
}

fn every_latency(row: &Row) -> Vec<String> {
    let line = |series: &Series| {
        let [p50, p99, p999] = [0, 1, 2].map(|index| show(series.spread(percentile_us(index))));
        let timer = figure(series.median(|sample: &Sample| sample.timer_ns));
        about_client(row, series, &[p50, p99, p999, timer])
    };
    row.series.iter().filter(|_| row.workload().mode.is_timed()).map(line).collect()
}

fn about_client(row: &Row, series: &Series, cells: &[String]) -> String {
    let settings = series.settings.iter();
    let settings =
        settings.filter(|(key, _)| !["acks", "enable.idempotence"].contains(&key.as_str()));
    let settings: Vec<_> = settings.map(|(key, value)| escape(&format!("{key}={value}"))).collect();
    let peak = series.spread(|sample: &Sample| sample.peak_mib).highest;
    let (title, client) = (row.workload().title, name(series));
    format!("{title} | {client} | {} | {peak:.0} | {}", cells.join(" | "), settings.join(", "))
}

fn method(rows: &[Row]) -> String {
    let mut facts = BTreeSet::new();
    for row in rows {
        facts.insert((0, format!("Machine: {}", row.machine)));
        facts.insert((1, format!("Build: {}", row.build)));
        facts.insert((2, format!("Rounds: {}", row.series[0].samples.len())));
        for Series { contender, samples, .. } in &row.series {
            facts.insert((
                3 + contender.client as u8,
                format!("{}: {}", contender.client, samples[0].version),
            ));
        }
        for peer in &row.failures {
            let count = row.failures.iter().filter(|other| *other == peer).count();
            let (title, peer) = (row.workload().title, escape(&peer.to_string()));
            facts.insert((u8::MAX, format!("Runs that failed: {count} of {peer}, on {title}")));
        }
    }
    let has_calls = rows.iter().any(|row| row.workload().mode == Mode::Call);
    let timer =
        if has_calls { " A send call's time includes one reading of the clock." } else { "" };
    let facts: String = facts.iter().map(|(_, fact)| format!("- {fact}\n")).collect();
    format!(
        "## Method\n\nA figure is the median of interleaved runs, with the lowest and the highest. \
         A ratio divides kuring's median by\nthe best peer's for that figure. All are idempotent \
         with `acks=all`, and the broker confirmed every record. CPU is\nthe client's whole \
         process, user and system.{timer}\n\n{facts}"
    )
}

#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    fn judge(self, value: f64) -> String {
        let (sign, limit, is_met) = match self {
            Self::AtLeast(limit) => ('≥', limit, value >= limit),
            Self::AtMost(limit) => ('≤', limit, value <= limit),
        };
        let verdict = if is_met { "met" } else { "**missed**" };
        format!("{sign} {}: {verdict}", (limit * 1000.0).round() / 1000.0)
    }
}

/// Four cells: kuring, the peer, their ratio, and the verdict.
fn compare(
    kuring: &Series,
    peer: Option<&Series>,
    measure: impl Measure,
    target: Option<Target>,
) -> String {
    let own = show(kuring.spread(measure));
    let Some(peer) = peer else { return format!("{own} | | |") };
    let ratio = kuring.median(measure) / peer.median(measure);
    let verdict = target.map(|target| target.judge(ratio)).unwrap_or_default();
    format!(
        "{own} | {}, {} | {} | {verdict}",
        show(peer.spread(measure)),
        name(peer),
        figure(ratio)
    )
}

fn percentile_us(index: usize) -> impl Measure {
    move |sample: &Sample| sample.percentiles_ns.map_or(f64::NAN, |all| all[index] as f64 / 1e3)
}

/// The row's title, and which kuring this is if it is not the plain one.
fn work(row: &Row, kuring: &Series) -> String {
    match name(kuring).as_str() {
        "kuring" => row.workload().title.to_owned(),
        name => format!("{}: {name}", row.workload().title),
    }
}

fn name(series: &Series) -> String {
    escape(&series.contender.to_string())
}

/// Keeps a setting from the command line inside its cell.
fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('|', r"\|").replace('<', r"\<").replace(char::is_control, " ")
}

fn show(Spread { lowest, median, highest }: Spread) -> String {
    format!("{} ({} to {})", figure(median), figure(lowest), figure(highest))
}

/// With three significant digits, or all of a larger number's.
pub(crate) fn figure(value: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contender::{Contender, Variant};

    /// Each run is a million records: its seconds, and its CPU a record, which is also each latency.
    fn series(contender: &str, runs: &[(f64, f64)]) -> Series {
        let sample = |&(seconds, cpu_ns_a_record)| Sample {
            records: 1_000_000,
            seconds,
            cpu_ns_a_record,
            percentiles_ns: Some([cpu_ns_a_record as u64; 3]),
            harness_mib: 5.0,
            peak_mib: 45.5,
            ..Sample::default()
        };
        let (contender, samples) = (contender.parse().unwrap(), runs.iter().map(sample).collect());
        Series { contender, settings: Default::default(), samples, traced: None }
    }

    fn row(workload: &str, series: Vec<Series>) -> Row {
        let (machine, build, failures) = Default::default();
        Row { workload: workload.into(), machine, build, series, failures }
    }

    fn three_clients() -> Vec<Series> {
        vec![
            series("kuring", &[(0.05, 50.0), (0.1, 190.0), (0.08, 110.0)]),
            series("java", &[(0.25, 500.0), (0.5, 700.0)]),
            series("franz-go", &[(0.5, 400.0)]),
        ]
    }

    #[test]
    fn rate_and_cpu_are_each_held_against_their_own_best_peer() {
        let rate = "12.5 (10.0 to 20.0) | 3.00 (2.00 to 4.00), java | 4.17 | ≥ 1.5: met";
        let cpu = "110 (50.0 to 190) | 400 (400 to 400), franz-go | 0.275 | ≤ 0.25: **missed**";
        let expected = format!("real Kafka, 1 partition | {rate} | {cpu}");
        assert_eq!(throughput(&row("kafka-single", three_clients())), [expected]);
    }

    #[test]
    fn each_percentile_has_its_own_target() {
        let lines = latency(&row("call", three_clients()));
        let verdicts: Vec<_> =
            lines.iter().map(|line| line.split_once("0.275 | ").unwrap().1).collect();
        assert_eq!(verdicts, ["≤ 0.6: met", "", "≤ 0.2: **missed**"]);
    }

    #[test]
    fn only_a_driven_kuring_is_held_against_the_floor_which_is_no_peer() {
        let mut driven = series("kuring", &[(1.0, 1200.0)]);
        driven.contender.variant = Some(Variant::Driven);
        let others = [("floor", 1000.0), ("java", 2400.0)];
        let others = others.map(|(client, cost)| series(client, &[(1.0, cost)]));
        let row = row("ack", [driven].into_iter().chain(others).collect());
        let lines = beside_floor(&row);
        assert!(lines[0].contains("| 1.20 | ≤ 1.15: **missed** |"), "{lines:?}");
        assert!(lines[0].contains("| 1.20 | ≤ 1.6: met |") && !lines[2].contains('≤'), "{lines:?}");
        assert!(latency(&row)[0].ends_with("java | 0.500 | ≤ 1: met"));
    }

    #[test]
    fn memory_is_held_against_the_buffer_that_was_set() {
        let mut row = row("single", three_clients());
        assert!(memory(&row)[0].ends_with("45.5 | 5.0 | 40.5 | ≤ 40: **missed**"));
        row.series[0].settings.insert("buffer.memory".into(), (64 << 20).to_string());
        assert!(memory(&row)[0].ends_with("≤ 72: met"));
    }

    #[test]
    fn growth_beyond_the_spread_misses() {
        let verdict = |seconds| {
            let mut long = series("kuring", &[(seconds, 1.0)]);
            long.contender = Contender { variant: Some(Variant::TenTimes), ..long.contender };
            let short = series("kuring", &[(0.9, 1.0), (1.0, 1.0), (1.1, 1.0)]);
            beside_itself(&row("scale", vec![short, long]))[0]
                .rsplit(": ")
                .next()
                .unwrap()
                .to_owned()
        };
        assert_eq!([9.0, 10.5, 11.5].map(verdict), ["met", "within the spread", "**missed**"]);
    }

    #[test]
    fn a_peers_failed_runs_are_told() {
        let mut row = row("single", three_clients());
        row.failures = vec!["java".parse().unwrap(); 2];
        assert!(method(&[row]).ends_with("failed: 2 of java, on 1 thread, 1 partition\n"));
    }

    #[test]
    fn a_setting_stays_in_its_cell() {
        assert_eq!(name(&series("kuring+client.id=a|b\n<i>", &[])), r"kuring+client.id=a\|b \<i>");
    }
}
