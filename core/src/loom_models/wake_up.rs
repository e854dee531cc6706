//! No wake-up of the sender is lost. The stack of ready partitions and the signal are used together,
//! as `Accumulator::announce` and the sender's turn use them.

use std::sync::Arc;

use loom::sync::atomic::AtomicUsize;
use loom::sync::atomic::Ordering::Relaxed;
use loom::sync::{Condvar, Mutex};
use loom::thread::spawn;

use super::{Rig, model, model_with_bound};
use crate::base::time::Time;
use crate::buffer::signal::{GROUPS, Signal, Sleep, Work};
use crate::buffer::stack::{Link, Stack, impl_linked};

struct Partition {
    link: Link<Self>,
    batches: AtomicUsize,
}

impl_linked!(Partition, link);

fn partition() -> Arc<Partition> {
    Arc::new(Partition { link: Link::new(), batches: AtomicUsize::new(0) })
}

struct Shared {
    ready: Stack<Partition>,
    signal: Signal,
    /// Stands for the eventfd: how often it has been written to.
    wake_ups: (Mutex<usize>, Condvar),
}

impl Shared {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            ready: Stack::new(),
            signal: Signal::default(),
            wake_ups: Default::default(),
        })
    }

    fn spawn_announcer(
        self: &Arc<Self>,
        partition: &Arc<Partition>,
        work: Work,
    ) -> loom::thread::JoinHandle<()> {
        let (shared, partition) = (self.clone(), partition.clone());
        spawn(move || {
            partition.batches.fetch_add(1, Relaxed);
            shared.ready.push(partition);
            if shared.signal.raise(work) {
                shared.wake();
            }
        })
    }

    /// Takes turns until `is_done`, sleeping with no timeout. Loom reports a lost wake-up as a
    /// deadlock. Returns how often it slept.
    fn serve(&self, sleep: Sleep, mut is_done: impl FnMut(&Arc<Partition>) -> bool) -> usize {
        let mut sleeps = 0;
        loop {
            if self.signal.take().is_any()
                && self.ready.take_all().fold(false, |done, p| is_done(&p) | done)
            {
                return sleeps;
            }
            if self.signal.try_sleep(sleep) {
                sleeps += 1;
                self.await_wake_up(sleeps);
            }
        }
    }

    fn await_wake_up(&self, number: usize) {
        let mut count = self.wake_ups.0.lock().unwrap();
        while *count < number {
            count = self.wake_ups.1.wait(count).unwrap();
        }
    }

    fn wake(&self) {
        *self.wake_ups.0.lock().unwrap() += 1;
        self.wake_ups.1.notify_one();
    }

    fn times_woken(&self) -> usize {
        *self.wake_ups.0.lock().unwrap()
    }
}

#[test]
fn a_sleeper_is_woken_once_and_nobody_else_is() {
    model(|| {
        let shared = Shared::new();
        let threads =
            [Work::Lingering, Work::Urgent].map(|work| shared.spawn_announcer(&partition(), work));
        let mut batches = 0;
        let sleeps = shared.serve(Sleep::Deep, |partition| {
            batches += partition.batches.load(Relaxed);
            batches == 2
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(shared.times_woken(), sleeps);
    });
}

#[test]
fn an_announcement_that_finds_the_partition_listed_is_not_lost() {
    model(|| {
        let (shared, partition) = (Shared::new(), partition());
        let threads = [(); 2].map(|()| shared.spawn_announcer(&partition, Work::Urgent));
        shared.serve(Sleep::Deep, |partition| partition.batches.load(Relaxed) == 2);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_light_sleep_ends_for_urgent_work_and_not_for_an_opened_batch() {
    model(|| {
        let (shared, urgent) = (Shared::new(), partition());
        let opener = shared.spawn_announcer(&partition(), Work::Lingering);
        let filler = shared.spawn_announcer(&urgent, Work::Urgent);
        let sleeps = shared.serve(Sleep::Light, |partition| Arc::ptr_eq(partition, &urgent));
        [opener, filler].into_iter().for_each(|thread| thread.join().unwrap());
        assert!(sleeps <= 1 && shared.times_woken() == sleeps);
    });
}

/// The caller of `send_now` may have joined a batch whose opener has yet to announce it.
#[test]
fn a_batch_that_is_announced_after_its_send_now_ends_a_light_sleep() {
    model(|| {
        let (shared, opened_at) = (Shared::new(), Time::from_nanos(5));
        let (of_opener, of_caller) = (shared.clone(), shared.clone());
        let opener = spawn(move || {
            of_opener.ready.push(partition());
            if of_opener.signal.announce(Work::Lingering, || Some(opened_at)) {
                of_opener.wake();
            }
        });
        let caller = spawn(move || {
            if of_caller.signal.hurry(opened_at) {
                of_caller.wake();
            }
        });
        let (mut is_known, mut is_hurried, mut sleeps) = (false, false, 0);
        while !(is_known && is_hurried) {
            if shared.signal.try_sleep(Sleep::Light) {
                sleeps += 1;
                shared.await_wake_up(sleeps);
            }
            if shared.signal.take().is_any() {
                is_hurried = opened_at < shared.signal.hurried_before();
                is_known |= shared.ready.take_all().count() > 0;
            }
        }
        [opener, caller].into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_brief_sleep_ends_once_for_full_batches_that_add_up() {
    model(|| {
        let shared = Shared::new();
        assert!(shared.signal.try_sleep(Sleep::Brief));
        let fillers = [(); 3].map(|()| {
            let shared = shared.clone();
            spawn(move || usize::from(shared.signal.announce_filled(10, 20)))
        });
        assert_eq!(fillers.into_iter().map(|it| it.join().unwrap()).sum::<usize>(), 1);
        assert!(shared.signal.take().has(Work::Filled));
        assert!(shared.signal.try_sleep(Sleep::Brief) && !shared.signal.announce_filled(10, 20));
    });
}

/// The sender replaces the standby while one thread after another takes it.
#[test]
fn no_record_of_a_kept_standby_goes_unannounced() {
    model_with_bound(2, || {
        let (rig, mut tickets) = Rig::new(4, 2);
        let signal = Arc::new(Signal::default());
        assert!(rig.stand_by());
        let writers = [1, 1].map(|value| {
            let (rig, signal) = (rig.clone(), signal.clone());
            spawn(move || {
                // Opening a batch and completing one are announced too, through the stack.
                let appended = rig.append(value).unwrap();
                if appended.claim.is_first() || appended.completed {
                    let _ = signal.announce_standby(GROUPS + 7);
                }
            })
        });
        let mut values = Vec::new();
        let mut turn = || {
            for group in signal.take().groups() {
                assert_eq!(group, 7);
                values.extend(rig.take_values(&mut tickets));
                if rig.ring.front().is_some_and(|front| front.records > 0 && !front.sealed) {
                    if !rig.stand_by() {
                        rig.ring.seal();
                    }
                    values.extend(rig.take_values(&mut tickets));
                }
            }
        };
        turn();
        writers.into_iter().for_each(|thread| thread.join().unwrap());
        turn();
        assert_eq!(values, [1, 1]);
    });
}
