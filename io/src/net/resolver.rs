//! Resolves host names. That blocks, so each lookup runs as a blocking task on its own thread.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use kuring_core::sender::Lookup;

pub(crate) fn resolve(Lookup { address, canonical }: &Lookup) -> io::Result<Vec<SocketAddr>> {
    let found = (address.host(), address.port()).to_socket_addrs()?;
    if !canonical {
        return Ok(found.collect());
    }
    // An address with no name stands for itself, as it does in Java.
    let name_of = |found: SocketAddr| {
        dns_lookup::lookup_addr(&found.ip()).unwrap_or_else(|_| found.ip().to_string())
    };
    let mut names: Vec<String> = found.map(name_of).collect();
    names.dedup();
    tracing::debug!("the canonical names of {address} are {names:?}");
    let again = names.iter().filter_map(|name| (&**name, address.port()).to_socket_addrs().ok());
    Ok(again.flatten().collect())
}
