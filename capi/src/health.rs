//! A producer's status, which is called its health here because `kuring_status` is a call's result.

use std::ffi::{c_char, c_void};
use std::ptr;

use kuring::{Backend, State};

use crate::pointers::{borrow, place};
use crate::producer::{either, kuring_producer};
use crate::status::{Problem, guard, kuring_status};
use crate::text::{c_string, write_into};

/// The size of a kuring_health's `cause`.
pub const KURING_CAUSE_SIZE: usize = 1024;

/// How a producer is doing. It follows events within a quarter of a second.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum kuring_state {
    /// It has not yet learned the cluster's brokers and got its producer id.
    KURING_STATE_CONNECTING = 0,
    /// It can write to the cluster. A topic may still have a problem.
    KURING_STATE_READY = 1,
    /// The cluster, or a broker or partition that it needs, is failing. It keeps trying.
    KURING_STATE_DEGRADED = 2,
    /// It will not recover.
    KURING_STATE_FATAL = 3,
    /// It has been closed.
    KURING_STATE_CLOSED = 4,
}

/// What a readiness probe needs.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct kuring_health {
    /// Treat a value that you do not know as not ready.
    pub state: kuring_state,
    /// Whether the sender does its I/O through io_uring, and not by polling.
    pub uses_io_uring: bool,
    /// How long the oldest record with no outcome has waited, or -1 if there is none. A broker that
    /// hangs shows here long before it shows in the state.
    pub oldest_record_age_ms: i64,
    /// What is wrong, or "". A longer text is cut, and kuring_problems gives it whole.
    pub cause: [c_char; KURING_CAUSE_SIZE],
}

/// Something that is wrong with the cluster, one broker or one topic. Later versions may add fields
/// at the end.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct kuring_problem {
    /// The place, the cause and the fix.
    pub text: *const c_char,
    /// For the problem of a topic its name, or NULL.
    pub topic: *const c_char,
    /// The topic's partitions that are failing.
    pub partitions: *const i32,
    /// It is 0 if the topic fails as a whole.
    pub partition_count: usize,
    /// For the problem of a broker its id, or -1.
    pub broker: i32,
    /// Kafka's error code if the cause is a broker's answer, or 0.
    pub broker_code: i16,
}

/// Hears one problem, which is good until it returns.
pub type kuring_problem_visitor =
    Option<unsafe extern "C" fn(context: *mut c_void, problem: *const kuring_problem)>;

/// Fills in `health`. It never waits or takes a lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_producer_health(
    producer: *const kuring_producer,
    health: *mut kuring_health,
) -> kuring_status {
    guard(|| {
        // SAFETY: the contract.
        let (producer, health) = unsafe { (borrow(producer)?, place(health)?) };
        let (status, backend) = either!(producer, it => (it.status(), it.backend()));
        let mut cause = [0; KURING_CAUSE_SIZE];
        write_into(&mut cause, &status.cause().unwrap_or_default());
        health.write(kuring_health {
            state: match status.state() {
                State::Connecting => kuring_state::KURING_STATE_CONNECTING,
                State::Ready => kuring_state::KURING_STATE_READY,
                State::Fatal => kuring_state::KURING_STATE_FATAL,
                State::Closed => kuring_state::KURING_STATE_CLOSED,
                _ => kuring_state::KURING_STATE_DEGRADED,
            },
            uses_io_uring: backend == Backend::IoUring,
            oldest_record_age_ms: status
                .oldest_record_age()
                .map_or(-1, |age| age.as_millis() as i64),
            cause: cause.map(|byte| byte as c_char),
        });
        Ok(())
    })
}

/// Calls `visit` for all that is known to be wrong: first with the cluster, then with each broker,
/// then with each topic. It never waits, but it allocates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_problems(
    producer: *const kuring_producer,
    visit: kuring_problem_visitor,
    context: *mut c_void,
) -> kuring_status {
    guard(|| {
        let visit = visit.ok_or(Problem::NO_VISITOR)?;
        // SAFETY: the contract.
        let producer = unsafe { borrow(producer) }?;
        for problem in either!(producer, it => it.status()).problems() {
            let (text, topic) = (c_string(problem), problem.topic().map(|name| c_string(&name)));
            let lent = kuring_problem {
                text: text.as_ptr(),
                topic: topic.as_ref().map_or(ptr::null(), |name| name.as_ptr()),
                partitions: problem.partitions().as_ptr(),
                partition_count: problem.partitions().len(),
                broker: problem.broker().unwrap_or(-1),
                broker_code: problem.broker_code().unwrap_or(0),
            };
            // SAFETY: the caller gave a function of this type, and the context that it expects.
            unsafe { visit(context, &lent) };
        }
        Ok(())
    })
}
