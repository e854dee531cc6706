//! The examples, each run as a process of its own against the embedded cluster.
//!
//! Their source is compiled into this program, which starts itself again to run one. So they are
//! never missing or stale, whichever targets Cargo was asked for.
#![cfg(target_os = "linux")]

#[path = "../examples/trading.rs"]
mod trading;

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::process::{self, Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, thread};

use kuring_testkit::Cluster;

const IS_EXAMPLE: &str = "KURING_TEST_IS_EXAMPLE";
const PATIENCE: Duration = Duration::from_secs(60);

struct Example {
    process: Child,
    lines: Receiver<String>,
}

impl Example {
    /// Runs the calling test again in a new process, where this call is `main` and does not return.
    fn start(main: fn() -> Result<(), Box<dyn Error>>, topic: &str) -> (Self, Cluster) {
        if env::var_os(IS_EXAMPLE).is_some() {
            process::exit(main().inspect_err(|error| println!("Error: {error}")).map_or(1, |()| 0));
        }
        let cluster = Cluster::start(1).unwrap();
        cluster.create_topic(topic, 1).unwrap();
        let mut process = Command::new(env::current_exe().unwrap())
            .args(["--exact", "--nocapture", thread::current().name().unwrap()])
            .env(IS_EXAMPLE, "1")
            .env("BOOTSTRAP_SERVERS", cluster.bootstrap())
            .env("SENDER_CPU", rustix::thread::sched_getcpu().to_string())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (tell, lines) = mpsc::channel();
        let stdout = BufReader::new(process.stdout.take().unwrap());
        thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|l| tell.send(l)));
        (Self { process, lines }, cluster)
    }

    /// The rest of the next line that has `phrase`.
    #[track_caller]
    fn says(&self, phrase: &str) -> String {
        loop {
            let line = self.lines.recv_timeout(PATIENCE).expect(phrase);
            if let Some((_, rest)) = line.split_once(phrase) {
                return rest.to_owned();
            }
        }
    }

    fn exit_code(&mut self) -> Option<i32> {
        let began = Instant::now();
        loop {
            if let Some(status) = self.process.try_wait().unwrap() {
                return status.code();
            }
            assert!(began.elapsed() < PATIENCE, "the example did not exit");
            thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn values(cluster: &Cluster, topic: &str) -> Vec<Option<Vec<u8>>> {
    let log = cluster.records(topic, 0).unwrap();
    log.iter().map(|record| record.value().map(<[u8]>::to_vec)).collect()
}

#[test]
fn the_trading_loop_accounts_for_every_tick() {
    let (mut trading, cluster) = Example::start(trading::main, "ticks");
    assert_eq!(trading.exit_code(), Some(0));
    let log = values(&cluster, "ticks");
    trading.says(&format!("{} written, {} skipped", log.len(), 100_000 - log.len()));
    assert_eq!(log[0], Some([0, 10_000].map(u64::to_be_bytes).concat()));
    assert!(log.is_sorted());
}
