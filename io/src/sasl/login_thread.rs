//! Runs each login of a [`Mechanism`] on a thread of its own, so that the sender never waits for one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};
use std::task::Poll;

use kuring_core::base::text::quoted;
use kuring_core::config::Address;
use kuring_core::sender::{self, Answer, Authenticator};
use kuring_core::types::error::Cause;

use super::{BoxError, Mechanism, Step};
use crate::sys::SenderWaker;
use crate::sys::threads::Threads;

/// A thread whose call never returns is lost. The limit is for each broker, so that the logins to
/// one cannot use up the threads of another.
const THREADS_A_BROKER_MAX: usize = 4;
/// Twice what a broker takes by default.
const MESSAGE_LEN_MAX: usize = 1 << 20;

pub(super) struct LoginThreads {
    mechanism: Arc<dyn Mechanism>,
    /// How many threads each broker has.
    counts: Vec<(Address, Weak<AtomicUsize>)>,
    threads: Threads,
    waker: SenderWaker,
}

/// The sender's end of a login. Dropping it ends the thread, once its call has returned.
struct Login {
    /// The work, until there is a thread for it.
    unstarted: Option<LoginThread>,
    threads: Threads,
    inputs: Sender<Input>,
    answers: Receiver<Result<Answer, Cause>>,
}

struct LoginThread {
    mechanism: Arc<dyn Mechanism>,
    broker: Address,
    thread_count: Arc<AtomicUsize>,
    inputs: Receiver<Input>,
    answers: Sender<Result<Answer, Cause>>,
    waker: SenderWaker,
}

enum Input {
    Message(Vec<u8>),
    Refusal,
}

impl LoginThreads {
    pub(super) fn new(mechanism: Arc<dyn Mechanism>, threads: Threads, waker: SenderWaker) -> Self {
        Self { mechanism, counts: Vec::new(), threads, waker }
    }

    fn thread_count(&mut self, broker: &Address) -> Arc<AtomicUsize> {
        self.counts.retain(|(_, count)| count.strong_count() > 0);
        let mut known = self.counts.iter().filter(|(address, _)| address == broker);
        known.find_map(|(_, count)| count.upgrade()).unwrap_or_else(|| {
            let count = Arc::default();
            self.counts.push((broker.clone(), Arc::downgrade(&count)));
            count
        })
    }
}

impl Authenticator for LoginThreads {
    fn begin(&mut self, broker: &Address) -> Box<dyn sender::Exchange> {
        let ((input_sender, inputs), (answer_sender, answers)) = (mpsc::channel(), mpsc::channel());
        let thread = LoginThread {
            mechanism: self.mechanism.clone(),
            broker: broker.clone(),
            thread_count: self.thread_count(broker),
            inputs,
            answers: answer_sender,
            waker: self.waker.clone(),
        };
        let threads = self.threads.clone();
        Box::new(Login { unstarted: Some(thread), threads, inputs: input_sender, answers })
    }
}

impl sender::Exchange for Login {
    fn receive(&mut self, message: &[u8]) {
        let _ = self.inputs.send(Input::Message(message.to_vec()));
    }

    fn poll_answer(&mut self) -> Poll<Result<Answer, Cause>> {
        let has_room = |thread: &mut LoginThread| {
            thread.thread_count.load(Ordering::Acquire) < THREADS_A_BROKER_MAX
        };
        if let Some(thread) = self.unstarted.take_if(has_room) {
            let count = thread.thread_count.clone();
            count.fetch_add(1, Ordering::AcqRel);
            if let Err(error) = self.threads.spawn("kuring-login", || thread.run()) {
                count.fetch_sub(1, Ordering::AcqRel);
                let cause = Cause::new(format!("cannot start a thread for it: {error}"));
                return Poll::Ready(Err(cause.with_source(error)));
            }
        }
        self.answers.try_recv().map_or(Poll::Pending, Poll::Ready)
    }

    fn refused(&mut self) {
        let _ = self.inputs.send(Input::Refusal);
    }
}

impl LoginThread {
    fn run(self) {
        let ended = catch_unwind(AssertUnwindSafe(|| self.exchange().map_err(cause_of)));
        let panicked = |_| Err(Cause::new("the SASL mechanism panicked"));
        let failure = ended.unwrap_or_else(panicked).err();
        let was_full = self.thread_count.fetch_sub(1, Ordering::AcqRel) == THREADS_A_BROKER_MAX;
        if failure.is_some_and(|cause| self.answers.send(Err(cause)).is_ok()) || was_full {
            (self.waker)();
        }
    }

    /// Returns when the login is over, or has been given up.
    fn exchange(&self) -> Result<(), BoxError> {
        let mut exchange = self.mechanism.start(self.broker.host(), self.broker.port())?;
        let mut message = Vec::new();
        loop {
            let answer = match exchange.answer(&message)? {
                Step::Send(long) | Step::SendLast(long) if long.len() > MESSAGE_LEN_MAX => {
                    return Err(Cause::new("the SASL mechanism's message is over 1 MiB").into());
                }
                Step::Send(message) => Answer::Send { message, is_last: false },
                Step::SendLast(message) => Answer::Send { message, is_last: true },
                Step::Done => Answer::Done,
            };
            if self.answers.send(Ok(answer)).is_ok() {
                (self.waker)();
            }
            match self.inputs.recv() {
                Ok(Input::Message(next)) => message = next,
                Ok(Input::Refusal) => break exchange.refused(),
                Err(_) => break,
            }
        }
        Ok(())
    }
}

/// Our own code fails with a `Cause`, whose text is fit to show. Any other error's text is quoted.
pub(super) fn cause_of(error: BoxError) -> Cause {
    match error.downcast::<Cause>() {
        Ok(cause) => *cause,
        Err(error) => Cause::new(quoted(&error.to_string())).with_source(error),
    }
}
