//! Async calls when they have to wait.

mod cost;
mod crowd;
mod deadlines;
mod order;
mod turns;
mod waking;

use kuring::Producer;

use crate::staging::*;
use crate::support::*;

/// A record of this length needs a batch of its own, and more room than `fill` leaves.
const LARGE: usize = 100_000;

/// A producer whose slab is full of this many records, until broker 1's answers are released.
fn jammed(rig: &Rig, settings: &[(&str, &str)]) -> (Producer, Topic, u64) {
    let (producer, topic) = rig.start(&[&[SMALL_SLAB], settings].concat());
    rig.cluster.hold_answers(1).unwrap();
    let filled = fill(&topic, 0, 0).len() as u64;
    (producer, topic, filled)
}

async fn send_large(topic: &Topic, number: u64) -> Result<Delivery, Error> {
    topic.send_async(Record::new(&numbered(number, LARGE))).await
}
