//! An [`EventLoop`] whose turns the host runs, on the thread that built it.
//!
//! The thread keeps a list of these. A blocking call on it would wait for ever for turns that only it
//! can run, so `blocking` runs them through [`Drivers`] in place of parking.

use std::cell::{Cell, RefCell};
use std::io;
use std::mem::{self, ManuallyDrop};
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Wake, Waker};
use std::time::Duration;

use kuring_core::accumulator::{Accumulator, Caller};
use kuring_core::config::invalid;
use kuring_core::types::error::{Cause, Error, ErrorKind, Failure};
use rustix::event::{PollFd, PollFlags, Timespec};
use tracing::Span;

use super::blocking::{self, CLOSE_GRACE};
use super::event_loop::{EventLoop, Plan, guarded};
use super::sender_thread::Started;
use crate::net::HostDoorbell;
use crate::sys::SenderWaker;
use crate::sys::clock::{self, ThisThread};

/// No thread has this number.
const NO_THREAD: usize = 0;

type List = Rc<[Rc<Driven>]>;

thread_local! {
    /// It has no destructor, so a producer that is dropped with its thread's locals still finds it.
    static ON_THIS_THREAD: ManuallyDrop<RefCell<Option<List>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

/// What the host does between arming the doorbell and sleeping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Idling {
    /// Nothing. So whenever its thread sends, it is awake and will come back before it sleeps.
    Sleeps,
    /// It runs other tasks, whose sends must ring the doorbell as those of other threads do.
    Awaits,
}

pub(crate) struct Driven {
    /// `None` once the producer has closed. It is borrowed during a turn.
    event_loop: RefCell<Option<EventLoop>>,
    accumulator: Arc<Accumulator>,
    doorbell: HostDoorbell,
    /// The number of the thread whose sends need not wake the sender. Only that thread writes it.
    awake_thread: Arc<AtomicUsize>,
    /// A task of the host waits for the doorbell, and trusts the last timeout that it was given.
    is_awaited: Cell<bool>,
    blocked_call: Arc<BlockedCall>,
    waker: Waker,
    drop_timeout: Duration,
    span: Span,
}

/// The waker of a blocking call on the driver's thread.
struct BlockedCall {
    is_woken: AtomicBool,
    thread: usize,
    wake_sender: SenderWaker,
}

impl Wake for BlockedCall {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Release);
        if ThisThread.thread_number() != self.thread {
            (self.wake_sender)();
        }
    }
}

impl Driven {
    /// Makes the event loop, and adds it to this thread's list until [`retire`](Self::retire).
    pub(crate) fn start(plan: Plan) -> Result<(Started, Rc<Self>), Error> {
        if let Some(cpu) = &plan.config.sender_cpus {
            return Err(invalid(format!(
                "sender.cpu={cpu} pins the sender thread, and a driven producer has none; remove \
                 the key or low_latency(), and pin the thread that runs the turns yourself"
            )));
        }
        let refused = |error: io::Error| {
            let what = format!("cannot set up the driver: {error}");
            Failure::new(ErrorKind::System, what).with_source(error)
        };
        let span =
            tracing::error_span!(parent: None, "producer", client_id = plan.config.client_id);
        let (thread, drop_timeout) = (ThisThread.thread_number(), plan.config.broker_timeout);
        let awake_thread = Arc::new(AtomicUsize::new(thread));
        let awake = awake_thread.clone();
        let must_wake = move || awake.load(Relaxed) != ThisThread.thread_number();
        let build = || span.in_scope(|| EventLoop::with_wake_filter(plan, must_wake));
        let (mut event_loop, io_uring_refusal) = catch_unwind(AssertUnwindSafe(build))
            .map_err(|_| refused(io::Error::other("it panicked")))??;
        let (accumulator, backend) = (event_loop.accumulator().clone(), event_loop.backend());
        accumulator.activity().note_driven();
        let (is_woken, wake_sender) = (AtomicBool::new(false), event_loop.waker());
        let blocked_call = Arc::new(BlockedCall { is_woken, thread, wake_sender });
        let driven = Rc::new(Self {
            doorbell: event_loop.doorbell().map_err(refused)?,
            event_loop: RefCell::new(Some(event_loop)),
            accumulator: accumulator.clone(),
            awake_thread,
            is_awaited: Cell::new(false),
            waker: blocked_call.clone().into(),
            blocked_call,
            drop_timeout,
            span,
        });
        edit_list(|list| list.push(driven.clone()));
        Ok((Started { accumulator, backend, io_uring_refusal }, driven))
    }

    /// Takes it off this thread's list, so that dropping the caller's handle closes the producer.
    pub(crate) fn retire(self: &Rc<Self>) {
        edit_list(|list| list.retain(|other| !Rc::ptr_eq(other, self)));
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.doorbell.descriptor.as_fd()
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.accumulator.is_inherited()
            && self.event_loop.try_borrow().map_or(true, |event_loop| event_loop.is_some())
    }

    /// The host's own turn. Inside another turn it does nothing, since the two producers may share
    /// a listener.
    pub(crate) fn turn(&self, timeout: Duration) {
        if !blocking::is_sender() {
            self.is_awaited.set(false);
            self.turn_unless_woken(timeout, || false);
        }
    }

    /// Arms the doorbell, and returns how long the host may sleep.
    pub(crate) fn arm(&self, idling: Idling) -> Duration {
        if idling == Idling::Awaits {
            self.is_awaited.set(true);
            self.awake_thread.store(NO_THREAD, Relaxed);
        }
        self.run(|event_loop| event_loop.arm().map(ControlFlow::Continue)).unwrap_or_default()
    }

    fn turn_unless_woken(&self, timeout: Duration, is_woken: impl Fn() -> bool) {
        // A store would take the cache line from the other threads that send.
        if self.awake_thread.load(Relaxed) == NO_THREAD {
            self.awake_thread.store(self.blocked_call.thread, Relaxed);
        }
        self.run(|event_loop| event_loop.turn_for_host(timeout, is_woken));
    }

    /// Runs `step` as the sender, and shuts the loop down if it breaks, fails or panics. Returns
    /// `None` if the producer is then closed, or if this is inside one of its turns.
    fn run<T>(
        &self,
        step: impl FnOnce(&mut EventLoop) -> io::Result<ControlFlow<(), T>>,
    ) -> Option<T> {
        // A forked child shares its parent's ring and sockets, and must not touch them.
        self.accumulator.check_process().ok()?;
        let mut slot = self.event_loop.try_borrow_mut().ok()?;
        let event_loop = slot.as_mut()?;
        let _as_sender = blocking::act_as_sender();
        let breakdown = match guarded(|| self.span.in_scope(|| step(event_loop))) {
            Ok(ControlFlow::Continue(value)) => return Some(value),
            Ok(ControlFlow::Break(())) => None,
            Err(cause) => Some(cause),
        };
        self.shut_down(slot.take()?, breakdown);
        None
    }

    fn shut_down(&self, event_loop: EventLoop, breakdown: Option<Cause>) {
        // A record that is half written may be this very thread's, so that wait needs a limit.
        let shut_down = || event_loop.shut_down_by(breakdown, clock::now() + CLOSE_GRACE);
        // If it panics, dropping the sender still gives every waiter an error.
        let _ = catch_unwind(AssertUnwindSafe(|| self.span.in_scope(shut_down)));
    }
}

/// Closes the producer, as dropping its last clone does.
impl Drop for Driven {
    fn drop(&mut self) {
        if self.accumulator.is_inherited() {
            // Dropping it would shut down the parent's sockets.
            return mem::forget(self.event_loop.take());
        }
        let deadline = clock::now() + self.drop_timeout;
        let _closed = self.accumulator.close(deadline);
        let give_up_at = deadline + CLOSE_GRACE;
        while self.is_open() {
            let left = give_up_at.since(clock::now());
            self.turn_unless_woken(left, || false);
            if left.is_zero() {
                break;
            }
        }
        if let Some(event_loop) = self.event_loop.take() {
            let _as_sender = blocking::act_as_sender();
            self.shut_down(event_loop, None);
        }
    }
}

fn edit_list(edit: impl FnOnce(&mut Vec<Rc<Driven>>)) {
    ON_THIS_THREAD.with(|cell| {
        let mut list = cell.take().as_deref().unwrap_or_default().to_vec();
        edit(&mut list);
        cell.replace((!list.is_empty()).then(|| list.into()));
    });
}

/// This thread's drivers, for the length of one blocking call. It turns all of them, whichever
/// producer the call is for, so that none of them stalls meanwhile.
pub(crate) struct Drivers {
    list: List,
    has_turned: Cell<bool>,
}

impl Drivers {
    /// `None` if the thread has none, or is inside a turn.
    pub(crate) fn of_this_thread() -> Option<Self> {
        let list = ON_THIS_THREAD.with(|cell| cell.borrow().clone())?;
        (!blocking::is_sender()).then(|| Self { list, has_turned: Cell::new(false) })
    }

    /// The waker that ends the next [`turn`](Self::turn), or `None` if all producers have closed.
    pub(super) fn waker(&self) -> Option<&Waker> {
        let first = self.open().next()?;
        first.blocked_call.is_woken.swap(false, Acquire);
        Some(&first.waker)
    }

    pub(super) fn has_turned(&self) -> bool {
        self.has_turned.get()
    }

    /// Gives each driver a turn, and waits up to `timeout` for an event or for the waker.
    pub(super) fn turn(&self, timeout: Duration) {
        self.has_turned.set(true);
        let mut open = self.open();
        let Some(first) = open.next() else { return };
        let is_woken = || first.blocked_call.is_woken.load(Acquire);
        if open.next().is_none() {
            return first.turn_unless_woken(timeout, is_woken);
        }
        self.open().for_each(|driven| driven.turn_unless_woken(Duration::ZERO, || false));
        // The listener of one may have sent to another, so none is armed until all have turned.
        let timeout =
            self.open().map(|driven| driven.arm(Idling::Sleeps)).fold(timeout, Duration::min);
        if first.is_open() && !is_woken() && !timeout.is_zero() {
            let to_poll =
                |driven| PollFd::from_borrowed_fd(Driven::descriptor(driven), PollFlags::IN);
            let mut doorbells: Vec<PollFd<'_>> = self.open().map(to_poll).collect();
            // After a signal or any other failure, the caller looks again.
            let _ = rustix::event::poll(&mut doorbells, Timespec::try_from(timeout).ok().as_ref());
        }
    }

    fn open(&self) -> impl Iterator<Item = &Driven> {
        self.list.iter().map(|driven| &**driven).filter(|driven| driven.is_open())
    }
}

/// Turns disarm a doorbell and move its deadline, so a task that awaits one must look again.
impl Drop for Drivers {
    fn drop(&mut self) {
        for driven in self.list.iter().filter(|_| self.has_turned.get()) {
            if driven.is_awaited.get() && !driven.accumulator.is_inherited() {
                (driven.doorbell.ring)();
            }
        }
    }
}
