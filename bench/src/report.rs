//! The results as Markdown.

use crate::client::{ClientKind, Sample};
use crate::workload::Workload;

/// All runs of one workload.
pub(crate) struct Row {
    pub(crate) workload: &'static Workload,
    pub(crate) series: Vec<Series>,
}

/// One client's runs of one workload: at least one.
pub(crate) struct Series {
    pub(crate) client: ClientKind,
    pub(crate) samples: Vec<Sample>,
}

/// There must be at least one row, and each must have the same clients.
pub(crate) fn markdown(rows: &[Row], records: u64) -> String {
    let mut lines = vec![
        "| Work | Client | Records a batch | Million records a second | CPU a record, ns | kuring's rate | kuring's CPU |".to_owned(),
        "|---|---|--:|--:|--:|--:|--:|".to_owned(),
    ];
    lines.extend(rows.iter().flat_map(Row::lines));
    let Row { series, .. } = &rows[0];
    let rounds = series[0].samples.len();
    lines.push(format!(
        "\nEach figure is the median of {rounds} interleaved runs of {records} records, with the \
         lowest and the highest. The last two\ncolumns divide kuring's median by that client's. CPU \
         is the client's whole process, user and system. The broker is\nanother process on the same \
         machine that checks CRCs and sequences; it counted every record.\n"
    ));
    lines.push(format!("- Machine: {}", machine()));
    lines.push(format!("- Build: {}, mimalloc", env!("KURING_BENCH_BUILD")));
    lines.extend(series.iter().map(|s| format!("- {}: {}", s.client, s.samples[0].setup)));
    lines.join("\n") + "\n"
}

impl Row {
    fn lines(&self) -> impl Iterator<Item = String> {
        let Workload { title, value_len, .. } = self.workload;
        let kuring = self.series.iter().find(|series| series.client == ClientKind::Kuring);
        self.series.iter().map(move |series| {
            let (client, rate, cpu) = (series.client, series.rate(), series.cpu());
            let ratios = kuring.filter(|_| client != ClientKind::Kuring).map(|kuring| {
                let rate_ratio = kuring.rate().median / rate.median;
                format!("{rate_ratio:.2}x | {:.3}x", kuring.cpu().median / cpu.median)
            });
            let (rate, cpu, ratios) = (rate.show(2), cpu.show(0), ratios.as_deref().unwrap_or("|"));
            let batch =
                Spread::of(series.samples.iter().map(|sample| sample.records_a_batch).collect())
                    .median;
            format!(
                "| {title}, {value_len} B | {client} | {batch:.0} | {rate} | {cpu} | {ratios} |"
            )
        })
    }
}

impl Series {
    fn rate(&self) -> Spread {
        Spread::of(self.samples.iter().map(|sample| sample.records_per_second / 1e6).collect())
    }

    fn cpu(&self) -> Spread {
        Spread::of(self.samples.iter().map(|sample| sample.cpu_ns_per_record).collect())
    }
}

struct Spread {
    lowest: f64,
    median: f64,
    highest: f64,
}

impl Spread {
    fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Self { lowest: values[0], median, highest: values[last] }
    }

    fn show(&self, decimals: usize) -> String {
        let Self { lowest, median, highest } = self;
        format!("{median:.decimals$} ({lowest:.decimals$} to {highest:.decimals$})")
    }
}

fn machine() -> String {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, name)| name.trim());
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    let kernel = nix::sys::utsname::uname().map_or(std::env::consts::OS.to_owned(), |system| {
        format!("{} {}", system.sysname().display(), system.release().display())
    });
    format!("{model}, {cpus} CPUs, {kernel}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::WORKLOADS;

    #[test]
    fn a_row_has_medians_spreads_and_ratios() {
        let series = |client, runs: &[(f64, f64)]| {
            let sample = |&(records_per_second, cpu_ns_per_record)| Sample {
                records_per_second,
                cpu_ns_per_record,
                records_a_batch: 18.0,
                setup: String::new(),
            };
            Series { client, samples: runs.iter().map(sample).collect() }
        };
        let series = vec![
            series(ClientKind::Kuring, &[(30e6, 50.0), (10e6, 90.0), (12e6, 60.0)]),
            series(ClientKind::Librdkafka, &[(3e6, 500.0), (1e6, 700.0)]),
        ];
        let lines: Vec<_> = Row { workload: &WORKLOADS[0], series }.lines().collect();
        let work = "| 1 thread, 1 partition, 100 B |";
        let kuring = "kuring | 18 | 12.00 (10.00 to 30.00) | 60 (50 to 90) | | |";
        let peer = "librdkafka | 18 | 2.00 (1.00 to 3.00) | 600 (500 to 700) | 6.00x | 0.100x |";
        assert_eq!(lines, [format!("{work} {kuring}"), format!("{work} {peer}")]);
    }
}
