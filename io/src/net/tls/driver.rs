//! The TLS driver, which wraps a driver that owns the sockets.
//!
//! It is written once for both of those, and the core knows nothing of it. The price is a copy of
//! each byte. A connection is reported as connected when its socket is, and its first frame waits
//! for the handshake.

use std::collections::HashMap;
use std::io::{self, BufRead, IoSlice, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kuring_core::config::Tls;
use kuring_core::sender::{ConnectionId, Frame, Progress};
use kuring_core::types::error::Cause;
use rustls::{ClientConfig, ClientConnection};

use super::context::{Connector, Context};
use super::diagnosis;
use crate::net::{Backend, Event, HostDoorbell, IoDriver, unsent_slices};
use crate::sys::SenderWaker;
use crate::sys::blocking_tasks::BlockingTasks;
use crate::sys::mutex::lock;
use crate::sys::threads::Threads;

/// About this much of a frame is encrypted ahead of its socket, which bounds a connection's memory.
const ENCRYPT_AHEAD_LEN: usize = 256 << 10;
const SLICES_MAX: usize = 64;

pub(in crate::net) struct TlsDriver {
    inner: Box<dyn IoDriver>,
    /// The connector, if it comes from no file and so never changes.
    fixed_connector: Option<Connector>,
    context: Arc<Mutex<Context>>,
    /// Each new connection reads the files again. That is done on another thread, so that a slow
    /// disk does not stop the connections that work.
    reloads: BlockingTasks<Connector>,
    /// Connections that wait for the files to be read.
    awaiting_config: HashMap<ConnectionId, (SocketAddr, String)>,
    sessions: HashMap<ConnectionId, Session>,
    /// Sessions that may have something to send.
    to_flush: Vec<ConnectionId>,
    /// Failures outside a poll, to be reported by the next.
    failures: Vec<(ConnectionId, io::Error)>,
}

struct Session {
    tls: ClientConnection,
    is_connected: bool,
    /// The sender's frame, until all of it has been encrypted and sent.
    plaintext: Option<Frame>,
    /// The buffer for TLS records. It is `None` while the inner driver is sending it.
    ciphertext: Option<Frame>,
    /// Why the handshake failed. It is reported once the alert that tells the broker has been sent.
    refusal: Option<io::Error>,
}

impl TlsDriver {
    pub(in crate::net) fn new(
        inner: Box<dyn IoDriver>,
        settings: &Tls,
        own: Option<Arc<ClientConfig>>,
        threads: Threads,
    ) -> Result<Self, Cause> {
        let context = Context::load(settings, own)?;
        Ok(Self {
            fixed_connector: context.fixed(),
            context: Arc::new(Mutex::new(context)),
            reloads: BlockingTasks::new("kuring-tls", threads, inner.waker()),
            inner,
            awaiting_config: HashMap::new(),
            sessions: HashMap::new(),
            to_flush: Vec::new(),
            failures: Vec::new(),
        })
    }

    fn start_session(
        &mut self,
        id: ConnectionId,
        connector: io::Result<Connector>,
    ) -> io::Result<()> {
        let Some((address, host)) = self.awaiting_config.remove(&id) else { return Ok(()) };
        match connector.and_then(|connector| connector.connect(&host)).map(Session::new) {
            Ok(session) => {
                self.sessions.insert(id, session);
                self.inner.connect(id, address, &host)
            }
            Err(error) => {
                self.failures.push((id, error));
                Ok(())
            }
        }
    }

    /// The session's next TLS records, if the inner driver can take any now.
    fn next_ciphertext(&mut self, id: ConnectionId) -> Option<Frame> {
        let encrypted = self.sessions.get_mut(&id)?.encrypt();
        encrypted.map_err(|error| self.failures.push((id, error))).ok()?
    }

    /// Takes the sender's frame, and returns its first TLS records if they can go now.
    fn accept(&mut self, id: ConnectionId, frame: Frame) -> Option<Frame> {
        self.sessions.get_mut(&id)?.plaintext = Some(frame);
        self.next_ciphertext(id)
    }
}

impl IoDriver for TlsDriver {
    fn backend(&self) -> Backend {
        self.inner.backend()
    }

    fn waker(&self) -> SenderWaker {
        self.inner.waker()
    }

    fn connect(&mut self, id: ConnectionId, address: SocketAddr, host: &str) -> io::Result<()> {
        self.awaiting_config.insert(id, (address, host.to_owned()));
        if let Some(connector) = self.fixed_connector.clone() {
            return self.start_session(id, Ok(connector));
        }
        let context = self.context.clone();
        self.reloads.start(id, move || Ok(lock(&context).current()));
        Ok(())
    }

    fn send(&mut self, id: ConnectionId, frame: Frame) -> io::Result<()> {
        self.accept(id, frame).map_or(Ok(()), |ciphertext| self.inner.send(id, ciphertext))
    }

    fn send_quietly(&mut self, id: ConnectionId, frame: Frame) -> io::Result<()> {
        // The rest of a longer frame is encrypted only when its first part has been sent.
        if frame.len() >= ENCRYPT_AHEAD_LEN / 2 {
            return self.send(id, frame);
        }
        self.accept(id, frame).map_or(Ok(()), |ciphertext| self.inner.send_quietly(id, ciphertext))
    }

    fn close(&mut self, id: ConnectionId) -> io::Result<()> {
        self.awaiting_config.remove(&id);
        self.sessions.remove(&id);
        self.inner.close(id)
    }

    fn progress(&self, id: ConnectionId) -> Option<Progress> {
        self.inner.progress(id)
    }

    fn poll(
        &mut self,
        timeout: Duration,
        report: &mut dyn FnMut(ConnectionId, Event<'_>),
    ) -> io::Result<()> {
        let Self { inner, sessions, to_flush, failures, .. } = self;
        let timeout = if failures.is_empty() { timeout } else { Duration::ZERO };
        inner.poll(timeout, &mut |id, event| {
            let Some(session) = sessions.get_mut(&id) else { return };
            match session.handle_event(event, &mut |event| report(id, event)) {
                Ok(()) => to_flush.push(id),
                Err(error) => {
                    sessions.remove(&id);
                    report(id, Event::Disconnected(error));
                }
            }
        })?;
        while let Some(id) = self.to_flush.pop() {
            if let Some(ciphertext) = self.next_ciphertext(id) {
                self.inner.send(id, ciphertext)?;
            }
        }
        for (id, connector) in self.reloads.finished().collect::<Vec<_>>() {
            self.start_session(id, connector)?;
        }
        self.failures
            .drain(..)
            .for_each(|(id, error)| report(id, Event::Disconnected(Some(error))));
        Ok(())
    }

    fn submit(&mut self) -> io::Result<()> {
        self.inner.submit()
    }

    fn doorbell(&mut self) -> io::Result<HostDoorbell> {
        self.inner.doorbell()
    }

    fn arm(&mut self) -> io::Result<bool> {
        Ok(self.failures.is_empty() && self.inner.arm()?)
    }
}

/// Why a connection ended, or `None` if the peer closed it.
type Disconnection = Option<io::Error>;

impl Session {
    fn new(tls: ClientConnection) -> Self {
        let ciphertext = Some(Frame::default());
        Self { tls, is_connected: false, plaintext: None, ciphertext, refusal: None }
    }

    fn handle_event(
        &mut self,
        event: Event<'_>,
        report: &mut dyn FnMut(Event<'_>),
    ) -> Result<(), Disconnection> {
        match event {
            Event::Sent(_) if self.refusal.is_some() && !self.tls.wants_write() => {
                return Err(self.refusal.take());
            }
            Event::Disconnected(_) if self.refusal.is_some() => return Err(self.refusal.take()),
            Event::Received(_) if self.refusal.is_some() => {}
            Event::Connected => {
                self.is_connected = true;
                report(Event::Connected);
            }
            // The request counts as sent only when the socket has taken its last TLS record,
            // because with `acks=0` that is the outcome of its Kafka records.
            Event::Sent(ciphertext) => {
                self.ciphertext = Some(ciphertext);
                self.plaintext
                    .take_if(|plaintext| plaintext.is_sent())
                    .map(Event::Sent)
                    .map(report);
            }
            // The kernel borrowed only ciphertext, which holds no pages of the slab.
            Event::Released => {}
            Event::Received(bytes) => self.decrypt(bytes, report)?,
            Event::Disconnected(error) if self.is_connected && self.tls.is_handshaking() => {
                return Err(Some(diagnosis::of_hang_up(error)));
            }
            Event::Disconnected(error) => return Err(error),
        }
        Ok(())
    }

    fn decrypt(
        &mut self,
        mut bytes: &[u8],
        report: &mut dyn FnMut(Event<'_>),
    ) -> Result<(), Disconnection> {
        while !bytes.is_empty() {
            self.tls.read_tls(&mut bytes)?;
            let was_handshaking = self.tls.is_handshaking();
            let processed = self.tls.process_new_packets();
            let mut reader = self.tls.reader();
            while let Ok(plaintext @ [_, ..]) = reader.fill_buf() {
                let len = plaintext.len();
                report(Event::Received(plaintext));
                reader.consume(len);
            }
            match processed.map_err(|error| diagnosis::of_error(error, was_handshaking)) {
                Ok(state) if state.peer_has_closed() => return Err(None),
                Ok(_) => {}
                Err(error) if self.tls.is_handshaking() && self.tls.wants_write() => {
                    self.refusal = Some(error);
                    break;
                }
                Err(error) => return Err(Some(error)),
            }
        }
        Ok(())
    }

    /// Returns the next TLS records to send, if there are any and the inner driver is not still
    /// sending.
    fn encrypt(&mut self) -> io::Result<Option<Frame>> {
        let Some(ciphertext) = self.ciphertext.as_mut().filter(|_| self.is_connected) else {
            return Ok(None);
        };
        let records = ciphertext.refill();
        loop {
            while self.tls.wants_write() {
                self.tls.write_tls(records)?;
            }
            let has_room = records.len() < ENCRYPT_AHEAD_LEN && !self.tls.is_handshaking();
            let Some(plaintext) = self.plaintext.as_mut().filter(|p| has_room && !p.is_sent())
            else {
                break;
            };
            let mut slices = [IoSlice::new(&[]); SLICES_MAX];
            match self.tls.writer().write_vectored(unsent_slices(plaintext, &mut slices))? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                len => plaintext.advance(len),
            }
        }
        Ok(self.ciphertext.take_if(|ciphertext| !ciphertext.is_sent()))
    }
}
