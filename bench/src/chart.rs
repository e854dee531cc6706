//! The throughput rows as an SVG chart: kuring beside the best peer of each.
//!
//! It has no background, and its colours can be read on white and on black, since a page's theme
//! does not reach an image.

use crate::report::figure;
use crate::results::{Measure, Row, Series, cpu_ns, millions_a_second};
use crate::workload::Question;

const KURING: &str = "#e5690f";
const PEER: &str = "#8b949e";
const TEXT: &str = "#737d88";

const WIDTH: f64 = 900.0;
const TOP: f64 = 40.0;
const ROW_HEIGHT: f64 = 44.0;
const BAR_HEIGHT: f64 = 15.0;
const BAR_MAX: f64 = 205.0;
const RATE_LEFT: f64 = 225.0;
const CPU_LEFT: f64 = 555.0;

/// kuring, and a peer.
type Pair<'a> = [&'a Series; 2];

/// `None` if no row with a target has both kuring and a peer. A bar names only its client, so a
/// kuring that was given settings beside its name is not drawn.
pub(crate) fn svg(rows: &[Row]) -> Option<String> {
    let rows =
        rows.iter().filter(|row| matches!(row.workload().question, Question::Throughput(Some(_))));
    let (mut titles, mut rates, mut cpus) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        let plain = row.kuring().find(|kuring| kuring.contender.extras.is_empty());
        if let (Some(kuring), Some(fastest), Some(leanest)) =
            (plain, row.fastest_peer(), row.peer_with_least(cpu_ns))
        {
            titles.push(row.workload().title);
            rates.push([kuring, fastest]);
            cpus.push([kuring, leanest]);
        }
    }
    titles.first()?;

    let height = top_of(titles.len());
    let mut parts = vec![format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{TEXT}">
<title>kuring beside the best other client of each row</title>"#
    )];
    for (index, title) in titles.iter().enumerate() {
        let (x, y) = (RATE_LEFT - 12.0, top_of(index) + BAR_HEIGHT + 5.0);
        parts.push(format!(r#"<text x="{x}" y="{y}" text-anchor="end">{title}</text>"#));
    }
    parts.extend(panel(
        RATE_LEFT,
        "Million records a second (more is better)",
        &rates,
        millions_a_second,
    ));
    parts.extend(panel(CPU_LEFT, "CPU a record, ns (less is better)", &cpus, cpu_ns));
    Some(parts.join("\n") + "\n</svg>\n")
}

fn panel(left: f64, heading: &str, pairs: &[Pair<'_>], measure: impl Measure) -> Vec<String> {
    let longest = pairs.iter().flatten().map(|series| series.median(measure)).fold(0.0, f64::max);
    let mut parts = vec![format!(r#"<text x="{left}" y="22" font-weight="bold">{heading}</text>"#)];
    for (index, pair) in pairs.iter().enumerate() {
        let looks = [(0.0, KURING, KURING, "bold"), (BAR_HEIGHT + 1.0, PEER, TEXT, "normal")];
        for (series, (offset, colour, ink, weight)) in pair.iter().zip(looks) {
            let value = series.median(measure);
            let (top, width) = (top_of(index) + offset, value / longest * BAR_MAX);
            let (x, y) = (left + width + 6.0, top + BAR_HEIGHT - 3.0);
            let (value, client) = (figure(value), series.contender.client);
            parts.push(format!(
                r#"<rect x="{left}" y="{top}" width="{width:.1}" height="{BAR_HEIGHT}" rx="2" fill="{colour}"/>
<text x="{x:.1}" y="{y}" font-size="12" font-weight="{weight}" fill="{ink}">{value} {client}</text>"#
            ));
        }
    }
    parts
}

fn top_of(index: usize) -> f64 {
    TOP + index as f64 * ROW_HEIGHT
}
