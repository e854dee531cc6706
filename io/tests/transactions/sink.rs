//! The example of a checkpointed sink, killed with SIGKILL at each of its steps and in between.
//!
//! Its source is compiled into this program, which starts itself again to run it.

#[path = "../../examples/checkpointed_sink.rs"]
#[expect(dead_code, reason = "its `main` only reads the command line")]
mod example;

use std::os::unix::process::ExitStatusExt;
use std::process::{self, Command, Output};
use std::time::Duration;
use std::{env, fs, thread};

use kuring::Builder;
use rustix::process::{Signal, getpid, kill_process};
use tempfile::TempDir;

use super::case::*;
use crate::support::*;

/// The step after which the process kills itself. Its presence makes a test's process the sink.
const LAST_STEP: &str = "KURING_TEST_LAST_STEP";
/// If not 0, the process goes on for this many microseconds after that step.
const DELAY: &str = "KURING_TEST_DELAY";
const LINES: usize = 3000;

/// Does not return in a process that is to be the sink.
fn be_the_sink_if_asked() {
    let Ok(last_step) = env::var(LAST_STEP) else { return };
    let delay = Duration::from_micros(number_from_environment(DELAY).unwrap());
    let die = || kill_process(getpid(), Signal::KILL).unwrap();
    let report = |step: &str| {
        println!("{step}");
        if step == last_step && delay.is_zero() {
            die();
        } else if step == last_step {
            thread::spawn(move || (thread::sleep(delay), die()));
        }
    };
    let (builder, topic) = (Builder::new().env("SINK_").unwrap(), env::var("TOPIC").unwrap());
    example::copy(builder, "input".as_ref(), "checkpoint".as_ref(), &topic, report).unwrap();
    process::exit(0);
}

struct Sink<'a> {
    case: &'a Case,
    folder: TempDir,
    timeout_ms: u32,
}

impl<'a> Sink<'a> {
    fn new(case: &'a Case) -> Self {
        let folder = TempDir::new().unwrap();
        let input: String = (0..LINES).map(|number| format!("{number}\n")).collect();
        fs::write(folder.path().join("input"), input).unwrap();
        Self { case, folder, timeout_ms: 600_000 }
    }

    fn run(&self, last_step: &str, delay_micros: u64) -> Output {
        Command::new(env::current_exe().unwrap())
            .args(["--exact", "--nocapture", thread::current().name().unwrap()])
            .current_dir(&self.folder)
            .envs([(LAST_STEP, last_step), (DELAY, &delay_micros.to_string())])
            .envs([("TOPIC", &self.case.topic), ("SINK_TRANSACTIONAL_ID", &self.case.topic)])
            .env("SINK_BOOTSTRAP_SERVERS", self.case.cluster.bootstrap())
            .env("SINK_TRANSACTION_TIMEOUT_MS", self.timeout_ms.to_string())
            .env("SINK_BUFFER_MEMORY", "1048576")
            .output()
            .unwrap()
    }

    #[track_caller]
    fn kill_after(&self, step: &str) {
        let output = self.run(step, 0);
        assert_eq!(output.status.signal(), Some(Signal::KILL.as_raw()), "{step}: {output:?}");
    }

    /// Lets it copy the rest, checks that each line is in the topic once, and returns what it said.
    #[track_caller]
    fn finish(&self) -> String {
        let output = self.run("none", 0);
        assert!(output.status.success(), "{output:?}");
        assert!(!self.case.is_open());
        let number = |record: &Stored| str::from_utf8(record.value()?).ok()?.parse::<usize>().ok();
        assert!(self.case.read().iter().map(number).eq((0..LINES).map(Some)));
        String::from_utf8(output.stdout).unwrap()
    }
}

#[test]
fn each_line_is_written_once_wherever_the_sink_is_killed() {
    be_the_sink_if_asked();
    each_with(TopicConfig::new(1), |case| {
        let sink = Sink::new(case);
        for step in ["began", "sent", "prepared", "saved the commit"] {
            sink.kill_after(step);
        }
        for step in ["saved the checkpoint", "committed"] {
            sink.kill_after(step);
            sink.kill_after("recovered");
            sink.kill_after("recovered");
            sink.kill_after("saved the recovery");
        }
        // These fall inside a prepare or a commit. A fast machine may finish the input first.
        for (step, delay) in [("sent", 500), ("saved the checkpoint", 200), ("sent", 3000)] {
            let Output { status, stderr, .. } = sink.run(step, delay);
            assert!(status.success() || status.signal().is_some(), "{stderr:?}");
        }
        assert!(!sink.finish().contains("lost"));
    });
}

#[test]
fn a_restart_after_the_timeout_is_told_of_the_loss_and_reads_the_lines_again() {
    be_the_sink_if_asked();
    each_with(TopicConfig::new(1), |case| {
        let mut sink = Sink::new(case);
        sink.timeout_ms = super::SHORT_TIMEOUT_MS;
        sink.kill_after("saved the checkpoint");
        super::time_out(&case.cluster, &case.topic);
        sink.timeout_ms = 600_000;
        assert!(sink.finish().contains("its records are lost"));
    });
}
