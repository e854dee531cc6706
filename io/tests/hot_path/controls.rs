//! The detectors do fire, so their silence in the other tests means something.

use std::hint::black_box;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use kuring::Record;

use crate::allocator::HeapUse;
use crate::guard::{Guarded, Verdict};
use crate::rig::{on_each_backend, wait_for};

#[test]
fn an_allocation_and_a_free_are_seen() {
    // Freeing one first leaves the allocator with no need to ask the kernel for the next.
    let mut earlier = Some(Box::new(0_u64));
    let thread = Guarded::spawn(move || {
        drop(earlier.take());
        drop(black_box(Box::new(0_u64)));
    });
    assert_eq!(thread.await_verdict(), Verdict::Returned(HeapUse { allocations: 1, frees: 2 }));
}

#[test]
fn waiting_for_a_lock_is_seen() {
    static LOCK: Mutex<()> = Mutex::new(());
    let _held = LOCK.lock().unwrap();
    let thread = Guarded::spawn(|| drop(LOCK.lock()));
    assert_eq!(thread.await_verdict(), Verdict::SystemCall(libc::SYS_futex));
}

#[test]
fn waking_a_parked_sender_is_seen() {
    on_each_backend(|rig| {
        // The wake-up is lost with the thread, so the sender needs a timer of its own to go on.
        let builder = rig.builder().set("sender.idle", "park").set("metadata.max.age.ms", 200);
        let (_producer, topic, _outcomes) = rig.start(builder);
        wait_for("a send that finds the sender asleep", || {
            thread::sleep(Duration::from_millis(20));
            let topic = topic.clone();
            let send = Guarded::spawn(move || drop(topic.try_send(Record::new("tick").token(0))));
            send.await_verdict() == Verdict::SystemCall(libc::SYS_write)
        });
    });
}
