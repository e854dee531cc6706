//! A send takes no page fault after a fork, and `buffer.lock` keeps the slab in memory.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::mem::MaybeUninit;

use kuring::Builder;
use rustix::process::{Resource, Rlimit, Uid, getuid, setrlimit};
use tempfile::TempDir;

use super::forking::in_child;
use super::{Task, alone};
use crate::staging::DeadPort;
use crate::support::*;

const SENDS: u64 = 20_000;

fn faults_of_this_thread() -> i64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: an `rusage` is plain integers, and the call writes only to this one.
    let usage = unsafe {
        assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr()), 0);
        usage.assume_init()
    };
    usage.ru_minflt + usage.ru_majflt
}

/// A fork makes the stack copy-on-write too, and that is the program's own.
#[inline(never)]
fn touch_the_stack() {
    black_box(&mut [1_u8; 256 << 10]);
}

/// Its frame lies within what [`touch_the_stack`] has touched.
#[inline(never)]
fn faults_of_sends(send: &impl Fn(Record<'_>)) -> i64 {
    let before = faults_of_this_thread();
    for number in 0..SENDS {
        let (key, value) = (number.to_be_bytes(), [b'.'; 100]);
        let record = Record::new(&value);
        send(if number % 2 == 0 { record.key(&key) } else { record });
    }
    faults_of_this_thread() - before
}

/// The first round also runs code for the first time, and the kernel may move a page in any round.
/// Each round has its own fork, so one without a fault is proof.
#[track_caller]
fn assert_no_faults_after_a_fork(send: impl Fn(Record<'_>), finish_round: impl Fn()) {
    let mut counts = Vec::new();
    while counts.last() != Some(&0) {
        assert!(counts.len() < 5, "the rounds took {counts:?} page faults");
        in_child((), drop);
        touch_the_stack();
        counts.push(faults_of_sends(&send));
        finish_round();
    }
}

fn in_a_file(builder: Builder, folder: &TempDir) -> Builder {
    builder.set("buffer.path", folder.path().join("buffer").display())
}

#[apply(over_both_drivers)]
fn sends_after_a_fork_take_none(driver: Driver) {
    alone(|| {
        // On a disk, a page of the file faults again each time that it has been written back.
        let folder = TempDir::new_in("/dev/shm").unwrap();
        let rig = Rig::on_one_broker(driver, 200);
        let builder = rig.builder(&[("buffer.memory", "16777216")]);
        for builder in [builder.clone(), in_a_file(builder, &folder)] {
            let (producer, topic) = rig.start_from(builder);
            let send = |record: Record<'_>| drop(topic.try_send(record).unwrap());
            assert_no_faults_after_a_fork(send, || producer.flush(PATIENCE).unwrap());
        }
    });
}

#[test]
fn nor_do_bursts() {
    alone(|| {
        let rig = Rig::on_one_broker(Driver::POLL, 200);
        let (producer, topic) = rig.start_from(rig.builder(&[]));
        // One burst has more receipts than its handle holds by itself.
        let send = |record: Record<'_>| {
            let more = (0..8).map(|partition| Record::new("value").partition(partition));
            assert_eq!(topic.try_send_all(more.chain([record])).unwrap().count(), 9);
        };
        assert_no_faults_after_a_fork(send, || producer.flush(PATIENCE).unwrap());
    });
}

#[test]
fn nor_do_those_of_a_transaction_or_those_that_are_held() {
    alone(|| {
        let rig = Rig::on_one_broker(Driver::POLL, 8);
        let producer = rig.builder(&[]).transactional_id("forks").build_transactional().unwrap();
        let (topic, transaction) = (producer.topic(&rig.topic).unwrap(), producer.begin().unwrap());
        let send = |record: Record<'_>| drop(transaction.send(&topic, record).unwrap());
        assert_no_faults_after_a_fork(send, || transaction.flush(PATIENCE).unwrap());

        let port = DeadPort::new();
        let producer = Driver::POLL.producer(&port.address(), &[("metadata.wait", "false")]);
        let topic = producer.topic("held").unwrap();
        let send = |record: Record<'_>| drop(topic.try_send(record).unwrap());
        assert_no_faults_after_a_fork(send, || {
            assert_eq!(producer.purge(PATIENCE).unwrap(), SENDS)
        });
    });
}

#[test]
fn buffer_lock_locks_the_slab_or_names_the_limit_and_loses_no_record() {
    alone(|| {
        if getuid().is_root() {
            let nobody = Uid::from_raw(65_534);
            rustix::thread::set_thread_res_uid(nobody, nobody, nobody).unwrap();
        }
        let allow = |bytes| {
            let limit =
                Rlimit { current: Some(bytes), ..rustix::process::getrlimit(Resource::Memlock) };
            setrlimit(Resource::Memlock, limit).unwrap();
        };
        let (rig, folder) = (Rig::on_one_broker(Driver::POLL, 1), TempDir::new().unwrap());
        let builder = rig.builder(&[("buffer.memory", "1048576"), ("metadata.wait", "false")]);
        let port = DeadPort::new();
        let offline = in_a_file(builder.clone(), &folder).set("bootstrap.servers", port.address());
        let offline = offline.build().unwrap();
        send_to(&offline.topic(&rig.topic).unwrap(), 0, 7);
        offline.close(std::time::Duration::ZERO).unwrap_err();

        let builder = builder.set("buffer.lock", true);
        for builder in [builder.clone(), in_a_file(builder, &folder)] {
            allow(65_536);
            let phrases = ["buffer.lock=true", "RLIMIT_MEMLOCK", " 65536 ", "ulimit -l"];
            assert_error(&builder.clone().build().unwrap_err(), ErrorKind::System, &phrases);

            allow(2 << 20);
            let producer = builder.build().unwrap();
            assert!(Task::current().kilobytes("VmLck") >= 1024);
            producer.close(PATIENCE).unwrap();
            drop(producer);
            assert_eq!(Task::current().kilobytes("VmLck"), 0);
        }
        rig.assert_log([7]);
    });
}
