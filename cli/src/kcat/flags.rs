//! The flags of `kuring -P`, spelled as kcat spells them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{ArgAction, Parser};

use super::delimiter::Delimiter;
use crate::console;
use crate::feed::Saving;

const EXAMPLES: &str = "\
Examples:
  Follow a log, compressed:
    tail -F app.log | kuring -P -b localhost -t logs -z zstd
  Send key:value lines, where an empty value deletes its key:
    kuring -P -b localhost -t users -K: -Z -l users.txt
  Send each file as one record, with a header:
    kuring -P -b localhost -t images -H source=camera *.png
  Send all of a file or none of it:
    kuring -P -b localhost -t orders -X transactional.id=import -l orders.jsonl";

/// Send standard input or files as records, with kcat's flags and defaults
#[derive(Parser)]
#[command(name = "kuring", version, after_help = EXAMPLES, args_override_self = true)]
#[command(override_usage = "kuring -P -b BROKERS -t TOPIC [OPTIONS] [FILE]...")]
#[command(mut_args(hyphens_in_values))]
pub(super) struct Flags {
    /// Files to send, each as one record unless -l is given; none is standard input
    #[arg(value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,

    /// Produce, which is the only one of kcat's modes here; implied unless the input is a terminal
    #[arg(short = 'P')]
    _produces: bool,

    /// Brokers as HOST[:PORT], separated by commas; the port is 9092 unless given
    #[arg(short)]
    pub(super) brokers: Option<String>,

    /// The topic to write to
    #[arg(short)]
    pub(super) topic: Option<String>,

    /// The partition to write to, or -1 for the partitioner's choice
    #[arg(short, default_value_t = -1, value_parser = partition)]
    pub(super) partition: i32,

    /// What ends a record; it may hold \n, \r, \t and \xNN
    #[arg(short = 'D', default_value = "\\n")]
    #[arg(value_parser = OsStringValueParser::new().try_map(Delimiter::parse))]
    pub(super) delimiter: Delimiter,

    /// What ends a record's key, written as for -D
    #[arg(short = 'K', value_name = "DELIMITER")]
    #[arg(value_parser = OsStringValueParser::new().try_map(Delimiter::parse))]
    pub(super) key_delimiter: Option<Delimiter>,

    /// The key of every record that -K finds none for
    #[arg(short)]
    pub(super) key: Option<OsString>,

    /// A header for every record, which is null without a value; may be repeated
    #[arg(short = 'H', value_name = "NAME[=VALUE]")]
    #[arg(value_parser = OsStringValueParser::new().try_map(header))]
    pub(super) headers: Vec<(String, Option<Vec<u8>>)>,

    /// Where -K splits a record, send an empty key or value as null
    #[arg(short = 'Z')]
    pub(super) nulls_empty: bool,

    /// Split the files at -D, as standard input is
    #[arg(short = 'l')]
    splits_files: bool,

    /// Stop after this many records
    #[arg(short, default_value_t = -1, hide_default_value = true, value_parser = integer)]
    pub(super) count: i64,

    /// Copy each record that is sent to standard output
    #[arg(short = 'T')]
    pub(super) tees: bool,

    #[command(flatten)]
    pub(super) saving: Saving,

    /// Compress with gzip, snappy, lz4 or zstd
    #[arg(short = 'z', value_name = "CODEC")]
    pub(super) codecs: Vec<String>,

    /// A setting; may be repeated. -X list describes all, and -X dump shows those that are set
    #[arg(short = 'X', value_name = "KEY=VALUE")]
    pub(super) properties: Vec<String>,

    /// A file of settings; without it, $KCAT_CONFIG or else ~/.config/kcat.conf is read
    #[arg(short = 'F', value_name = "FILE")]
    pub(super) config_files: Vec<PathBuf>,

    /// How long the cluster has to answer at the start
    #[arg(short, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    pub(super) metadata_timeout: Duration,

    /// Wait for a cluster that is down, and carry on after records have timed out
    #[arg(short = 'E')]
    pub(super) carries_on: bool,

    /// Say nothing unless something fails
    #[arg(short)]
    pub(super) quiet: bool,

    /// Say more; twice, say where each record was written
    #[arg(short, action = ArgAction::Count)]
    pub(super) verbosity: u8,

    /// Show the library's whole log, whichever contexts are named
    #[arg(short, value_name = "CONTEXTS")]
    pub(super) debug: Option<String>,

    /// A consumer's switches, which kcat also passes over when it produces
    #[arg(short = 'e', short_aliases = ['u', 'O', 'J'], hide = true)]
    _consumer_switches: bool,

    /// Likewise, with a value
    #[arg(short = 'o', hide = true)]
    _offset: Option<OsString>,
    #[arg(short = 'f', hide = true)]
    _output_format: Option<OsString>,
    #[arg(short = 'r', hide = true)]
    _registry: Option<OsString>,
}

impl Flags {
    /// Whether the input is split at `-D`, or each file is one record.
    pub(super) fn is_split(&self) -> bool {
        self.splits_files || self.files.is_empty()
    }

    /// Whether `-X` was given this word in place of a setting.
    pub(super) fn is_asked(&self, word: &str) -> bool {
        self.properties.iter().any(|given| given == word)
    }
}

/// To getopt, whatever follows such a flag is its value.
fn hyphens_in_values(flag: clap::Arg) -> clap::Arg {
    let has_value = flag.get_short().is_some() && flag.get_action().takes_values();
    flag.allow_hyphen_values(has_value)
}

fn header(argument: OsString) -> Result<(String, Option<Vec<u8>>)> {
    let mut parts = argument.as_bytes().splitn(2, |byte| *byte == b'=');
    let name = str::from_utf8(parts.next().unwrap_or_default())?;
    ensure!(!name.is_empty(), "expected NAME=VALUE or NAME");
    Ok((name.to_owned(), parts.next().map(<[u8]>::to_vec)))
}

/// As in C, the number is the digits that the argument starts with, or else 0.
fn integer(argument: &str) -> Result<i64> {
    let text = argument.trim();
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = if rest == digits { 0 } else { text[..text.len() - rest.len()].parse()? };
    if !rest.is_empty() || digits.is_empty() {
        console::note(format_args!(
            "{argument:?} is not a number, and counts as {number}, as in kcat"
        ));
    }
    Ok(number)
}

fn partition(argument: &str) -> Result<i32> {
    let number = i32::try_from(integer(argument)?).ok().filter(|number| *number >= -1);
    number.context("expected a partition's number, or -1 for the partitioner's choice")
}

/// kcat's producer takes 0 or less, and then has only `message.timeout.ms` as its limit.
fn seconds(argument: &str) -> Result<Duration> {
    let number = argument.parse().or_else(|_| integer(argument).map(|number| number as f64))?;
    let time = Duration::try_from_secs_f64(number).ok();
    Ok(time.filter(|time| !time.is_zero()).unwrap_or(Duration::MAX))
}
