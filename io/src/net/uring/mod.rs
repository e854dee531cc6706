//! The io_uring driver. One `io_uring_enter` for each turn serves every connection.
//!
//! The kernel uses an operation's memory until its completion arrives. These rules keep that memory
//! valid, and the SAFETY comments cite them:
//!
//! 1. All that an operation points to is inside a boxed [`Connection`], or in the slab pages that
//!    its frame holds, and is not touched while the operation is in the kernel.
//! 2. A connection has at most one connect or receive, and one send, in the kernel. A second send
//!    could overtake the first.
//! 3. A closed connection is kept until its last completion has arrived. Only then is its key,
//!    which is in the `user_data` of its operations, used again.
//! 4. Dropping a ring does not wait for its operations, so the driver drains them first, and leaks
//!    their memory if it cannot.
//! 5. A frame that is sent without a copy stays in [`Loans`] until the kernel has sent its last
//!    notification for it.
#![allow(unsafe_code)]

mod loans;
mod wakeups;

use std::collections::HashMap;
use std::io;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{Builder, EnterFlags, IoUring, Probe, cqueue, opcode, squeue};
use kuring_core::sender::{ConnectionId, Frame, Progress};
use slab::Slab;
use socket2::{SockAddr, Socket};

use super::{
    Backend, Event, HostDoorbell, IoDriver, RECEIVE_BUFFER_LEN, SocketOptions, send_queue,
};
use crate::sys::SenderWaker;
use loans::Loans;
use wakeups::Wakeups;

/// Small enough for a 64 KiB limit on locked memory. A full queue is simply submitted early.
const QUEUE_ENTRIES: u32 = 128;
/// The kernel's `IOV_MAX`.
const SLICES_MAX: usize = 1024;
/// A cancelled operation on a socket that is shut down completes at once. So this is reached only
/// if a forked child keeps open a socket that has pages on loan to a stalled peer.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

const TRY_AGAIN: [i32; 2] = [libc::EAGAIN, libc::EINTR];
/// The errors after which a zero-copy send is repeated as an ordinary one. They come from a kernel
/// before 6.1, a socket that cannot do it, and the limits on locked memory and on option memory.
const COPY_INSTEAD: [i32; 4] = [libc::EINVAL, libc::EOPNOTSUPP, libc::ENOMEM, libc::ENOBUFS];

/// The tags of the operations that belong to no connection.
const WAKEUP: u64 = u64::MAX;
const IGNORED: u64 = u64::MAX - 1;

pub(super) struct UringDriver {
    ring: IoUring,
    options: SocketOptions,
    enter_flags: EnterFlags,
    connections: Slab<Box<Connection>>,
    /// The keys of the connections that are not closed.
    keys: HashMap<ConnectionId, usize>,
    failed_connects: Vec<(ConnectionId, io::Error)>,
    loans: Loans,
    wakeups: Wakeups,
    /// The quiet sends that are not submitted yet. Each gives a completion that ends no wait.
    quiet_sends: u32,
    /// Something other than a receive is not submitted yet.
    has_output: bool,
}

struct Connection {
    id: ConnectionId,
    socket: Socket,
    address: SockAddr,
    connected: bool,
    closed: bool,
    /// A connect or a receive is in the kernel.
    reading: bool,
    buffer: Box<[u8]>,
    /// `Some` while a send is in the kernel.
    frame: Option<Frame>,
    written: u64,
    /// The key of that frame's loan, if it has one.
    loan: Option<usize>,
    /// The kernel has refused to send without a copy.
    must_copy: bool,
    slices: Vec<libc::iovec>,
    message: libc::msghdr,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Read,
    Write,
}

impl Connection {
    /// The tag that comes back with an operation's completion. From the highest bit down, it has
    /// the loan's key in 32 bits, the connection's key in 31, and the side in 1.
    fn user_data(&self, key: usize, side: Side) -> u64 {
        let loan = self.loan.filter(|_| side == Side::Write).unwrap_or(0);
        (loan as u64) << 32 | (key as u64) << 1 | side as u64
    }
}

impl UringDriver {
    pub(super) fn new(options: SocketOptions) -> io::Result<Self> {
        Self::with_ring(best_ring(|flags| flags.build(QUEUE_ENTRIES))?, options)
    }

    fn with_ring(ring: IoUring, options: SocketOptions) -> io::Result<Self> {
        let mut probe = Probe::new();
        ring.submitter().register_probe(&mut probe)?;
        let needed =
            [opcode::Connect::CODE, opcode::SendMsg::CODE, opcode::Recv::CODE, opcode::Read::CODE];
        let features = ring.params();
        // Kernels before 5.11 cannot take a timeout in `io_uring_enter`, which is EXT_ARG.
        if !(features.is_feature_ext_arg() && needed.iter().all(|code| probe.is_supported(*code))) {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "the kernel is older than 5.11",
            ));
        }
        // A receive is always pending, and without this an idle producer would show as I/O wait.
        let no_iowait = if features.is_feature_no_iowait() {
            EnterFlags::NO_IOWAIT
        } else {
            EnterFlags::empty()
        };
        let mut driver = Self {
            ring,
            enter_flags: EnterFlags::GETEVENTS | EnterFlags::EXT_ARG | no_iowait,
            options,
            connections: Slab::new(),
            keys: HashMap::new(),
            failed_connects: Vec::new(),
            loans: Loans::default(),
            wakeups: Wakeups::new()?,
            quiet_sends: 0,
            has_output: false,
        };
        // A sandbox may allow setup and refuse enter. Find out while falling back is still possible.
        driver.enter(Duration::ZERO)?;
        Ok(driver)
    }

    /// Submits, runs deferred work, and waits up to `timeout` for one completion beyond those of
    /// quiet sends.
    fn enter(&mut self, timeout: Duration) -> io::Result<()> {
        let queued = self.ring.submission().len() as u32;
        let timespec = Timespec::from(timeout);
        let arguments = SubmitArgs::new().timespec(&timespec);
        let wanted = if timeout.is_zero() { 0 } else { 1 + self.quiet_sends };
        let flags = self.enter_flags.bits();
        (self.quiet_sends, self.has_output) = (0, false);
        // SAFETY: with EXT_ARG the argument must be an `io_uring_getevents_arg`, which `SubmitArgs`
        // wraps transparently, and the timespec that it points to outlives the call.
        match unsafe { self.ring.submitter().enter(queued, wanted, flags, Some(&arguments)) } {
            Err(error)
                if !matches!(
                    error.raw_os_error(),
                    Some(libc::ETIME | libc::EINTR | libc::EAGAIN | libc::EBUSY)
                ) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Whether there is something to submit, or completions that only an enter brings out.
    fn needs_enter(&mut self) -> bool {
        let queue = self.ring.submission();
        !queue.is_empty() || queue.taskrun() || queue.cq_overflow()
    }

    /// # Safety
    /// What `entry` points to must stay in place, and untouched, until its completion is reaped.
    unsafe fn push(&mut self, entry: squeue::Entry) -> io::Result<()> {
        if self.ring.submission().is_full() {
            self.enter(Duration::ZERO)?;
        }
        // SAFETY: the queue requires that the entry's memory stays valid until the operation
        // completes, and this function's own contract requires the same of its caller.
        unsafe { self.ring.submission().push(&entry) }.map_err(io::Error::other)
    }

    /// Submits the connect, or once the socket is connected, a receive.
    fn submit_read(&mut self, key: usize) -> io::Result<()> {
        let connection = &mut self.connections[key];
        let (fd, buffer) = (Fd(connection.socket.as_raw_fd()), &mut connection.buffer);
        let entry = match connection.connected {
            true => opcode::Recv::new(fd, buffer.as_mut_ptr(), buffer.len() as u32).build(),
            false => opcode::Connect::new(
                fd,
                connection.address.as_ptr().cast(),
                connection.address.len(),
            )
            .build(),
        };
        connection.reading = true;
        let entry = entry.user_data(connection.user_data(key, Side::Read));
        // SAFETY: the buffer and the address belong to the boxed connection (rule 1). `reading` is
        // now set, and `remove_if_drained` does not free the connection until the completion has
        // cleared it (rule 3).
        unsafe { self.push(entry) }
    }

    /// A quiet send never waits for the socket, so it has completed when the enter begins to wait,
    /// and the enter waits for one completion more. If the socket does not take all of it, the
    /// no-op that is linked to it fails, and that completion ends the wait.
    fn submit_write(&mut self, key: usize, frame: Frame, is_quiet: bool) -> io::Result<()> {
        let connection = &mut *self.connections[key];
        assert!(connection.frame.is_none(), "one send is in flight for a socket");
        let slices = connection.frame.insert(frame).unsent().take(SLICES_MAX);
        connection.slices.clear();
        connection.slices.extend(
            slices
                .map(|s| libc::iovec { iov_base: s.as_ptr().cast_mut().cast(), iov_len: s.len() }),
        );
        connection.message.msg_iov = connection.slices.as_mut_ptr();
        connection.message.msg_iovlen = connection.slices.len() as _;
        let (fd, message) = (Fd(connection.socket.as_raw_fd()), &raw const connection.message);
        let flags = libc::MSG_NOSIGNAL as u32;
        let entry = if is_quiet {
            let flags = flags | (libc::MSG_DONTWAIT | libc::MSG_WAITALL) as u32;
            opcode::SendMsg::new(fd, message).flags(flags).build().flags(squeue::Flags::IO_LINK)
        } else if connection.loan.is_some() && !connection.must_copy {
            opcode::SendMsgZc::new(fd, message).flags(flags).build()
        } else {
            opcode::SendMsg::new(fd, message).flags(flags).build()
        };
        let entry = entry.user_data(connection.user_data(key, Side::Write));
        // SAFETY: the message, the slices and the frame that holds their bytes belong to the boxed
        // connection (rule 1). The assertion above shows that no earlier send uses them (rule 2),
        // and the connection is not freed until the completion takes the frame out (rule 3). If the
        // kernel reads the bytes for longer, the frame's loan keeps them (rule 5).
        unsafe { self.push(entry)? };
        self.has_output = true;
        if is_quiet {
            self.quiet_sends += 1;
            let no_op = opcode::Nop::new().build().flags(squeue::Flags::SKIP_SUCCESS);
            // SAFETY: a no-op points to no memory.
            unsafe { self.push(no_op.user_data(IGNORED))? };
        }
        Ok(())
    }

    fn cancel(&mut self, target: u64) -> io::Result<()> {
        // SAFETY: a cancellation points to no memory.
        unsafe { self.push(opcode::AsyncCancel::new(target).build().user_data(IGNORED))? };
        self.has_output = true;
        Ok(())
    }

    /// Handles the completions that have arrived.
    fn reap(&mut self, report: &mut dyn FnMut(ConnectionId, Event<'_>)) -> io::Result<()> {
        let completed = self.ring.completion().len();
        for _ in 0..completed {
            let Some(completion) = self.ring.completion().next() else { break };
            match completion.user_data() {
                IGNORED => {}
                WAKEUP => self.wakeups.finish_reading(),
                data if cqueue::notif(completion.flags()) => {
                    if let Some(id) = self.loans.handle_notification((data >> 32) as usize) {
                        report(id, Event::Released);
                    }
                }
                data => {
                    if cqueue::more(completion.flags()) {
                        self.loans.expect_notification((data >> 32) as usize);
                    }
                    let (key, result) = (data as u32 as usize >> 1, completion.result());
                    let result = usize::try_from(result).map_err(|_| -result);
                    match data & 1 == Side::Read as u64 {
                        true => self.complete_read(key, result, report)?,
                        false => self.complete_write(key, result, report)?,
                    }
                }
            }
        }
        Ok(())
    }

    fn complete_read(
        &mut self,
        key: usize,
        result: Result<usize, i32>,
        report: &mut dyn FnMut(ConnectionId, Event<'_>),
    ) -> io::Result<()> {
        let connection = &mut self.connections[key];
        connection.reading = false;
        let id = connection.id;
        match result {
            _ if connection.closed => self.remove_if_drained(key),
            Err(code) if connection.connected && TRY_AGAIN.contains(&code) => {
                return self.submit_read(key);
            }
            Err(code) => report(id, Event::Disconnected(Some(io::Error::from_raw_os_error(code)))),
            Ok(0) if connection.connected => report(id, Event::Disconnected(None)),
            Ok(len) => {
                match std::mem::replace(&mut connection.connected, true) {
                    true => report(id, Event::Received(&connection.buffer[..len])),
                    false => report(id, Event::Connected),
                }
                return self.submit_read(key);
            }
        }
        Ok(())
    }

    fn complete_write(
        &mut self,
        key: usize,
        result: Result<usize, i32>,
        report: &mut dyn FnMut(ConnectionId, Event<'_>),
    ) -> io::Result<()> {
        let connection = &mut self.connections[key];
        let mut frame = connection.frame.take().expect("a send holds its frame");
        let has_more_to_send = match result {
            _ if connection.closed => false,
            Ok(len) => {
                frame.advance(len);
                connection.written += len as u64;
                !frame.is_sent()
            }
            Err(code) if connection.loan.is_some() && COPY_INSTEAD.contains(&code) => {
                let error = io::Error::from_raw_os_error(code);
                tracing::info!(
                    "a send without a copy was refused, so its connection copies: {error}"
                );
                !std::mem::replace(&mut connection.must_copy, true)
            }
            Err(code) => TRY_AGAIN.contains(&code),
        };
        if has_more_to_send {
            return self.submit_write(key, frame, false);
        }
        if let Some(loan) = connection.loan.take() {
            frame = self.loans.finish_sending(loan, frame);
        }
        let id = connection.id;
        match result {
            _ if connection.closed => self.remove_if_drained(key),
            Ok(_) => report(id, Event::Sent(frame)),
            Err(code) => report(id, Event::Disconnected(Some(io::Error::from_raw_os_error(code)))),
        }
        Ok(())
    }

    fn remove_if_drained(&mut self, key: usize) {
        if !self.connections[key].reading && self.connections[key].frame.is_none() {
            self.connections.remove(key);
        }
    }

    /// Cancels every operation and waits for the completions, so that their memory may be freed
    /// (rule 4).
    fn drain(&mut self) -> io::Result<()> {
        if self.wakeups.is_reading() {
            self.cancel(WAKEUP)?;
        }
        let open: Vec<ConnectionId> = self.keys.keys().copied().collect();
        open.into_iter().try_for_each(|id| self.close(id))?;
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        while self.wakeups.is_reading() || !self.connections.is_empty() || !self.loans.is_empty() {
            self.enter(
                deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?,
            )?;
            self.reap(&mut |_, _| {})?;
        }
        Ok(())
    }
}

impl IoDriver for UringDriver {
    fn backend(&self) -> Backend {
        Backend::IoUring
    }

    fn waker(&self) -> SenderWaker {
        self.wakeups.waker()
    }

    fn connect(&mut self, id: ConnectionId, address: SocketAddr, _: &str) -> io::Result<()> {
        let socket = match self.options.open(address) {
            Ok(socket) => socket,
            Err(error) => {
                self.failed_connects.push((id, error));
                return Ok(());
            }
        };
        let key = self.connections.insert(Box::new(Connection {
            id,
            socket,
            address: address.into(),
            connected: false,
            closed: false,
            reading: false,
            buffer: vec![0; RECEIVE_BUFFER_LEN].into(),
            frame: None,
            written: 0,
            loan: None,
            must_copy: false,
            slices: Vec::new(),
            // SAFETY: a `msghdr` has only integers and raw pointers, and zero is valid for both.
            message: unsafe { std::mem::zeroed() },
        }));
        self.keys.insert(id, key);
        self.submit_read(key)?;
        self.has_output = true;
        Ok(())
    }

    fn send(&mut self, id: ConnectionId, frame: Frame) -> io::Result<()> {
        let Some(&key) = self.keys.get(&id) else { return Ok(()) };
        let connection = &mut self.connections[key];
        let is_large = |len_min| frame.len() >= len_min;
        if self.options.zero_copy_from.is_some_and(is_large) && !connection.must_copy {
            connection.loan = Some(self.loans.open(id));
        }
        self.submit_write(key, frame, false)
    }

    fn send_quietly(&mut self, id: ConnectionId, frame: Frame) -> io::Result<()> {
        // Before Linux 6.1, which gives us a single issuer, a send that must not wait can fail
        // without saying how much of it was sent.
        let may_be_quiet = self.ring.params().is_setup_single_issuer()
            && self.options.zero_copy_from.is_none_or(|len_min| frame.len() < len_min);
        match self.keys.get(&id) {
            Some(&key) if may_be_quiet => self.submit_write(key, frame, true),
            _ => self.send(id, frame),
        }
    }

    fn close(&mut self, id: ConnectionId) -> io::Result<()> {
        let Some(key) = self.keys.remove(&id) else { return Ok(()) };
        let connection = &mut self.connections[key];
        connection.closed = true;
        // Closing a socket ends none of its operations. Shutting down fails if it never connected.
        let _ = connection.socket.shutdown(Shutdown::Both);
        if self.loans.has_any_for(id) {
            // Reset the connection when it is closed. Otherwise the kernel would keep the lent
            // pages for as long as it tries to reach a dead peer.
            let _ = connection.socket.set_linger(Some(Duration::ZERO));
        }
        let pending = [(Side::Read, connection.reading), (Side::Write, connection.frame.is_some())]
            .map(|(side, is_pending)| is_pending.then(|| connection.user_data(key, side)));
        pending.into_iter().flatten().try_for_each(|operation| self.cancel(operation))?;
        self.remove_if_drained(key);
        Ok(())
    }

    fn progress(&self, id: ConnectionId) -> Option<Progress> {
        let connection = &self.connections[*self.keys.get(&id)?];
        Some(send_queue::progress(&connection.socket, connection.written))
    }

    fn poll(
        &mut self,
        timeout: Duration,
        report: &mut dyn FnMut(ConnectionId, Event<'_>),
    ) -> io::Result<()> {
        let timeout = if self.failed_connects.is_empty() { timeout } else { Duration::ZERO };
        self.failed_connects
            .drain(..)
            .for_each(|(id, error)| report(id, Event::Disconnected(Some(error))));
        self.listen_for_wakeups(timeout)?;
        // A spinning sender enters the kernel only if there is something to submit or to collect.
        if self.needs_enter() || !timeout.is_zero() {
            self.enter(timeout)?;
        }
        self.reap(report)
    }

    fn submit(&mut self) -> io::Result<()> {
        if self.has_output { self.enter(Duration::ZERO) } else { Ok(()) }
    }

    fn doorbell(&mut self) -> io::Result<HostDoorbell> {
        self.register_doorbell()
    }

    fn arm(&mut self) -> io::Result<bool> {
        Ok(self.failed_connects.is_empty() && self.arm_doorbell()?)
    }
}

impl Drop for UringDriver {
    fn drop(&mut self) {
        if let Err(error) = self.drain() {
            tracing::error!(
                "io_uring did not finish its operations, so their memory is leaked: {error}"
            );
            for (_, connection) in &self.connections {
                let _ = connection.socket.shutdown(Shutdown::Both);
            }
            self.wakeups.leak_buffer();
            std::mem::forget(std::mem::take(&mut self.connections));
            std::mem::forget(std::mem::take(&mut self.loans));
        }
    }
}

/// The ring with the best flags that this kernel knows. With the first, from Linux 6.1, the kernel
/// never interrupts the sender: it raises a flag, and completions run at the next enter.
fn best_ring(mut build: impl FnMut(&Builder) -> io::Result<IoUring>) -> io::Result<IoUring> {
    let unknown_flag = |error: &io::Error| error.raw_os_error() == Some(libc::EINVAL);
    let flags = IoUring::builder;
    let mut ring = build(flags().setup_single_issuer().setup_defer_taskrun().setup_taskrun_flag());
    if ring.as_ref().is_err_and(unknown_flag) {
        ring = build(flags().setup_coop_taskrun().setup_taskrun_flag());
    }
    if ring.as_ref().is_err_and(unknown_flag) {
        ring = build(&flags());
    }
    ring
}

#[cfg(test)]
mod tests;
