//! Asks the kernel how many of the bytes written to a socket have reached the peer.
#![allow(unsafe_code)]

use kuring_core::sender::Progress;
use socket2::Socket;

/// How much the peer has acknowledged of the `written` bytes that the socket has taken. The
/// kernel's send buffer can hold minutes of a narrow link's traffic.
pub(super) fn progress(socket: &Socket, written: u64) -> Progress {
    let queued = unacknowledged_bytes(socket);
    Progress { delivered_bytes: written.saturating_sub(queued), is_drained: queued == 0 }
}

#[cfg(target_os = "linux")]
fn unacknowledged_bytes(socket: &Socket) -> u64 {
    use std::os::fd::AsRawFd;

    let mut queued: libc::c_int = 0;
    // SAFETY: the descriptor is open for as long as `socket` is borrowed. This request, which is
    // SIOCOUTQ on a socket, writes one `int` through the pointer, or nothing if it fails.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut queued) };
    queued.try_into().unwrap_or(0)
}

/// Elsewhere a byte counts as delivered once the socket has taken it.
#[cfg(not(target_os = "linux"))]
fn unacknowledged_bytes(_: &Socket) -> u64 {
    0
}
