//! The driver that uses non-blocking sockets and readiness events, such as epoll's. It is the
//! fallback where io_uring is refused.

use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind, IoSlice, Read};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::time::Duration;

use kuring_core::sender::{ConnectionId, Frame, Progress};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use socket2::Socket;

use super::{
    Backend, Event, HostDoorbell, IoDriver, RECEIVE_BUFFER_LEN, SocketOptions, send_queue,
    unsent_slices,
};
use crate::sys::SenderWaker;

const WAKEUP: Token = Token(usize::MAX);
const EVENTS_MAX: usize = 256;
const SLICES_MAX: usize = 256;
/// A peer that never stops sending must not keep the sender from its deadlines.
const READS_PER_TURN_MAX: usize = 16;

pub(super) struct PollDriver {
    poll: Poll,
    options: SocketOptions,
    events: Events,
    waker: Arc<Waker>,
    /// The key is the slot of the connection's id, which is also its mio token.
    connections: HashMap<usize, Connection>,
    /// What happened outside a poll, to be reported by the next.
    deferred: VecDeque<(ConnectionId, Event<'static>)>,
    /// How many of those are of quiet sends, and so do not keep the next poll from waiting.
    quiet_events: usize,
    /// The slots of connections with bytes to read. Events are edge-triggered, so a slot stays here
    /// until its socket has been read empty.
    readable: Vec<usize>,
    buffer: Box<[u8]>,
}

struct Connection {
    id: ConnectionId,
    socket: Socket,
    is_connected: bool,
    /// The peer has closed its side. A short read then does not end the reading, because the end of
    /// the stream is still to be reported.
    is_read_closed: bool,
    frame: Option<Frame>,
    written: u64,
}

impl PollDriver {
    pub(super) fn new(options: SocketOptions) -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            waker: Arc::new(Waker::new(poll.registry(), WAKEUP)?),
            poll,
            events: Events::with_capacity(EVENTS_MAX),
            options,
            connections: HashMap::new(),
            deferred: VecDeque::new(),
            quiet_events: 0,
            readable: Vec::new(),
            buffer: vec![0; RECEIVE_BUFFER_LEN].into(),
        })
    }

    fn start_connecting(&self, id: ConnectionId, address: SocketAddr) -> io::Result<Socket> {
        let socket = self.options.open(address)?;
        socket.set_nonblocking(true)?;
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => {}
        }
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(
            &mut SourceFd(&socket.as_raw_fd()),
            Token(id.slot()),
            interest,
        )?;
        Ok(socket)
    }

    fn has_work(&self) -> bool {
        self.deferred.len() > self.quiet_events || !self.readable.is_empty()
    }
}

impl IoDriver for PollDriver {
    fn backend(&self) -> Backend {
        Backend::Poll
    }

    fn waker(&self) -> SenderWaker {
        let waker = Arc::downgrade(&self.waker);
        // Waking fails only if the poll is gone, and then there is nobody to wake.
        Arc::new(move || drop(waker.upgrade().map(|waker| waker.wake())))
    }

    fn connect(&mut self, id: ConnectionId, address: SocketAddr, _: &str) -> io::Result<()> {
        match self.start_connecting(id, address) {
            Ok(socket) => {
                let connection = Connection {
                    id,
                    socket,
                    is_connected: false,
                    is_read_closed: false,
                    frame: None,
                    written: 0,
                };
                self.connections.insert(id.slot(), connection);
            }
            Err(error) => self.deferred.push_back((id, Event::Disconnected(Some(error)))),
        }
        Ok(())
    }

    fn send(&mut self, id: ConnectionId, frame: Frame) -> io::Result<()> {
        if let Some(connection) = self.connections.get_mut(&id.slot()) {
            connection.frame = Some(frame);
            self.deferred.extend(connection.write().map(|event| (id, event)));
        }
        Ok(())
    }

    fn send_quietly(&mut self, id: ConnectionId, frame: Frame) -> io::Result<()> {
        let earlier = self.deferred.len();
        self.send(id, frame)?;
        if let Some((_, Event::Sent(_))) = self.deferred.get(earlier) {
            self.quiet_events += 1;
        }
        Ok(())
    }

    fn close(&mut self, id: ConnectionId) -> io::Result<()> {
        self.readable.retain(|slot| *slot != id.slot());
        let Some(connection) = self.connections.remove(&id.slot()) else { return Ok(()) };
        // Closing alone would leave it registered while a forked child has a copy of the socket.
        self.poll.registry().deregister(&mut SourceFd(&connection.socket.as_raw_fd()))
    }

    fn progress(&self, id: ConnectionId) -> Option<Progress> {
        let connection = self.connections.get(&id.slot())?;
        Some(send_queue::progress(&connection.socket, connection.written))
    }

    fn poll(
        &mut self,
        timeout: Duration,
        report: &mut dyn FnMut(ConnectionId, Event<'_>),
    ) -> io::Result<()> {
        let timeout = if self.has_work() { Duration::ZERO } else { timeout };
        self.quiet_events = 0;
        match self.poll.poll(&mut self.events, Some(timeout)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        for ready in &self.events {
            let slot = ready.token().0;
            let Some(connection) = self.connections.get_mut(&slot) else { continue };
            let event = if connection.is_connected {
                connection.write()
            } else {
                connection.finish_connecting()
            };
            self.deferred.extend(event.map(|event| (connection.id, event)));
            connection.is_read_closed |= ready.is_read_closed() || ready.is_error();
            if connection.is_connected
                && (ready.is_readable() || connection.is_read_closed)
                && !self.readable.contains(&slot)
            {
                self.readable.push(slot);
            }
        }
        // A failure is reported after the responses that arrived before it.
        let is_failure = |(_, event): &mut (_, Event<'_>)| matches!(event, Event::Disconnected(_));
        for _ in 0..self.deferred.len() {
            let Some(mut next) = self.deferred.pop_front() else { break };
            if is_failure(&mut next) {
                self.deferred.push_back(next)
            } else {
                report(next.0, next.1)
            }
        }
        self.readable.retain(|slot| {
            self.connections
                .get_mut(slot)
                .is_some_and(|connection| connection.read(&mut self.buffer, report))
        });
        self.deferred.drain(..).for_each(|(id, event)| report(id, event));
        Ok(())
    }

    fn submit(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn doorbell(&mut self) -> io::Result<HostDoorbell> {
        let (descriptor, waker) = (self.poll.registry().as_fd(), self.waker.clone());
        let ring = Box::new(move || drop(waker.wake()));
        Ok(HostDoorbell { descriptor: descriptor.try_clone_to_owned()?, ring })
    }

    fn arm(&mut self) -> io::Result<bool> {
        // Events that did not fit in the last poll give an edge-triggered host no new edge.
        Ok(!self.has_work() && self.events.iter().count() < EVENTS_MAX)
    }
}

impl Connection {
    fn finish_connecting(&mut self) -> Option<Event<'static>> {
        if let Ok(Some(error)) | Err(error) = self.socket.take_error() {
            return Some(Event::Disconnected(Some(error)));
        }
        // An event may be spurious, and only a connected socket has a peer.
        self.is_connected = self.socket.peer_addr().is_ok();
        self.is_connected.then_some(Event::Connected)
    }

    /// Writes until the frame is sent or the socket is full.
    fn write(&mut self) -> Option<Event<'static>> {
        let frame = self.frame.as_mut()?;
        while !frame.is_sent() {
            let mut slices = [IoSlice::new(&[]); SLICES_MAX];
            let slices = unsent_slices(frame, &mut slices);
            match self.socket.send_vectored_with_flags(slices, libc::MSG_NOSIGNAL) {
                Ok(len) => {
                    frame.advance(len);
                    self.written += len as u64;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Some(Event::Disconnected(Some(error))),
            }
        }
        self.frame.take().map(Event::Sent)
    }

    /// Reads what has arrived, and says whether there may be more.
    fn read(&mut self, buffer: &mut [u8], report: &mut dyn FnMut(ConnectionId, Event<'_>)) -> bool {
        for _ in 0..READS_PER_TURN_MAX {
            let error = match self.socket.read(buffer) {
                Ok(0) => None,
                Ok(len) => {
                    report(self.id, Event::Received(&buffer[..len]));
                    if len < buffer.len() && !self.is_read_closed {
                        return false;
                    }
                    continue;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => Some(error),
            };
            report(self.id, Event::Disconnected(error));
            return false;
        }
        true
    }
}
