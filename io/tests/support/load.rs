//! Numbered load from many threads, for as long as something else makes trouble.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kuring::Producer;

use super::*;

/// Each lane sends in its own way.
const LANES: u64 = 7;
/// This one sends each burst in one call.
const BURST_LANE: u64 = LANES - 1;
const BURST: u64 = 20;

pub(crate) struct Load<'a> {
    pub(crate) rig: &'a Rig,
    pub(crate) settings: &'a [(&'a str, &'a str)],
    /// A thread rests for this long after each burst of records.
    pub(crate) rest: Duration,
    /// The most records that a thread sends.
    pub(crate) lane_len: u64,
}

impl Load<'_> {
    /// Sends until `trouble` returns. The result closes the producer and audits the log.
    pub(crate) fn run(&self, trouble: impl FnOnce(&Producer)) -> impl FnOnce() -> Fates {
        let ledger = Arc::new(Ledger::new(LANES, self.lane_len));
        let listening = ledger.clone();
        let builder = self.rig.builder(self.settings);
        let (producer, topic) = self.rig.start_from(
            builder.listener(move |number, outcome| listening.enter(number, outcome.result())),
        );
        let is_over = AtomicBool::new(false);
        let sent: Vec<u64> = thread::scope(|scope| {
            let (producer, topic, ledger, is_over) = (&producer, &topic, &ledger, &is_over);
            let spawn = |lane| {
                scope.spawn(move || match lane {
                    BURST_LANE => self.send_bursts(topic, ledger, is_over),
                    _ => self.send_lane(producer, topic, ledger, lane, is_over),
                })
            };
            let lanes: Vec<_> = (0..LANES).map(spawn).collect();
            let ending = RaiseOnDrop(is_over);
            trouble(producer);
            drop(ending);
            lanes.into_iter().map(|lane| lane.join().unwrap()).collect()
        });
        move || {
            if let Err(error) = producer.close(2 * PATIENCE) {
                assert_error(&error, ErrorKind::Undelivered, &[]);
            }
            ledger.audit(self.rig, &sent)
        }
    }

    fn send_bursts(&self, topic: &Topic, ledger: &Ledger, is_over: &AtomicBool) -> u64 {
        let (mut numbers, mut sent) = (ledger.numbers(BURST_LANE), 0);
        while !is_over.load(Relaxed) && !numbers.is_empty() {
            let with_value = |number| (number, numbered(number, 8 + number as usize % 200));
            let burst: Vec<_> = numbers.by_ref().take(BURST as usize).map(with_value).collect();
            let mut rest = &burst[..];
            while let Err(stopped) =
                topic.send_all(rest.iter().map(|(n, it)| Record::new(it).key(&it[7..8]).token(*n)))
            {
                ledger.enter(rest[stopped.accepted()].0, Err(stopped.error()));
                rest = &rest[stopped.accepted() + 1..];
            }
            sent += burst.len() as u64;
            thread::sleep(self.rest);
        }
        sent
    }

    fn send_lane(
        &self,
        producer: &Producer,
        topic: &Topic,
        ledger: &Arc<Ledger>,
        lane: u64,
        is_over: &AtomicBool,
    ) -> u64 {
        let (mut random, mut held, mut sent) = (fastrand::Rng::with_seed(lane), Vec::new(), 0);
        let hear =
            |(number, delivery): (u64, Delivery)| ledger.enter(number, delivery.wait().as_ref());
        for number in ledger.numbers(lane).take_while(|_| !is_over.load(Relaxed)) {
            let len_max = if random.u16(..500) == 0 { 20_000 } else { 200 };
            let value = numbered(number, random.usize(8..len_max));
            let record = Record::new(&value);
            let accepted = match lane {
                0 => topic.send(record.token(number)).map(drop),
                1 => producer.send(topic.name(), record.key(&value[7..8]).token(number)).map(drop),
                2 => topic.send(record.partition(0)).map(|delivery| held.push((number, delivery))),
                3 => {
                    let ledger = ledger.clone();
                    let record =
                        record.on_delivery(move |told| ledger.enter(number, told.result()));
                    pollster::block_on(topic.send_async(record)).map(drop)
                }
                4 => insist(topic, record.partition(0).token(number)),
                _ => {
                    if number % 16 == 0 {
                        topic.send(Record::in_place(9, |_| false).partition(0)).unwrap_err();
                    }
                    let write = |slot: &mut [u8]| {
                        slot.copy_from_slice(&value);
                        true
                    };
                    topic.send(Record::in_place(value.len(), write).token(number)).map(drop)
                }
            };
            accepted.err().inspect(|error| ledger.enter(number, Err(error)));
            if held.len() >= 5000 {
                held.drain(..2500).for_each(hear);
            }
            sent += 1;
            if sent % BURST == 0 {
                thread::sleep(self.rest);
            }
        }
        held.into_iter().for_each(hear);
        sent
    }
}

fn insist(topic: &Topic, mut record: Record<'_>) -> Result<(), Error> {
    loop {
        match topic.try_send(record) {
            Err(refused) if refused.kind() == ErrorKind::Full => record = refused.into_record(),
            sent => return Ok(sent.map(drop)?),
        }
        thread::sleep(Duration::from_micros(200));
    }
}

/// Stops the threads of a scope even if the test panics.
pub(crate) struct RaiseOnDrop<'a>(pub(crate) &'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
