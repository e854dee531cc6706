//! The process that is killed. It builds a producer on the buffer file, and sends from four threads.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{env, io, process, thread};

use kuring::Producer;
use serde::{Deserialize, Serialize};

use super::board::{Board, SharedBoard};
use super::records::{BURST_MAX, LANES, Name};
use crate::support::*;

const VARIABLE: &str = "KURING_TEST_CHILD";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Orders {
    pub(super) number: usize,
    pub(super) board: PathBuf,
    pub(super) bootstrap: String,
    pub(super) topic: String,
    pub(super) uses_io_uring: bool,
    pub(super) settings: Vec<(String, String)>,
    /// It sends nothing new, and exits once it has delivered what the file holds.
    pub(super) only_drains: bool,
}

impl Orders {
    /// Runs the calling test again, in a process where [`received`](Self::received) gives these.
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--nocapture", "--exact", thread::current().name().unwrap()]);
        command.env(VARIABLE, serde_json::to_string(self).unwrap());
        command
    }

    pub(super) fn received() -> Option<Self> {
        Some(serde_json::from_str(&env::var(VARIABLE).ok()?).unwrap())
    }

    pub(super) fn carry_out(&self) {
        // The pipe closes when the parent ends, however that happens.
        thread::spawn(|| {
            _ = io::copy(&mut io::stdin(), &mut io::sink());
            process::exit(1);
        });
        let board = Arc::new(SharedBoard::open(&self.board));
        let producer = self.build(&board);
        if self.only_drains {
            // The board has the count of any failures.
            if let Err(error) = producer.close(PATIENCE * 2) {
                let pending = error.undelivered().map(|counts| counts.pending + counts.kept);
                assert_eq!(pending, Some(0), "{error}");
            }
            return;
        }
        let (topic, board) = (&producer.topic(&self.topic).unwrap(), &**board);
        thread::scope(|scope| {
            for lane in 0..LANES {
                scope.spawn(move || self.send_for_ever(lane, topic, board));
            }
        });
    }

    fn build(&self, board: &Arc<SharedBoard>) -> Producer {
        let driver = if self.uses_io_uring { Driver::io_uring() } else { Driver::POLL };
        let settings: Vec<_> = self.settings.iter().map(|(k, v)| (&**k, &**v)).collect();
        let counts = board.clone();
        let builder = driver.builder(&self.bootstrap, &settings).listener(move |token, outcome| {
            let count = match outcome.result() {
                Ok(_) => &counts.written,
                Err(error) => {
                    println!("{token:#x}: {error}");
                    let is_unknown = error.fate() == Some(Fate::Unknown);
                    if is_unknown { &counts.unknown } else { &counts.not_written }
                }
            };
            count.fetch_add(1, SeqCst);
        });
        board.is_building.store(true, SeqCst);
        let producer = driver.build(builder);
        let recovered = producer.recovered().expect("the producer has a buffer file");
        board.recovered.store(recovered.records(), SeqCst);
        for (lane, last) in (0..).zip(&board.last_tokens) {
            last.store(recovered.last_token_of(lane).unwrap_or(0), SeqCst);
        }
        board.is_built.store(true, SeqCst);
        producer
    }

    fn send_for_ever(&self, lane: usize, topic: &Topic, board: &Board) {
        let mut random = fastrand::Rng::with_seed((self.number * LANES + lane) as u64);
        let mut number = 0;
        loop {
            let name = Name { lane, child: self.number, number };
            let value = name.value();
            let count = if random.u8(..20) == 0 { random.u64(1..=BURST_MAX) } else { 1 };
            let sent = if count > 1 {
                let names = (number..number + count).map(|number| Name { number, ..name });
                let burst: Vec<_> = names.map(|name| (name, name.value())).collect();
                let records = burst.iter().map(|(name, it)| addressed(Record::new(it), *name));
                topic.send_all(records).map(drop).map_err(Error::from)
            } else if random.u8(..100) == 0 {
                // The other threads append behind a record that is half written.
                let write = |place: &mut [u8]| {
                    let half = value.len() / 2;
                    place[..half].copy_from_slice(&value[..half]);
                    thread::sleep(Duration::from_micros(random.u64(..3000)));
                    place[half..].copy_from_slice(&value[half..]);
                    true
                };
                topic.send(addressed(Record::in_place(value.len(), write), name)).map(drop)
            } else {
                topic.send(addressed(Record::new(&value), name)).map(drop)
            };
            if let Err(error) = sent {
                println!("{name:?} was refused: {error}");
                process::exit(1);
            }
            number += count;
            board.accepted[lane].store(number, SeqCst);
            if random.u8(..15) == 0 && !board.must_hurry.load(SeqCst) {
                thread::sleep(Duration::from_micros(random.u64(..8000)));
            }
        }
    }
}

fn addressed<W>(mut record: Record<'_, W>, name: Name) -> Record<'_, W> {
    record = name.key().into_iter().fold(record, Record::key);
    record = name.partition().into_iter().fold(record, Record::partition);
    name.token().into_iter().fold(record, Record::token)
}
