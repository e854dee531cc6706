//! A thread that is watched for system calls and for use of the heap.
//!
//! Its seccomp filter allows only `exit`. Any other call raises `SIGSYS`, whose handler notes the
//! call's number and ends the thread. That includes `futex`, so the thread cannot wait for a lock.
//! It cannot be joined either, or clean up after itself: it reports through atomics, and what it
//! owns is leaked.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_long, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};
use std::thread;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::allocator::{HeapUse, heap_use_of};
use crate::rig::wait_for;

const NO_CALL: c_int = -1;

thread_local! {
    static REPORT: Cell<Option<&'static Report>> = const { Cell::new(None) };
}

/// What a guarded thread did.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// The work ran to its end, with no system call.
    Returned(HeapUse),
    /// It was stopped at the call with this number. A panic shows as one too.
    SystemCall(c_long),
}

impl Verdict {
    pub(crate) const CLEAN: Self = Self::Returned(HeapUse { allocations: 0, frees: 0 });
}

#[derive(Default)]
struct Report {
    has_ended: AtomicBool,
    system_call: AtomicI32,
    allocations: AtomicU64,
    frees: AtomicU64,
}

pub(crate) struct Guarded(&'static Report);

impl Guarded {
    /// Runs `work` once on a new thread, as the first thing that the thread does.
    pub(crate) fn spawn(mut work: impl FnMut() + Send + 'static) -> Self {
        let report: &Report = Box::leak(Box::default());
        report.system_call.store(NO_CALL, SeqCst);
        let filter = only_exit();
        catch_system_calls();
        thread::spawn(move || {
            REPORT.set(Some(report));
            seccompiler::apply_filter(&filter).expect("this test needs seccomp filters");
            let heap = heap_use_of(&mut work);
            report.allocations.store(heap.allocations, SeqCst);
            report.frees.store(heap.frees, SeqCst);
            end_thread();
        });
        Self(report)
    }

    /// `None` while the thread runs.
    pub(crate) fn verdict(&self) -> Option<Verdict> {
        let Report { has_ended, system_call, allocations, frees } = self.0;
        has_ended.load(SeqCst).then(|| match system_call.load(SeqCst) {
            NO_CALL => Verdict::Returned(HeapUse {
                allocations: allocations.load(SeqCst),
                frees: frees.load(SeqCst),
            }),
            number => Verdict::SystemCall(number.into()),
        })
    }

    pub(crate) fn await_verdict(&self) -> Verdict {
        wait_for("the guarded thread to end", || self.verdict().is_some());
        self.verdict().unwrap()
    }
}

fn only_exit() -> BpfProgram {
    let allowed = BTreeMap::from([(libc::SYS_exit, Vec::new())]);
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter =
        SeccompFilter::new(allowed, SeccompAction::Trap, SeccompAction::Allow, architecture);
    filter.unwrap().try_into().unwrap()
}

fn catch_system_calls() {
    // SAFETY: all zeros is a valid `sigaction`, with an empty mask.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    action.sa_sigaction = on_system_call as *const () as usize;
    action.sa_flags = libc::SA_SIGINFO;
    // SAFETY: the handler has the signature that `SA_SIGINFO` asks for, and only uses atomics.
    assert_eq!(unsafe { libc::sigaction(libc::SIGSYS, &action, std::ptr::null_mut()) }, 0);
}

/// The start of `siginfo_t`, as Linux fills it for `SIGSYS`.
#[repr(C)]
struct SystemCallInfo {
    _signal_errno_and_code: [c_int; 3],
    _address: *const c_void,
    number: c_int,
}

extern "C" fn on_system_call(_: c_int, info: &SystemCallInfo, _: *mut c_void) {
    if let Some(report) = REPORT.get() {
        report.system_call.store(info.number, SeqCst);
    }
    end_thread();
}

fn end_thread() {
    if let Some(report) = REPORT.get() {
        report.has_ended.store(true, SeqCst);
    }
    // SAFETY: this ends the calling thread alone. No other thread borrows from its stack.
    unsafe { libc::syscall(libc::SYS_exit, 0) };
}
