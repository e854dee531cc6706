//! How much of what a socket has taken has reached its peer.
#![allow(unsafe_code)]

use socket2::Socket;

/// The bytes that the peer has acknowledged, of the `written` that the socket has taken. The
/// kernel's send buffer can hold minutes of a narrow link's traffic.
pub(super) fn delivered_bytes(socket: &Socket, written: u64) -> u64 {
    written.saturating_sub(unacknowledged_bytes(socket))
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
