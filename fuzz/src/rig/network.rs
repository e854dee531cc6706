//! The part that each user of the rig supplies, and what passes between it and the rig.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::{fmt, io};

use kuring_core::base::time::Time;
use kuring_core::repack::packer::Packer;
use kuring_core::sender::{ConnectionId, Frame, Job, Lookup, Progress};

use super::Clock;

/// All that lies outside the sender: the resolver, the sockets, the brokers and the compression
/// threads. It answers each call with [`Event`]s, at once, later or never.
pub trait Network {
    /// Looks up a host.
    fn resolve(&mut self, clock: Clock, id: ConnectionId, lookup: &Lookup);

    /// Opens a connection.
    fn connect(&mut self, clock: Clock, id: ConnectionId, address: SocketAddr);

    /// Writes one or more whole requests to a connection.
    fn send(&mut self, clock: Clock, id: ConnectionId, outgoing: Outgoing);

    /// Closes a connection.
    fn close(&mut self, clock: Clock, id: ConnectionId);

    /// Takes a job for the compression threads.
    fn pack(&mut self, job: PackJob);

    /// How far a connection's bytes have come, or `None` if it is closed.
    fn progress(&mut self, clock: Clock, id: ConnectionId) -> Option<Progress>;

    /// Takes the next event that has happened by `now`.
    fn poll_event(&mut self, now: Time) -> Option<Event>;

    /// When the next event may happen, or [`Time::NEVER`].
    fn next_event_at(&self) -> Time;
}

/// Something that the rig has to report to the sender.
#[derive(Debug)]
pub enum Event {
    /// A lookup has ended.
    Resolved(ConnectionId, io::Result<Vec<SocketAddr>>),
    /// A connection is open.
    Connected(ConnectionId),
    /// The socket has taken all of a frame. See [`Outgoing::finish`].
    Sent(ConnectionId, Frame),
    /// Bytes have arrived.
    Received(ConnectionId, Vec<u8>),
    /// A connection has failed, or, with no error, the peer has closed it.
    Disconnected(ConnectionId, Option<io::ErrorKind>),
    /// A compression job is done. See [`PackJob::run`].
    Packed(Job),
}

/// A frame on its way to a socket, with a copy of its bytes.
///
/// The frame points into the slab, where nothing may change while a kernel could be reading it. The
/// copy is what shows such a change.
#[derive(Debug)]
pub struct Outgoing {
    frame: Frame,
    unsent: Vec<u8>,
}

impl Outgoing {
    pub(super) fn new(frame: Frame) -> Self {
        let unsent = frame.unsent().collect::<Vec<_>>().concat();
        let mut rest = &unsent[..];
        while take_request(&mut rest).is_some() {}
        assert!(rest.is_empty(), "a frame ends in the middle of a request");
        Self { frame, unsent }
    }

    /// The bytes that the socket has yet to take.
    pub fn unsent(&self) -> &[u8] {
        &self.unsent
    }

    /// The socket takes the next `len` bytes.
    pub fn advance(&mut self, len: usize) {
        self.frame.advance(len);
        self.unsent.drain(..len);
    }

    /// Panics if the frame no longer holds the bytes that it held at first.
    pub fn assert_unchanged(&self) {
        let rest = self.frame.unsent().try_fold(&self.unsent[..], <[u8]>::strip_prefix);
        assert!(rest.is_some_and(<[u8]>::is_empty), "bytes changed while the kernel held them");
    }

    /// The socket takes all remaining bytes. Returns the frame, for [`Event::Sent`], and those bytes.
    pub fn finish(mut self) -> (Frame, Vec<u8>) {
        self.assert_unchanged();
        self.frame.advance(self.unsent.len());
        assert!(self.frame.is_sent());
        (self.frame, self.unsent)
    }
}

/// A batch that waits for a compression thread.
pub struct PackJob {
    pub(super) job: Job,
    pub(super) packer: Rc<RefCell<Packer>>,
}

impl PackJob {
    /// Compresses the batch, and returns the event that gives it back to the sender.
    pub fn run(mut self) -> Event {
        self.job.run(&mut self.packer.borrow_mut());
        Event::Packed(self.job)
    }
}

impl fmt::Debug for PackJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.job.fmt(f)
    }
}

/// Takes a request, with its size prefix, off the front of `bytes`, if all of it is there.
pub fn take_request<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = u32::from_be_bytes(*bytes.first_chunk()?) as usize;
    bytes.split_off(..4 + size)
}
