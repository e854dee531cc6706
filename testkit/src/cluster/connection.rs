//! Serves one client connection.
//!
//! One thread reads requests, and answers at once where it may. Delayed and held answers go
//! through an outbox to a second thread, so that reading carries on meanwhile.

use std::io::{self, BufReader, Read};
use std::net::{Shutdown, TcpStream};
use std::sync::MutexGuard;
use std::thread;
use std::time::Instant;

use bytes::{Bytes, BytesMut};

use super::security::Transport;
use super::shared::{Answer, Shared, State, now_ms};
use crate::model::{MAX_REQUEST_SIZE, Reply, Request, Session};

pub(super) struct Server<'a> {
    pub(super) shared: &'a Shared,
    pub(super) broker: i32,
    pub(super) id: u64,
    pub(super) socket: &'a TcpStream,
}

impl Server<'_> {
    /// Returns once either side has closed the connection.
    pub(super) fn run(&self) {
        let _closer = Closer(self);
        let Some(transport) = self.accept() else { return };
        let transport = &*transport;
        thread::scope(|scope| {
            // However one thread ends, a panic included, closing the connection ends the other.
            let _closer = Closer(self);
            let writer = thread::Builder::new().name(format!("testkit-out-{}", self.broker));
            let writer = writer.spawn_scoped(scope, || {
                let _closer = Closer(self);
                self.write_outbox(transport)
            });
            if writer.is_ok() {
                // A client that goes away is no failure of the cluster.
                let _ = self.read_requests(transport);
            }
        });
    }

    /// Completes the TLS handshake, if there is to be one. `None` means that the connection is over.
    fn accept(&self) -> Option<Box<dyn Transport + '_>> {
        self.socket.set_nodelay(true).ok()?;
        // A paused broker does not answer a handshake either.
        drop(self.lock_when_resumed()?);
        match self.shared.security.accept(self.socket) {
            Ok(transport) => return Some(transport),
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                let reason = format!("a TLS handshake failed: {cause}");
                self.shared.lock().model.stats.last_refusal = Some(reason);
            }
            Err(_) => return None,
        }
        // Closing with bytes unread would reset the connection, and the client might miss the alert.
        self.socket.shutdown(Shutdown::Write).ok()?;
        io::copy(&mut { self.socket }, &mut io::sink()).ok()?;
        None
    }

    fn read_requests(&self, transport: &dyn Transport) -> io::Result<()> {
        let mut input = BufReader::new(transport);
        let mut session = Session::default();
        let mut buffer = Bytes::new();
        let idle_limit = self.shared.config.idle_limit;
        loop {
            let idle_until = idle_limit.and_then(|limit| Instant::now().checked_add(limit));
            let request = read_frame(&mut input, &mut buffer)?
                .map(|frame| (Request::parse(frame.clone(), &self.shared.config), frame));
            if idle_until.is_some_and(|until| until < Instant::now()) {
                return io::copy(&mut input, &mut io::sink()).map(drop);
            }
            if request.as_ref().is_ok_and(|(_, frame)| is_produce(frame)) {
                thread::sleep(self.shared.config.produce_time);
            }
            let Some(mut state) = self.lock_when_resumed() else { return Ok(()) };
            let (model, broker) = (&mut state.model, self.broker);
            let reply = match request {
                Ok((request, frame)) => {
                    model.handle_parsed_in(&mut session, broker, frame, request, now_ms())
                }
                Err(reason) => model.handle_parsed(broker, Err(reason), now_ms()),
            };
            let (frame, delay) = match reply {
                Reply::Answer { frame, delay } => (frame, delay),
                Reply::NoAnswer => continue,
                Reply::Close => return Ok(()),
                Reply::Hang => {
                    drop(state);
                    return io::copy(&mut input, &mut io::sink()).map(drop);
                }
            };

            let may_answer = state.may_answer(self.broker) && delay.is_zero();
            let Some(connection) = state.connections.get_mut(&self.id) else { return Ok(()) };
            if may_answer && connection.outbox.is_empty() && !connection.writing {
                drop(state);
                transport.send(&frame)?;
                if session.is_refused() {
                    return Ok(());
                }
            } else {
                connection.outbox.push_back(Answer { frame, made: Instant::now(), delay });
                self.shared.notify();
            }
        }
    }

    /// Waits out a pause. `None` means that the connection has been closed.
    fn lock_when_resumed(&self) -> Option<MutexGuard<'_, State>> {
        let mut state = self.shared.lock();
        while state.connections.contains_key(&self.id) {
            if !state.paused.contains(&self.broker) {
                return Some(state);
            }
            state = self.shared.wait(state, None);
        }
        None
    }

    fn write_outbox(&self, transport: &dyn Transport) -> io::Result<()> {
        while let Some(answer) = self.next_due_answer() {
            transport.send(&answer.frame)?;
        }
        Ok(())
    }

    /// Waits until an answer may be sent. `None` means that the connection has been closed.
    fn next_due_answer(&self) -> Option<Answer> {
        let mut state = self.shared.lock();
        loop {
            let may_answer = state.may_answer(self.broker);
            let connection = state.connections.get_mut(&self.id)?;
            let next = connection.outbox.front().filter(|_| may_answer);
            let due_in = next.map(|answer| answer.delay.saturating_sub(answer.made.elapsed()));
            connection.writing = due_in.is_some_and(|due_in| due_in.is_zero());
            if connection.writing {
                return connection.outbox.pop_front();
            }
            state = self.shared.wait(state, due_in);
        }
    }
}

struct Closer<'a>(&'a Server<'a>);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.shared.change(|state| state.connections.remove(&self.0.id));
    }
}

/// A frame has its size, and then the key of its API.
fn is_produce(frame: &[u8]) -> bool {
    frame.get(4..6) == Some(&[0, 0])
}

/// Reads a frame with its size prefix into `buffer`, and returns a view of it.
///
/// Once the previous view is gone the buffer is reused as it is, without allocating or zeroing.
fn read_frame(input: &mut impl Read, buffer: &mut Bytes) -> io::Result<Result<Bytes, String>> {
    let mut prefix = [0; 4];
    input.read_exact(&mut prefix)?;
    let size = u32::from_be_bytes(prefix) as usize;
    if size > MAX_REQUEST_SIZE {
        return Ok(Err(format!(
            "a request claims {size} bytes, and the limit is {MAX_REQUEST_SIZE}; \
             is the client speaking plain-text Kafka?"
        )));
    }

    let end = prefix.len() + size;
    let mut space = match std::mem::take(buffer).try_into_mut() {
        Ok(space) if space.len() >= end => space,
        _ => BytesMut::zeroed(end.next_power_of_two()),
    };
    space[..prefix.len()].copy_from_slice(&prefix);
    input.read_exact(&mut space[prefix.len()..end])?;
    *buffer = space.freeze();
    Ok(Ok(buffer.slice(..end)))
}
