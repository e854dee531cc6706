//! Full load on three brokers, of which one is frozen.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use super::*;

const VALUE_LEN: usize = 1000;
/// The healthy brokers get records as fast as they take them, with this many unanswered at most.
const WINDOW: usize = 1000;
/// More than the whole slab.
const HEALTHY_RECORDS_MIN: u64 = 40_000;

/// Freezes the leader of partition 0 for `seconds` or more. One thread offers its partitions all
/// that they will take, and another must never be refused for the rest. Returns where each record
/// was written, by its number.
pub(crate) fn flood_around_a_frozen_broker(
    rig: &Rig,
    settings: &[(&str, &str)],
    seconds: u64,
) -> Vec<Written> {
    let (producer, topic) = rig.start(settings);
    let partitions = producer.partitions_for(&rig.topic).unwrap();
    let frozen = partitions[0].leader;
    let (stuck, healthy): (Vec<_>, Vec<_>) = partitions.iter().partition(|p| p.leader == frozen);
    let (numbers, is_full, is_over) =
        (AtomicU64::new(0), AtomicBool::new(false), AtomicBool::new(false));
    let try_send = |partition, number| {
        let value = numbered(number, VALUE_LEN);
        topic.try_send(Record::new(&value).partition(partition)).map_err(Error::from)
    };
    let flood_stuck = || {
        let (mut sent, mut number) = (Vec::new(), numbers.fetch_add(1, Relaxed));
        for partition in stuck.iter().cycle().take_while(|_| !is_over.load(Relaxed)) {
            match try_send(partition.partition, number) {
                Ok(delivery) => {
                    sent.push((number, delivery));
                    number = numbers.fetch_add(1, Relaxed);
                }
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::Full);
                    is_full.store(true, Relaxed);
                    thread::sleep(Duration::from_millis(1));
                }
            }
        }
        (sent, number)
    };
    let flood_healthy = || {
        let (mut window, mut written) = (VecDeque::new(), Vec::new());
        let (began, mut since_full) = (Instant::now(), 0);
        for partition in healthy.iter().cycle() {
            let number = numbers.fetch_add(1, Relaxed);
            window.push_back((number, try_send(partition.partition, number).unwrap()));
            since_full += u64::from(is_full.load(Relaxed));
            let is_done = since_full > HEALTHY_RECORDS_MIN && began.elapsed().as_secs() >= seconds;
            let settled =
                window.drain(..window.len().saturating_sub(if is_done { 0 } else { WINDOW }));
            written.extend(settled.map(|(number, delivery)| (number, outcome(delivery).unwrap())));
            if is_done {
                break;
            }
            assert!(
                began.elapsed() < 2 * PATIENCE,
                "only {since_full} records since the slab filled"
            );
        }
        written
    };

    rig.cluster.pause_broker(frozen.unwrap()).unwrap();
    let (to_stuck, to_healthy) = thread::scope(|scope| {
        let (to_stuck, to_healthy) = (scope.spawn(flood_stuck), scope.spawn(flood_healthy).join());
        is_over.store(true, Relaxed);
        (to_stuck.join(), to_healthy)
    });
    rig.cluster.resume_broker(frozen.unwrap()).unwrap();
    let ((mut sent, refused), mut written) = (to_stuck.unwrap(), to_healthy.unwrap());
    println!("{} records waited for the frozen broker, and {} went on", sent.len(), written.len());
    let last = numbered(refused, VALUE_LEN);
    sent.push((refused, topic.send(Record::new(&last).partition(0)).unwrap()));
    written.extend(sent.into_iter().map(|(number, delivery)| (number, outcome(delivery).unwrap())));
    written.sort_by_key(|(number, _)| *number);
    written.into_iter().map(|(_, written)| written).collect()
}
