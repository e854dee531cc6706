//! Host name lookups, which block and so run on threads of their own.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use kuring_core::sender::{ConnectionId, Lookup};

use crate::affinity;
use crate::driver::Alarm;

type Found = (ConnectionId, io::Result<Vec<SocketAddr>>);

pub(crate) struct Resolver {
    report: Sender<Found>,
    found: Receiver<Found>,
    alarm: Alarm,
}

impl Resolver {
    pub(crate) fn new(alarm: Alarm) -> Self {
        let (report, found) = mpsc::channel();
        Self { report, found, alarm }
    }

    /// Each lookup has its own thread, so that one which hangs does not hold up the others.
    pub(crate) fn start(&self, id: ConnectionId, lookup: Lookup) {
        let (report, alarm) = (self.report.clone(), self.alarm.clone());
        let span = tracing::Span::current();
        let look_up = move || {
            let _entered = span.enter();
            affinity::unpin();
            let found = resolve(&lookup);
            // Nobody listens if the producer has closed meanwhile.
            if report.send((id, found)).is_ok() {
                alarm();
            }
        };
        if let Err(error) = thread::Builder::new().name("kuring-dns".into()).spawn(look_up) {
            let _ = self.report.send((id, Err(error)));
            (self.alarm)();
        }
    }

    pub(crate) fn finished(&self) -> impl Iterator<Item = Found> {
        self.found.try_iter()
    }
}

fn resolve(Lookup { address, canonical }: &Lookup) -> io::Result<Vec<SocketAddr>> {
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
