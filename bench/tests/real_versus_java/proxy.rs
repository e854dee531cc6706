//! The network between one producer and its brokers, with the faults that a scenario asks for.
//!
//! The proxy listens on loopback ports, and each port leads to a broker. It changes nothing that
//! passes except the brokers' own addresses, which it replaces with its ports. So each producer
//! can have a proxy to itself, while replicas and the consumer reach the brokers directly.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use socket2::SockRef;

use crate::PATIENCE;

const PRODUCE: i16 = 0;

/// What happens to one Produce request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The connection is cut before the broker has the request.
    LoseRequest,
    /// The broker gets the request and none behind it. The connection is cut before the answer.
    LoseAnswer,
    /// The request, and those behind it, wait until [`Proxy::release`].
    HoldRequest,
    /// The answer, and those behind it, wait until [`Proxy::release`].
    HoldAnswer,
}

/// Which Produce request meets a fault. It goes by bytes, so that a slow machine changes nothing.
#[derive(Clone, Copy)]
pub(crate) struct Trigger {
    total_bytes: usize,
    request_bytes: usize,
}

impl Trigger {
    pub(crate) const NEXT: Self = Self::after_bytes(0);

    /// The request that brings the producer's Produce requests to this many bytes in all.
    pub(crate) const fn after_bytes(total_bytes: usize) -> Self {
        Self { total_bytes, request_bytes: usize::MAX }
    }

    /// Or else the first request of this many bytes, if that comes sooner.
    pub(crate) fn or_request_of(self, request_bytes: usize) -> Self {
        Self { request_bytes, ..self }
    }
}

/// Where one of the proxy's ports leads, and what it has carried since it began to lead there.
pub(crate) struct Route {
    broker: SocketAddr,
    pub(crate) connections: usize,
    pub(crate) produce_requests: usize,
}

#[derive(Default)]
struct State {
    routes: HashMap<u16, Route>,
    /// The proxy's port that stands for each broker's port in answers.
    advertised: HashMap<u16, u16>,
    faults: VecDeque<(Trigger, Fault)>,
    is_holding: bool,
    silent_broker: Option<SocketAddr>,
    is_down: bool,
    round_trip: Duration,
    link: Option<Link>,
    receive_buffer: Option<usize>,
    produce_bytes: usize,
    requests_by_api_key: HashMap<i16, usize>,
    /// Both sockets of each open connection, by a number of its own.
    open: HashMap<usize, [Arc<TcpStream>; 2]>,
    next_connection: usize,
}

/// The bandwidth towards the brokers, which all connections share.
struct Link {
    bytes_per_second: u32,
    busy_until: Instant,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub(crate) struct Proxy(Arc<Shared>);

impl Proxy {
    /// Opens a new port that leads to a broker. The port stays bound until the program ends.
    pub(crate) fn listen(&self, broker: SocketAddr) -> Result<u16> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        if let Some(bytes) = self.0.lock().receive_buffer {
            SockRef::from(&listener).set_recv_buffer_size(bytes)?;
        }
        let (port, shared) = (listener.local_addr()?.port(), self.0.clone());
        self.redirect(port, broker);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || shared.carry(port, client));
            }
        });
        Ok(port)
    }

    /// Makes a port's future connections lead to another broker.
    pub(crate) fn redirect(&self, port: u16, broker: SocketAddr) {
        let route = Route { broker, connections: 0, produce_requests: 0 };
        self.0.change(|state| state.routes.insert(port, route));
    }

    /// Makes answers name `port` wherever they name `broker`.
    pub(crate) fn advertise(&self, broker: SocketAddr, port: u16) {
        self.0.change(|state| state.advertised.insert(broker.port(), port));
    }

    pub(crate) fn advertised_port(&self, broker: SocketAddr) -> u16 {
        self.0.lock().advertised[&broker.port()]
    }

    /// Faults happen in the order in which they were injected, each to one request.
    pub(crate) fn inject(&self, trigger: Trigger, fault: Fault) {
        self.0.change(|state| state.faults.push_back((trigger, fault)));
    }

    pub(crate) fn faults_left(&self) -> usize {
        self.0.lock().faults.len()
    }

    /// Holds every request to this broker until [`Proxy::release`]. Connecting still works.
    pub(crate) fn silence(&self, broker: SocketAddr) {
        self.0.change(|state| state.silent_broker = Some(broker));
    }

    pub(crate) fn release(&self) {
        self.0.change(|state| (state.is_holding, state.silent_broker) = (false, None));
    }

    /// Cuts the open connections.
    pub(crate) fn cut(&self) {
        self.0.lock().open.values().flatten().for_each(|socket| shut_down(socket));
    }

    /// Cuts the open connections, and every new one until [`Proxy::come_up`]. What is held is lost.
    pub(crate) fn go_down(&self) {
        self.0.change(|state| state.is_down = true);
        self.cut();
        self.release();
    }

    pub(crate) fn come_up(&self) {
        self.0.change(|state| state.is_down = false);
    }

    /// No answer arrives sooner than this after its request.
    pub(crate) fn set_round_trip(&self, round_trip: Duration) {
        self.0.change(|state| state.round_trip = round_trip);
    }

    /// Limits what the ports opened from now on take ahead of the link. Otherwise the kernel grows
    /// a busy connection's buffer to megabytes, and the producer sees its bytes leave at once.
    pub(crate) fn set_receive_buffer(&self, bytes: usize) {
        self.0.change(|state| state.receive_buffer = Some(bytes));
    }

    pub(crate) fn set_bandwidth(&self, bytes_per_second: u32) {
        let link = Link { bytes_per_second, busy_until: Instant::now() };
        self.0.change(|state| state.link = Some(link));
    }

    pub(crate) fn requests(&self, api_key: i16) -> usize {
        self.0.lock().requests_by_api_key.get(&api_key).copied().unwrap_or(0)
    }

    pub(crate) fn wait_until_holding(&self) -> Result<()> {
        self.wait_until("hold a request or an answer", |state| state.is_holding)
    }

    /// Waits until the brokers have closed every connection, and so have read all that was sent.
    pub(crate) fn wait_until_drained(&self) -> Result<()> {
        self.wait_until("see its connections end", |state| state.open.is_empty())
    }

    pub(crate) fn wait_for_route(&self, port: u16, is_done: impl Fn(&Route) -> bool) -> Result<()> {
        self.wait_until("see the expected traffic", |state| is_done(&state.routes[&port]))
    }

    fn wait_until(&self, what: &str, is_done: impl Fn(&State) -> bool) -> Result<()> {
        let waited = self.0.changed.wait_timeout_while(self.0.lock(), PATIENCE, |s| !is_done(s));
        ensure!(!waited.unwrap().1.timed_out(), "the proxy did not {what} within {PATIENCE:?}");
        Ok(())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.go_down();
    }
}

/// What the thread that carries answers needs to know of a request.
struct Request {
    correlation_id: [u8; 4],
    answer_due: Instant,
    fault: Option<Fault>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    fn wait_while(&self, is_blocked: impl Fn(&State) -> bool) {
        drop(self.changed.wait_while(self.lock(), |state| is_blocked(state)));
    }

    fn hold(&self) {
        self.change(|state| state.is_holding = true);
        self.wait_while(|state| state.is_holding);
    }

    /// Carries one connection to its end.
    fn carry(&self, port: u16, client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        // One lock covers all this, so that a connection cannot slip between a redirect and a cut.
        let (number, address, [client, broker]) = self.change(|state| {
            if state.is_down {
                return Err(io::Error::other("the proxy is down"));
            }
            let route = state.routes.get_mut(&port).expect("every port has a route");
            let broker = TcpStream::connect(route.broker)?;
            broker.set_nodelay(true)?;
            route.connections += 1;
            state.next_connection += 1;
            let sockets = [client, broker].map(Arc::new);
            state.open.insert(state.next_connection, sockets.clone());
            Ok((state.next_connection, route.broker, sockets))
        })?;
        let (requests, unanswered) = mpsc::channel();
        thread::scope(|scope| {
            scope.spawn(|| {
                if self.carry_requests(port, address, &client, &broker, requests).is_err() {
                    // The broker finishes what it has, and then closes its side.
                    let _ = broker.shutdown(Shutdown::Write);
                }
                // Closing a socket with unread bytes resets it, which could lose earlier answers.
                let _ = io::copy(&mut &*client, &mut io::sink());
            });
            let _ = self.carry_answers(&broker, &client, &unanswered);
            let _ = client.shutdown(Shutdown::Write);
            shut_down(&broker);
        });
        self.change(|state| state.open.remove(&number));
        Ok(())
    }

    /// Returns `Ok` only after a request whose answer is to be lost.
    fn carry_requests(
        &self,
        port: u16,
        address: SocketAddr,
        client: &TcpStream,
        mut broker: &TcpStream,
        requests: mpsc::Sender<Request>,
    ) -> io::Result<()> {
        loop {
            let frame = read_frame(&mut Paced(self, client))?;
            let api_key = i16::from_be_bytes([frame[4], frame[5]]);
            let fault = self.change(|state| state.count(port, api_key, frame.len()));
            match fault {
                Some(Fault::LoseRequest) => return Err(io::Error::other("the request is lost")),
                Some(Fault::HoldRequest) => self.hold(),
                _ => {}
            }
            self.wait_while(|state| state.silent_broker == Some(address));
            let correlation_id = frame[8..12].try_into().expect("these are four bytes");
            let answer_due = Instant::now() + self.lock().round_trip;
            requests
                .send(Request { correlation_id, answer_due, fault })
                .map_err(io::Error::other)?;
            broker.write_all(&frame)?;
            if fault == Some(Fault::LoseAnswer) {
                return Ok(());
            }
        }
    }

    fn carry_answers(
        &self,
        mut broker: &TcpStream,
        mut client: &TcpStream,
        unanswered: &mpsc::Receiver<Request>,
    ) -> io::Result<()> {
        loop {
            let mut frame = read_frame(&mut broker)?;
            // With acks=0, a Produce request has no answer.
            let request = unanswered.try_iter().find(|sent| sent.correlation_id == frame[4..8]);
            let request = request.ok_or_else(|| io::Error::other("no request has this answer"))?;
            match request.fault {
                Some(Fault::LoseAnswer) => return Ok(()),
                Some(Fault::HoldAnswer) => self.hold(),
                _ => {}
            }
            thread::sleep(request.answer_due.saturating_duration_since(Instant::now()));
            replace_addresses(&mut frame, &self.lock().advertised);
            client.write_all(&frame)?;
        }
    }
}

impl State {
    /// Counts a request, and returns the fault that it meets.
    fn count(&mut self, port: u16, api_key: i16, bytes: usize) -> Option<Fault> {
        *self.requests_by_api_key.entry(api_key).or_default() += 1;
        if api_key != PRODUCE {
            return None;
        }
        self.routes.get_mut(&port)?.produce_requests += 1;
        self.produce_bytes += bytes;
        let &(trigger, fault) = self.faults.front()?;
        if self.produce_bytes < trigger.total_bytes && bytes < trigger.request_bytes {
            return None;
        }
        self.faults.pop_front();
        Some(fault)
    }
}

/// A socket that is read no faster than the link carries.
struct Paced<'a>(&'a Shared, &'a TcpStream);

impl Read for Paced<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const PACKET: usize = 1400;
        /// How far the link may catch up after this thread has been kept off the CPU.
        const BURST: Duration = Duration::from_millis(500);

        if self.0.lock().link.is_none() {
            return self.1.read(buffer);
        }
        let most = buffer.len().min(PACKET);
        let bytes = self.1.read(&mut buffer[..most])?;
        let arrival = self.0.lock().link.as_mut().map(|link| {
            let duration = Duration::from_secs(bytes as u64) / link.bytes_per_second;
            link.busy_until = link.busy_until.max(Instant::now() - BURST) + duration;
            link.busy_until
        });
        thread::sleep(arrival.map_or(Duration::ZERO, |at| at - Instant::now()));
        Ok(bytes)
    }
}

/// A request or an answer, with its size in front.
fn read_frame(socket: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut size = [0; 4];
    socket.read_exact(&mut size)?;
    let mut frame = size.to_vec();
    frame.resize(4 + u32::from_be_bytes(size) as usize, 0);
    socket.read_exact(&mut frame[4..])?;
    Ok(frame)
}

/// Every version of every answer gives a broker's address as its host and then a 32-bit port.
fn replace_addresses(frame: &mut [u8], advertised: &HashMap<u16, u16>) {
    let address =
        |host: &str, port: u16| [host.as_bytes(), &u32::from(port).to_be_bytes()].concat();
    for (&broker_port, &proxy_port) in advertised {
        // The two hosts have the same length, so the frame keeps its size.
        for real in ["127.0.0.1", "localhost"].map(|host| address(host, broker_port)) {
            while let Some(start) = frame.windows(real.len()).position(|window| window == real) {
                frame[start..][..real.len()].copy_from_slice(&address("127.0.0.1", proxy_port));
            }
        }
    }
}

fn shut_down(socket: &TcpStream) {
    // It fails if the peer has reset the connection, which ends it just as well.
    let _ = socket.shutdown(Shutdown::Both);
}
