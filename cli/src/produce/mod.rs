//! `kuring produce`: kafka-console-producer's way of turning lines into records.

pub(crate) mod arguments;
mod flags;
mod format;
mod headers;
mod properties;

use std::process::ExitCode;

use anyhow::Result;

pub(crate) use self::flags::Flags;
use self::format::LineFormat;
use self::properties::ReaderProperties;
use crate::feed::{self, Ending, Plan};

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    let properties =
        ReaderProperties::gather(flags.reader_config.as_deref(), &flags.reader_properties)?;
    let plan = Plan {
        topic: properties.topic.clone().unwrap_or_else(|| flags.topic.clone()),
        files: flags.files.clone(),
        ending: Ending::Newline,
        failed_file: flags.saving.failed_file.clone(),
        records_max: None,
        ready_timeout: None,
        is_sync: flags.sync,
        echoes: false,
        names_written: false,
        outlasts_timeouts: false,
    };
    feed::run(&plan, flags.target().settings()?, LineFormat::new(&properties)?)
}
