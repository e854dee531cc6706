//! A poller that waits on its descriptor misses no outcome, and is not left with a descriptor that
//! stays readable. The stack and the alarm are used together, as an outcome queue uses them.

use std::sync::Arc;

use loom::sync::{Condvar, Mutex};
use loom::thread::spawn;

use super::model;
use crate::buffer::alarm::{Alarm, Sleeper};
use crate::buffer::stack::{Link, Stack, impl_linked};

struct Report {
    link: Link<Self>,
}

impl_linked!(Report, link);

struct Queue {
    full: Stack<Report>,
    alarm: Alarm,
    /// Stands for the eventfd's counter.
    descriptor: (Mutex<u64>, Condvar),
}

impl Queue {
    fn push(&self) {
        self.full.push(Arc::new(Report { link: Link::new() }));
        if self.alarm.trigger() {
            *self.descriptor.0.lock().unwrap() += 1;
            self.descriptor.1.notify_one();
        }
    }

    /// Adds to `heard` if it finds reports.
    fn arm(&self, sleeper: &mut Sleeper, heard: &mut usize) -> bool {
        let clear = || std::mem::take(&mut *self.descriptor.0.lock().unwrap());
        sleeper.arm(&self.alarm, clear, || {
            let found = self.full.take_all().count();
            *heard += found;
            found == 0
        })
    }

    /// Loom reports a lost wake-up as a deadlock.
    fn wait_until_readable(&self) {
        let mut count = self.descriptor.0.lock().unwrap();
        while *count == 0 {
            count = self.descriptor.1.wait(count).unwrap();
        }
    }
}

#[test]
fn an_armed_poller_is_woken_and_every_wake_up_is_cleared() {
    model(|| {
        let (full, alarm, descriptor) = (Stack::new(), Alarm::default(), Default::default());
        let queue = Arc::new(Queue { full, alarm, descriptor });
        let of_sender = queue.clone();
        let sender = spawn(move || (0..2).for_each(|_| of_sender.push()));
        let (mut sleeper, mut heard) = (Sleeper::default(), 0);
        // The host's loop may also be woken by something else, and arm again.
        queue.arm(&mut sleeper, &mut heard);
        while heard < 2 {
            if queue.arm(&mut sleeper, &mut heard) {
                queue.wait_until_readable();
            }
        }
        sender.join().unwrap();
        assert!(queue.arm(&mut sleeper, &mut heard));
        assert_eq!(*queue.descriptor.0.lock().unwrap(), 0);
    });
}
