//! A broker's port, and the thread that accepts connections on it.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::connection::Server;
use super::shared::{Connection, Shared};

pub(super) struct Listener {
    broker: i32,
    pub(super) address: SocketAddr,
    /// Bound but not listening. It refuses connections while keeping the port from other tests.
    reserved: Option<Socket>,
    /// The ports it has moved away from, which are reserved in the same way.
    former: Vec<Socket>,
    acceptor: Option<JoinHandle<()>>,
}

impl Listener {
    pub(super) fn reserve(broker: i32, address: SocketAddr) -> io::Result<Self> {
        let socket = bind(address)?;
        let address = socket.local_addr()?.as_socket().expect("an IP socket has an IP address");
        Ok(Self { broker, address, reserved: Some(socket), former: Vec::new(), acceptor: None })
    }

    /// Closes, and takes a new port.
    pub(super) fn relocate(&mut self, shared: &Shared) -> io::Result<()> {
        let new = Self::reserve(self.broker, (self.address.ip(), 0).into())?;
        self.close(shared);
        self.address = new.address;
        self.former.extend(std::mem::replace(&mut self.reserved, new.reserved));
        Ok(())
    }

    /// Starts accepting, unless it already does.
    pub(super) fn open(&mut self, shared: &Arc<Shared>) -> io::Result<()> {
        if self.acceptor.is_some() {
            return Ok(());
        }
        let socket = self.reserved.take().map_or_else(|| bind(self.address), Ok)?;
        socket.listen(1024)?;
        let (shared, broker) = (Arc::clone(shared), self.broker);
        shared.lock().listening.insert(broker);
        let acceptor = thread::Builder::new().name(format!("testkit-port-{broker}"));
        self.acceptor = Some(acceptor.spawn(move || accept(&shared, broker, &socket.into()))?);
        Ok(())
    }

    /// Stops accepting, closes the broker's connections and waits for all its threads.
    pub(super) fn close(&mut self, shared: &Shared) {
        let Some(acceptor) = self.acceptor.take() else { return };
        shared.change(|state| {
            state.listening.remove(&self.broker);
            state.paused.remove(&self.broker);
            state.holding.remove(&self.broker);
            state.connections.retain(|_, connection| connection.broker != self.broker);
        });
        // A connection is the one portable way to wake a thread that is blocked in `accept`.
        while !acceptor.is_finished() && TcpStream::connect_timeout(&self.address, RETRY).is_err() {
            thread::sleep(RETRY);
        }
        // The panic hook has already reported a panic, and this may run during another.
        let _ = acceptor.join();
        // If this fails, `open` tries again and reports it.
        self.reserved = bind(self.address).ok();
    }
}

fn bind(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // Closed connections linger on the port, and must not stand in the way of a restart.
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

fn accept(shared: &Shared, broker: i32, listener: &TcpListener) {
    thread::scope(|scope| {
        loop {
            let accepted = listener.accept();
            let mut state = shared.lock();
            if !state.listening.contains(&broker) {
                return;
            }
            let Ok((socket, _)) = accepted else {
                // Most likely out of file descriptors, which passes.
                drop(state);
                thread::sleep(RETRY);
                continue;
            };

            state.model.stats.connections += 1;
            let id = state.model.stats.connections;
            let socket = Arc::new(socket);
            let connection = Connection {
                broker,
                socket: socket.clone(),
                outbox: VecDeque::new(),
                writing: false,
            };
            let server = thread::Builder::new().name(format!("testkit-in-{broker}"));
            let serve = move || Server { shared, broker, id, socket: &socket }.run();
            if server.spawn_scoped(scope, serve).is_ok() {
                state.connections.insert(id, connection);
            }
        }
    });
}

const RETRY: Duration = Duration::from_millis(10);
