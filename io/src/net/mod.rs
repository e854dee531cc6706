//! Drivers, which move bytes between sockets and the sender.
//!
//! `uring` and `poll` own the sockets, and `tls` is a driver that wraps either of them. A driver
//! sends *frames*, which are requests as bytes, and knows nothing of what is in them. This module
//! may use `sys`, and never calls the sender: it reports [`Event`]s to whoever polls it.

mod poll;
pub(crate) mod resolver;
mod send_queue;
#[cfg(feature = "tls")]
pub(crate) mod tls;
#[cfg(target_os = "linux")]
mod uring;

use std::fmt;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use kuring_core::config::{BackendChoice, Config, Security, invalid};
use kuring_core::sender::{ConnectionId, Frame, NoSocket, Progress};
use kuring_core::types::error::{Error, ErrorKind, Failure};
use socket2::{Domain, Socket, Type};

use crate::sys::SenderWaker;
use crate::sys::threads::Threads;

/// Responses to Produce are small; a large Metadata response takes several reads.
const RECEIVE_BUFFER_LEN: usize = 32 << 10;

/// How a producer's sender thread does its I/O. The setting `io.backend` chooses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Linux's io_uring.
    IoUring,
    /// Readiness polling, which on Linux is epoll.
    Poll,
}

/// Shows the backend as `io.backend` spells it.
impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::IoUring => "io_uring",
            Self::Poll => "poll",
        })
    }
}

/// What has happened to one connection.
pub(crate) enum Event<'a> {
    Connected,
    /// The socket has taken the whole frame, which is handed back for reuse. After a zero-copy send
    /// the kernel may still read the frame, and then an empty one is handed back instead.
    Sent(Frame),
    /// The kernel has finished with a zero-copy frame, so pages of the slab may have become free.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only io_uring borrows"))]
    Released,
    Received(&'a [u8]),
    /// The connection has failed, or with no error the peer has closed it. The driver keeps the
    /// socket until [`IoDriver::close`].
    Disconnected(Option<io::Error>),
}

/// What goes wrong with one connection is an [`Event`]. An `Err` means that the driver is broken.
pub(crate) trait IoDriver {
    fn backend(&self) -> Backend;
    fn waker(&self) -> SenderWaker;
    /// Begins to connect. `host` is the name that `address` was resolved from, which TLS checks.
    fn connect(&mut self, id: ConnectionId, address: SocketAddr, host: &str) -> io::Result<()>;
    /// Begins to send a frame. A connection sends one at a time, until [`Event::Sent`].
    fn send(&mut self, id: ConnectionId, frame: Frame) -> io::Result<()>;
    /// Like `send`, for a frame whose [`Event::Sent`] nothing waits for. If the socket takes all of
    /// it at once, the next poll reports that event only after it has waited for another.
    fn send_quietly(&mut self, id: ConnectionId, frame: Frame) -> io::Result<()>;
    fn close(&mut self, id: ConnectionId) -> io::Result<()>;
    /// How many bytes the peer has acknowledged on this connection so far.
    fn progress(&self, id: ConnectionId) -> Option<Progress>;
    /// Reports what has happened, waiting up to `timeout` if nothing has.
    fn poll(
        &mut self,
        timeout: Duration,
        report: &mut dyn FnMut(ConnectionId, Event<'_>),
    ) -> io::Result<()>;
    /// Hands the kernel any send, connect or close that would otherwise wait for the next poll.
    fn submit(&mut self) -> io::Result<()>;
    /// Makes the doorbell, for a host that sleeps in an event loop of its own.
    fn doorbell(&mut self) -> io::Result<HostDoorbell>;
    /// From now until the next poll, any event rings the doorbell. Returns false if the caller must
    /// poll instead of sleeping, because an event is here already.
    fn arm(&mut self) -> io::Result<bool>;
}

/// A descriptor that becomes readable when its driver needs a poll. It outlives the driver.
pub(crate) struct HostDoorbell {
    pub(crate) descriptor: OwnedFd,
    /// Makes the descriptor readable.
    pub(crate) ring: Box<dyn Fn()>,
}

/// Fills `slices` with the next of the frame's unsent bytes, and returns those that it filled.
pub(crate) fn unsent_slices<'a, 'b>(
    frame: &'a Frame,
    slices: &'b mut [IoSlice<'a>],
) -> &'b [IoSlice<'a>] {
    let count =
        slices.iter_mut().zip(frame.unsent()).map(|(to, from)| *to = IoSlice::new(from)).count();
    &slices[..count]
}

/// Opens the chosen driver. If it fell back to poll, it also says why io_uring was refused.
pub(crate) fn open(config: &Config) -> Result<(Box<dyn IoDriver>, Option<io::Error>), Error> {
    let choice = config.backend;
    let Config { send_buffer, receive_buffer, zero_copy_from, .. } = *config;
    let options = SocketOptions { send_buffer, receive_buffer, zero_copy_from };
    let refused = |what: String, error: io::Error| {
        Error::from(Failure::new(ErrorKind::System, what).with_source(error))
    };
    let refusal = match (choice, (choice != BackendChoice::Poll).then(|| open_uring(options))) {
        (_, Some(Ok(driver))) => return Ok((driver, None)),
        (BackendChoice::IoUring, Some(Err(error))) => {
            let what = format!("io.backend=io_uring is refused here: {error}; use auto or poll");
            return Err(refused(what, error));
        }
        (_, Some(Err(error))) => {
            tracing::info!("io_uring is refused here, so the poll driver is used: {error}");
            Some(error)
        }
        (_, None) => None,
    };
    let driver = poll::PollDriver::new(options)
        .map_err(|error| refused(format!("cannot poll sockets: {error}"), error))?;
    Ok((Box::new(driver), refusal))
}

/// The program's own TLS configuration, if it has given one.
#[derive(Clone, Default)]
pub(crate) struct OwnTls {
    #[cfg(feature = "tls")]
    pub(crate) config: Option<std::sync::Arc<rustls::ClientConfig>>,
}

/// Puts TLS over the driver, if the settings ask for it.
#[cfg(feature = "tls")]
pub(crate) fn with_tls(
    driver: Box<dyn IoDriver>,
    settings: &Security,
    own: OwnTls,
    threads: &Threads,
) -> Result<Box<dyn IoDriver>, Error> {
    match (settings.uses_tls, own.config) {
        (false, None) => Ok(driver),
        (false, Some(_)) => {
            Err(invalid("a rustls configuration needs security.protocol=SSL or SASL_SSL"))
        }
        (true, own) => match tls::TlsDriver::new(driver, &settings.tls, own, threads.clone()) {
            Ok(driver) => Ok(Box::new(driver)),
            Err(cause) => Err(cause.into_failure(ErrorKind::Config).into()),
        },
    }
}

#[cfg(not(feature = "tls"))]
pub(crate) fn with_tls(
    driver: Box<dyn IoDriver>,
    settings: &Security,
    _: OwnTls,
    _: &Threads,
) -> Result<Box<dyn IoDriver>, Error> {
    let lack = || invalid(crate::security::lacks("this security.protocol", "tls"));
    if settings.uses_tls { Err(lack()) } else { Ok(driver) }
}

#[cfg(target_os = "linux")]
fn open_uring(options: SocketOptions) -> io::Result<Box<dyn IoDriver>> {
    Ok(Box::new(uring::UringDriver::new(options)?))
}

#[cfg(not(target_os = "linux"))]
fn open_uring(_: SocketOptions) -> io::Result<Box<dyn IoDriver>> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux has it"))
}

/// How sockets are set up. A size that is not given is left to the kernel, which tunes it to the path.
#[derive(Clone, Copy, Default)]
struct SocketOptions {
    send_buffer: Option<usize>,
    receive_buffer: Option<usize>,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only io_uring borrows"))]
    zero_copy_from: Option<usize>,
}

impl SocketOptions {
    fn open(self, address: SocketAddr) -> io::Result<Socket> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)
            .map_err(|error| io::Error::other(NoSocket(error)))?;
        socket.set_tcp_nodelay(true)?;
        socket.set_keepalive(true)?;
        self.send_buffer.map_or(Ok(()), |len| socket.set_send_buffer_size(len))?;
        self.receive_buffer.map_or(Ok(()), |len| socket.set_recv_buffer_size(len))?;
        Ok(socket)
    }
}
