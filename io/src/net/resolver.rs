//! Turns a broker's address into sockets to try: through the program's hook, if it gave one, and
//! then through the system's resolver. Both may block, so each lookup has its own thread.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use kuring_core::base::text::quoted;
use kuring_core::config::Address;
use kuring_core::sender::{ConnectionId, Endpoint, Lookup, Route};

use crate::sys::SenderWaker;
use crate::sys::blocking_tasks::BlockingTasks;
use crate::sys::threads::Threads;

/// A hook or a resolver that hangs keeps this many threads for one node, however often it is retried.
const LOOKUPS_PER_NODE_MAX: usize = 4;

/// What `Builder::rewrite_addresses` was given.
pub(crate) type AddressHook = Arc<dyn Fn(&str, u16) -> io::Result<(String, u16)> + Send + Sync>;

pub(crate) struct Resolver {
    hook: Option<AddressHook>,
    tasks: BlockingTasks<Vec<Endpoint>>,
    running: Vec<Running>,
}

/// A lookup that outlasts its connection's setup timeout serves the node's next connection.
struct Running {
    address: Address,
    started_for: ConnectionId,
    serves: ConnectionId,
}

impl Resolver {
    pub(crate) fn new(hook: Option<AddressHook>, threads: Threads, waker: SenderWaker) -> Self {
        Self { hook, tasks: BlockingTasks::new("kuring-dns", threads, waker), running: Vec::new() }
    }

    pub(crate) fn start(&mut self, id: ConnectionId, lookup: Lookup) {
        let mut earlier = 0;
        for running in &mut self.running {
            if running.serves.slot() == id.slot() && running.address == lookup.address {
                running.serves = id;
                earlier += 1;
            }
        }
        if earlier < LOOKUPS_PER_NODE_MAX {
            let (address, hook) = (lookup.address.clone(), self.hook.clone());
            self.running.push(Running { address, started_for: id, serves: id });
            self.tasks.start(id, move || resolve(&lookup, hook.as_ref()));
        }
    }

    pub(crate) fn finished(
        &mut self,
    ) -> impl Iterator<Item = (ConnectionId, io::Result<Vec<Endpoint>>)> {
        let Self { tasks, running, .. } = self;
        tasks.finished().filter_map(|(id, found)| {
            let place = running.iter().position(|running| running.started_for == id)?;
            Some((running.swap_remove(place).serves, found))
        })
    }
}

fn resolve(lookup: &Lookup, hook: Option<&AddressHook>) -> io::Result<Vec<Endpoint>> {
    let Lookup { address, canonical } = lookup;
    let rewritten = hook.map(|hook| rewrite(hook, address)).transpose()?;
    if let Some(to) = rewritten.filter(|to| to != address) {
        let found = sockets(to.host(), to.port()).map_err(|error| {
            io::Error::new(error.kind(), format!("it is rewritten to {to}: {error}"))
        })?;
        let through = |socket| Endpoint { socket, route: Route::Rewritten(to.clone()) };
        return Ok(found.map(through).collect());
    }
    let found = sockets(address.host(), address.port())?;
    if !canonical {
        return Ok(found.map(Endpoint::from).collect());
    }
    let named = |socket| Endpoint { socket, route: Route::Canonical(canonical_name(socket)) };
    let endpoints: Vec<Endpoint> = found.map(named).collect();
    tracing::debug!("the canonical names of {address} are {endpoints:?}");
    Ok(endpoints)
}

fn rewrite(hook: &AddressHook, address: &Address) -> io::Result<Address> {
    const HOOK: &str = "the hook that rewrites addresses";
    let (host, port) = catch_unwind(AssertUnwindSafe(|| hook(address.host(), address.port())))
        .map_err(|_| io::Error::other(format!("{HOOK} panicked")))?
        .map_err(|error| {
            io::Error::new(error.kind(), format!("{HOOK} failed: {}", quoted(&error.to_string())))
        })?;
    Address::new(&host, port.into()).ok_or_else(|| {
        io::Error::other(format!("{HOOK} gave {} and {port}, not a host and a port", quoted(&host)))
    })
}

/// As in Java, a name counts only if it resolves to the address again, since whoever owns an address
/// can give it any name. An address with no such name stands for itself.
fn canonical_name(socket: SocketAddr) -> Address {
    let port = socket.port();
    let leads_back = |name: &String| {
        sockets(name, port).is_ok_and(|mut found| found.any(|found| found.ip() == socket.ip()))
    };
    let name = dns_lookup::lookup_addr(&socket.ip()).ok().filter(leads_back);
    name.and_then(|name| Address::new(&name, port.into())).unwrap_or_else(|| socket.into())
}

fn sockets(host: &str, port: u16) -> io::Result<impl Iterator<Item = SocketAddr> + use<>> {
    (host, port).to_socket_addrs()
}
