//! One child process after another sends through the same buffer file, and is killed with SIGKILL at
//! a random moment. Each has its own codec, sizes, linger and driver.

mod audit;
mod board;
mod child;
mod records;

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Stdio};
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use self::audit::Remains;
pub(crate) use self::audit::Tally;
use self::board::{Board, SharedBoard};
use self::child::Orders;
use crate::support::*;

const CODECS: &[&str] = &[
    #[cfg(feature = "gzip")]
    "gzip",
    #[cfg(feature = "snappy")]
    "snappy",
    #[cfg(feature = "lz4")]
    "lz4",
    #[cfg(feature = "zstd")]
    "zstd",
];
/// How long a child is given to have records written. While a broker is down it may have none.
const PROGRESS_WAIT: Duration = Duration::from_millis(500);
/// One child in six is given this long, or on a loaded machine the file would stay full.
const BACKLOG_WAIT: Duration = Duration::from_secs(5);
const SIGKILL: i32 = 9;

/// The children are copies of the calling test, which must begin with this, and return if it is true.
pub(crate) fn serves_as_child() -> bool {
    Orders::received().inspect(Orders::carry_out).is_some()
}

pub(crate) fn topic_config() -> TopicConfig {
    TopicConfig::new(records::PARTITIONS)
}

pub(crate) struct Killer<'a> {
    rig: &'a Rig,
    folder: TempDir,
    random: fastrand::Rng,
    /// How long the last `build` took, of those that were seen to end.
    build_time: Duration,
    dead: Vec<Remains>,
}

/// A running child, which is killed however the test ends.
struct Child {
    process: process::Child,
    board: SharedBoard,
    orders: Orders,
}

impl<'a> Killer<'a> {
    pub(crate) fn new(rig: &'a Rig, seed: u64) -> Self {
        let (folder, random) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(seed));
        Self { rig, folder, random, build_time: Duration::from_millis(2), dead: Vec::new() }
    }

    pub(crate) fn kills(&self) -> usize {
        self.dead.len()
    }

    /// Starts a child, and kills it while it opens the file, while it sends what it found there, or later.
    pub(crate) fn kill_one(&mut self) {
        let mut child = self.start(false);
        let stage = self.kills() % 6;
        child.wait_for(PATIENCE, |board| board.is_building.load(SeqCst));
        if stage == 1 {
            self.pause(self.build_time);
        } else {
            let began = Instant::now();
            child.wait_for(PATIENCE, |board| board.is_built.load(SeqCst));
            self.build_time = began.elapsed();
            // Only the records with tokens are counted, which are about three in four.
            let backlog = if stage > 3 { child.board.recovered.load(SeqCst) * 3 / 4 } else { 0 };
            if stage != 2 {
                let longest = if stage == 5 { BACKLOG_WAIT } else { PROGRESS_WAIT };
                child.wait_for(longest, |board| board.written.load(SeqCst) > backlog);
            }
            self.pause(Duration::from_millis(if stage <= 3 { 20 } else { 200 }));
            if self.random.bool() {
                child.board.must_hurry.store(true, SeqCst);
                self.pause(Duration::from_millis(3));
            }
        }
        child.process.kill().unwrap();
        self.bury(child, |status| status.signal() == Some(SIGKILL));
    }

    /// Has the file drained, and holds the log to all that was accepted.
    pub(crate) fn audit(mut self) -> Tally {
        let kills = self.kills();
        for _ in 0..2 {
            let child = self.start(true);
            self.bury(child, |status| status.success());
        }
        assert_eq!(self.dead[kills + 1].recovered, 0, "records are left in a drained file");
        let tally = audit::audit(self.rig, &self.dead, kills);
        println!("{tally:#?}");
        tally
    }

    fn start(&mut self, only_drains: bool) -> Child {
        let orders = Orders {
            number: self.dead.len() + 1,
            board: self.folder.path().join("board"),
            bootstrap: self.rig.cluster.bootstrap(),
            topic: self.rig.topic.clone(),
            uses_io_uring: self.random.bool(),
            settings: self.draw_settings(),
            only_drains,
        };
        let board = SharedBoard::create(&orders.board);
        let output = File::create(self.folder.path().join("output")).unwrap();
        let mut command = orders.command();
        command.stdin(Stdio::piped()).stdout(output.try_clone().unwrap()).stderr(output);
        Child { process: command.spawn().unwrap(), board, orders }
    }

    fn draw_settings(&mut self) -> Vec<(String, String)> {
        let path = self.folder.path().join("buffer");
        let is_compressing = self.random.bool() && !CODECS.is_empty();
        let choices: [(&str, &[&str]); 9] = [
            ("buffer.path", &[path.to_str().unwrap()]),
            ("buffer.memory", &["262144", "1048576", "4194304"]),
            ("compression.type", if is_compressing { CODECS } else { &["none"] }),
            ("compression.threads", &["0", "0", "2"]),
            ("linger.ms", &["0", "0", "5", "20"]),
            ("batch.size", &["", "", "2000", "16384"]),
            ("metadata.wait", &["true", "false"]),
            ("max.block.ms", &["600000"]),
            ("delivery.timeout.ms", &["600000"]),
        ];
        let drawn = choices.map(|(key, values)| (key, *self.random.choice(values).unwrap()));
        let given = drawn.into_iter().filter(|(_, value)| !value.is_empty());
        given.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    fn bury(&mut self, mut child: Child, is_expected: impl Fn(process::ExitStatus) -> bool) {
        // `wait` would close the pipe, which tells the child that its parent is gone.
        let _pipe = child.process.stdin.take();
        let status = child.process.wait().unwrap();
        let said = fs::read(self.folder.path().join("output")).unwrap();
        let (said, orders) = (String::from_utf8_lossy(&said), &child.orders);
        assert!(is_expected(status) && !said.contains("panicked"), "{orders:?}: {status}\n{said}");
        if let Some(failure) = said.lines().find(|line| line.contains("0x")) {
            println!("child {}: {failure}", orders.number);
        }
        let is_compressing = orders.settings.iter().any(|(_, value)| CODECS.contains(&&**value));
        self.dead.push(Remains::of(&child.board, is_compressing));
    }

    fn pause(&mut self, longest: Duration) {
        thread::sleep(longest.mul_f64(self.random.f64()));
    }
}

impl Child {
    /// It only chooses the moment of the kill, so it may give up.
    fn wait_for(&mut self, longest: Duration, is_so: impl Fn(&Board) -> bool) {
        let began = Instant::now();
        while !is_so(&self.board)
            && began.elapsed() < longest
            && self.process.try_wait().unwrap().is_none()
        {
            thread::sleep(Duration::from_micros(100));
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
