//! Which broker a port leads to. No socket is opened.

use std::collections::BTreeMap;
use std::net::SocketAddr;

/// Each kind of address has a block of this many ports, with one for each broker. Nothing listens
/// on the port for broker 0.
const BLOCK_LEN: u16 = 20;
const BASE_PORT: u16 = 9000;

/// The ways to name a broker.
#[derive(Clone, Copy)]
pub(crate) enum Listener {
    /// Where it is advertised at first.
    First,
    /// Where it is advertised once it has moved.
    Second,
    /// An address for `bootstrap.servers` that always leads to it.
    Bootstrap,
    /// Where the other cluster advertises its broker with the same number.
    Foreign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Peer {
    pub(crate) broker: i32,
    /// It is in the other cluster, which `bootstrap.servers` never leads to.
    pub(crate) is_foreign: bool,
}

#[derive(Default)]
pub(crate) struct Routes {
    /// The ports that do not lead to the broker that they were made for.
    pub(crate) wrong: BTreeMap<u16, Peer>,
}

impl Listener {
    pub(crate) fn address(self, broker: i32) -> SocketAddr {
        ([127, 0, 0, 1], BASE_PORT + self as u16 * BLOCK_LEN + broker as u16).into()
    }
}

impl Routes {
    pub(crate) fn peer_at(&self, port: u16) -> Peer {
        let (block, broker) = ((port - BASE_PORT) / BLOCK_LEN, (port - BASE_PORT) % BLOCK_LEN);
        let meant = Peer { broker: broker.into(), is_foreign: block == Listener::Foreign as u16 };
        self.wrong.get(&port).copied().unwrap_or(meant)
    }
}
