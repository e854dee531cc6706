//! What the network client asks of a driver, which owns the sockets and the threads.

use std::net::SocketAddr;
use std::{fmt, io};

use super::{Frame, Job};
use crate::base::address::Address;
use crate::base::ids::NodeIndex;

/// One connection. An id is never used again for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId {
    node: NodeIndex,
    serial: u32,
}

impl ConnectionId {
    pub(crate) fn new(node: NodeIndex, serial: u32) -> Self {
        Self { node, serial }
    }

    pub(crate) fn node(self) -> NodeIndex {
        self.node
    }

    /// A small number that no two open connections share.
    pub fn slot(self) -> usize {
        self.node.get()
    }
}

/// A host to look up.
#[derive(Debug)]
pub struct Lookup {
    /// The host and its port.
    pub address: Address,
    /// Give each of its addresses with the canonical name of that address.
    pub canonical: bool,
}

/// A socket to try, which a [`Lookup`] has found.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// Where to connect.
    pub socket: SocketAddr,
    /// How the lookup came to it.
    pub route: Route,
}

/// How a node's address has led to a socket.
#[derive(Clone, Debug)]
pub enum Route {
    /// The host resolves to it.
    Direct,
    /// The same, and this is its canonical name, which TLS and SASL use in place of the host.
    Canonical(Address),
    /// The program's hook gave this address. TLS and SASL still use the node's own host.
    Rewritten(Address),
}

impl From<SocketAddr> for Endpoint {
    fn from(socket: SocketAddr) -> Self {
        Self { socket, route: Route::Direct }
    }
}

/// What the sender needs its driver to do. The driver reports back to the `Sender` method named.
#[derive(Debug)]
pub enum Action {
    /// Look up the host on another thread, and report to `handle_resolved`.
    Resolve(ConnectionId, Lookup),
    /// Run the job on another thread, and give it back to `handle_packed`.
    Pack(Job),
    /// Connect, and report to `handle_connected`. From then on, report all that arrives.
    Connect(ConnectionId, SocketAddr),
    /// Send all of the frame, and give it back to `handle_sent`. The connection gets no other frame
    /// until then.
    Send(ConnectionId, Frame),
    /// Close the socket. Drop its frame, if it has one, once the kernel has finished with it.
    Close(ConnectionId),
}

/// What a driver puts in an `io::Error` when the operating system gives it no socket. That is no
/// fault of the broker or of its address.
#[derive(Debug)]
pub struct NoSocket(pub io::Error);

impl fmt::Display for NoSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let advice = "if it has too many files open, close some or raise its limit (ulimit -n)";
        write!(f, "this process cannot open a socket: {}; {advice}", self.0)
    }
}

impl std::error::Error for NoSocket {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

/// How far the bytes that were written to a connection have come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// How many the peer has acknowledged since the connection was made.
    pub delivered_bytes: u64,
    /// Whether it has acknowledged all of them.
    pub is_drained: bool,
}
