//! The floors: the least that a row's work can cost, over a blocking socket.
//!
//! They are no clients. Each knows one broker and one partition, and cannot retry. Their batches have
//! sequences and CRCs, since the broker must do what it does for the others.

mod batch;
mod one_writer;
mod replay;
mod round_trip;
mod socket;

use anyhow::Result;
use kuring_bench_job::{Job, Mode};

/// The setting that asks for the replay, of the two floors of a stream.
pub(crate) const REPLAYS: &str = "bench.replays";

/// The child's side of a run.
pub(crate) fn serve(job: &str) -> Result<()> {
    match serde_json::from_str::<Job>(job)? {
        job if job.mode == Mode::RoundTrip => kuring_bench_job::serve::<round_trip::RoundTrip>(),
        job if job.settings.contains_key(REPLAYS) => kuring_bench_job::serve::<replay::Replay>(),
        _ => kuring_bench_job::serve::<one_writer::OneWriter>(),
    }
}
