//! Tables for a terminal.

/// Stands in a table for a missing value or an empty list.
pub(crate) const NONE: &str = "-";

pub(crate) fn table<const N: usize>(
    heads: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    // One long name must not widen every row.
    const WIDTH_MAX: usize = 80;
    let rows: Vec<_> = [heads.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max).min(WIDTH_MAX)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Text from a broker or a file must not be able to steer the terminal.
pub(crate) fn text(text: Option<&str>) -> String {
    text.unwrap_or(NONE).escape_debug().to_string()
}
