//! A thread whose system calls are listed, and allowed.
//!
//! Its seccomp filter hands each call to the test's thread, which notes the number and lets the
//! call go on. That needs Linux 5.5, and no privilege.

use std::ffi::c_long;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::{io, mem, thread};

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::rig::wait_for;

/// Neither the library nor the standard library makes this call.
const MARK: c_long = libc::SYS_getppid;
const NOT_YET: i32 = i32::MIN;

/// Ends one list of calls, and begins the next.
pub(crate) fn mark() {
    // SAFETY: the call takes no argument and changes nothing.
    unsafe { libc::syscall(MARK) };
}

/// Runs `prepare` on a new thread, and then the work that it returns. Gives the calls that the work
/// made between each [`mark`] and the next.
pub(crate) fn calls_of<W: FnOnce()>(prepare: impl FnOnce() -> W + Send) -> Vec<Vec<c_long>> {
    let listener = AtomicI32::new(NOT_YET);
    let calls = thread::scope(|scope| {
        let traced = scope.spawn(|| {
            let work = prepare();
            listener.store(hand_over_calls(), SeqCst);
            work();
        });
        wait_for("the filter", || listener.load(SeqCst) != NOT_YET || traced.is_finished());
        assert!(listener.load(SeqCst) >= 0, "this test needs seccomp's notifications");
        // SAFETY: the kernel has just made this descriptor, and nothing else closes it.
        let listener = unsafe { OwnedFd::from_raw_fd(listener.load(SeqCst)) };
        allow_all(&listener)
    });
    let mut lists: Vec<_> = calls.split(|call| *call == MARK).skip(1).map(<[_]>::to_vec).collect();
    lists.pop();
    lists
}

/// Installs the filter on this thread, and returns its listener or -1.
fn hand_over_calls() -> i32 {
    let code = (libc::BPF_RET | libc::BPF_K) as u16;
    let mut notify = libc::sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_USER_NOTIF };
    let program = libc::sock_fprog { len: 1, filter: &raw mut notify };
    rustix::thread::set_no_new_privs(true).unwrap();
    let (operation, flags) =
        (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    // SAFETY: the program and its one instruction outlive the call, which copies them.
    unsafe { libc::syscall(libc::SYS_seccomp, operation, flags, &raw const program) as i32 }
}

/// Returns the calls' numbers once the thread has made its last.
fn allow_all(listener: &OwnedFd) -> Vec<c_long> {
    let (mut calls, patience) = (Vec::new(), Timespec::try_from(crate::rig::PATIENCE).unwrap());
    while calls.last() != Some(&libc::SYS_exit) {
        let ready =
            rustix::event::poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&patience));
        assert_eq!(ready, Ok(1), "the thread hangs");
        // SAFETY: the structure has only integers, and the kernel demands that it be zeroed.
        let mut call: libc::seccomp_notif = unsafe { mem::zeroed() };
        // SAFETY: this request writes one such structure.
        let received = unsafe {
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call)
        };
        assert_eq!(received, 0, "{}", io::Error::last_os_error());
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
        // SAFETY: this request reads one such structure.
        unsafe {
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer)
        };
        calls.push(call.data.nr.into());
    }
    calls
}
