//! The same holds with the slab in a file on tmpfs, and a send takes no page fault there.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use kuring::{Builder, ErrorKind, Record};
use tempfile::TempDir;

use crate::pump::Pump;
use crate::rig::{BROKERS, Rig, on_each_backend, wait_for};
use crate::{BYTES, any_record, assert_recovers};

fn on_tmpfs(rig: &Rig) -> (TempDir, Builder) {
    let folder = TempDir::new_in("/dev/shm").expect("this test needs a tmpfs at /dev/shm");
    let builder = rig.builder().set("buffer.path", folder.path().join("buffer").display());
    (folder, builder)
}

#[test]
fn a_steady_stream() {
    on_each_backend(|rig| {
        let (_folder, builder) = on_tmpfs(rig);
        let (_producer, topic, outcomes) = rig.start(builder);
        let pump = Pump::start(&topic, outcomes, any_record, ErrorKind::Full);
        wait_for("30,000 records", || {
            pump.offer(3000);
            pump.drain().0 >= 30_000
        });
        assert_eq!(pump.drain(), (rig.cluster.stats().records(), 0));
        pump.assert_clean();
    });
}

#[test]
fn a_file_that_is_full_because_the_brokers_are_stuck_and_nobody_polls() {
    on_each_backend(|rig| {
        let (_folder, builder) = on_tmpfs(rig);
        let (_producer, topic, outcomes) = rig.start(builder);
        let pump = Pump::start(&topic, outcomes, any_record, ErrorKind::Full);
        pump.board.is_polling.store(false, SeqCst);
        (1..=BROKERS).for_each(|broker| rig.cluster.pause_broker(broker).unwrap());
        pump.fill();
        (1..=BROKERS).for_each(|broker| rig.cluster.resume_broker(broker).unwrap());
        pump.offer(1000);
        assert_recovers(pump);
    });
}

#[test]
fn filling_a_new_or_reopened_file_takes_no_page_fault() {
    on_each_backend(|rig| {
        let faults_in_filling = |builder: &Builder| {
            let builder = builder.clone().set("buffer.memory", 8 << 20).listener(|_, _| ());
            let producer = builder.build().unwrap();
            let topic = rig.ready_topic(&producer);
            (1..=BROKERS).for_each(|broker| rig.cluster.pause_broker(broker).unwrap());
            let (before, mut accepted) = (page_faults(), 0);
            while topic.try_send(Record::new(&BYTES[..1000]).token(accepted << 56)).is_ok() {
                accepted += 1;
            }
            let faults = page_faults() - before;
            assert!(accepted > 5000, "only {accepted} records fit");
            (1..=BROKERS).for_each(|broker| rig.cluster.resume_broker(broker).unwrap());
            producer.close(Duration::from_secs(60)).unwrap();
            faults
        };
        // The first round faults in the program's own code and stack.
        let (_first_folder, first) = on_tmpfs(rig);
        faults_in_filling(&first);
        let (_folder, builder) = on_tmpfs(rig);
        for faults in [faults_in_filling(&builder), faults_in_filling(&builder)] {
            // The records cover over 1,200 pages. The kernel may move a page or two at any time.
            assert!(faults < 8, "{faults} page faults");
        }
    });
}

fn page_faults() -> i64 {
    // SAFETY: all zeros is a valid `rusage`.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the call only fills in `usage`.
    assert_eq!(unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut usage) }, 0);
    usage.ru_minflt + usage.ru_majflt
}
