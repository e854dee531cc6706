//! Which threads compress, and when they end.

use std::fs;

use super::{Task, alone};
use crate::support::*;

const SLOW_CODEC: [(&str, &str); 2] =
    [("compression.type", "zstd"), ("compression.zstd.level", "19")];

fn compressors() -> Vec<Task> {
    Task::all().filter(|task| task.status("Name") == "kuring-compress").collect()
}

/// Its time on a CPU, in clock ticks.
fn cpu_time(task: &Task) -> u64 {
    let stat = fs::read_to_string(task.0.join("stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

#[test]
fn the_work_is_shared_by_the_threads_even_for_one_partition_and_spares_the_sender() {
    alone(|| {
        let rig = Rig::on_one_broker(Driver::io_uring(), 1);
        let settings = [("compression.threads", "2"), ("batch.size", "50000")];
        let (producer, topic) = rig.start(&[SLOW_CODEC, settings].concat());
        wait_until("both threads have their names", || compressors().len() == 2);
        let (sender, value) = (Task::sender(), prose(0, 50_000));
        let before = cpu_time(&sender);
        wait_until("both threads have worked", || {
            (0..10).for_each(|_| drop(topic.send(Record::new(&value)).unwrap()));
            producer.flush(PATIENCE).unwrap();
            compressors().iter().all(|task| cpu_time(task) >= 25)
        });
        let spent = cpu_time(&sender) - before;
        assert!(spent < 15, "the sender spent {spent} ticks");
    });
}

#[test]
fn there_are_none_unasked_or_without_a_codec() {
    alone(|| {
        let rig = Rig::on_one_broker(Driver::io_uring(), 1);
        let threads_of = |settings: &[(&str, &str)]| {
            let (_producer, topic) = rig.start(settings);
            outcome(send_to(&topic, 0, 0)).unwrap();
            compressors().len()
        };
        assert_eq!([threads_of(&SLOW_CODEC), threads_of(&[("compression.threads", "4")])], [0, 0]);
    });
}

#[apply(over_both_drivers)]
fn they_end_with_a_close_or_a_drop_that_finds_them_busy(driver: Driver) {
    alone(|| {
        let rig = Rig::new(driver, 3);
        let before = Task::all().count();
        for closes in [true, false] {
            let settings = [("compression.threads", "3"), ("batch.size", "0")];
            let (producer, topic) = rig.start(&[SLOW_CODEC, settings].concat());
            let value = prose(0, 30_000);
            let _kept: Vec<_> = (0..20).map(|_| topic.send(Record::new(&value)).unwrap()).collect();
            if closes {
                let _ = producer.close(std::time::Duration::ZERO);
            } else {
                drop(producer);
            }
            wait_until("every thread has ended", || Task::all().count() == before);
        }
    });
}
