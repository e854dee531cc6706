//! A driver that encrypts, over one that moves bytes.
//!
//! A connection counts as made when its socket is, and its first frame waits for the handshake.

use std::collections::HashMap;
use std::io::{self, BufRead, IoSlice, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kuring_core::config::Tls;
use kuring_core::sender::{ConnectionId, Frame, Progress};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

use super::context::Context;
use super::diagnosis;
use crate::net::{Backend, Driver, Event, slices_of};
use crate::sys::SenderWaker;
use crate::sys::blocking_tasks::BlockingTasks;
use crate::sys::mutex::lock;

/// No more of a frame is encrypted ahead of its socket, which bounds a connection's memory.
const SEALED_LEN_ENOUGH: usize = 256 << 10;
const SLICES_MAX: usize = 64;

pub(in crate::net) struct TlsDriver {
    inner: Box<dyn Driver>,
    fixed: Option<Arc<ClientConfig>>,
    context: Arc<Mutex<Context>>,
    readings: BlockingTasks<Arc<ClientConfig>>,
    /// Connections that wait for the files to be read.
    waiting: HashMap<ConnectionId, (SocketAddr, String)>,
    sessions: HashMap<ConnectionId, Session>,
    /// Sessions that may have something to send.
    stirred: Vec<ConnectionId>,
    /// Failures outside a poll, to be reported by the next.
    failures: Vec<(ConnectionId, io::Error)>,
}

struct Session {
    tls: ClientConnection,
    is_connected: bool,
    plain: Option<Frame>,
    /// `None` while the inner driver has it.
    sealed: Option<Frame>,
}

impl TlsDriver {
    pub(in crate::net) fn new(inner: Box<dyn Driver>, settings: &Tls) -> Result<Self, String> {
        let context = Context::load(settings)?;
        Ok(Self {
            fixed: context.fixed(),
            context: Arc::new(Mutex::new(context)),
            readings: BlockingTasks::new("kuring-tls", inner.waker()),
            inner,
            waiting: HashMap::new(),
            sessions: HashMap::new(),
            stirred: Vec::new(),
            failures: Vec::new(),
        })
    }

    fn dial(&mut self, id: ConnectionId, config: io::Result<Arc<ClientConfig>>) -> io::Result<()> {
        let Some((address, host)) = self.waiting.remove(&id) else { return Ok(()) };
        match config.and_then(|config| Session::new(config, &host)) {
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

    fn pump(&mut self, id: ConnectionId) -> io::Result<()> {
        match self.sessions.get_mut(&id).map_or(Ok(None), Session::seal) {
            Ok(Some(sealed)) => return self.inner.send(id, sealed),
            Ok(None) => {}
            Err(error) => self.failures.push((id, error)),
        }
        Ok(())
    }
}

impl Driver for TlsDriver {
    fn backend(&self) -> Backend {
        self.inner.backend()
    }

    fn waker(&self) -> SenderWaker {
        self.inner.waker()
    }

    fn connect(&mut self, id: ConnectionId, address: SocketAddr, host: &str) -> io::Result<()> {
        self.waiting.insert(id, (address, host.to_owned()));
        if let Some(config) = self.fixed.clone() {
            return self.dial(id, Ok(config));
        }
        let context = self.context.clone();
        self.readings.start(id, move || Ok(lock(&context).current()));
        Ok(())
    }

    fn send(&mut self, id: ConnectionId, frame: Frame) -> io::Result<()> {
        if let Some(session) = self.sessions.get_mut(&id) {
            session.plain = Some(frame);
        }
        self.pump(id)
    }

    fn close(&mut self, id: ConnectionId) -> io::Result<()> {
        self.waiting.remove(&id);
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
        let Self { inner, sessions, stirred, failures, .. } = self;
        let timeout = if failures.is_empty() { timeout } else { Duration::ZERO };
        inner.poll(timeout, &mut |id, event| {
            let Some(session) = sessions.get_mut(&id) else { return };
            match session.hear(event, &mut |event| report(id, event)) {
                Ok(()) => stirred.push(id),
                Err(ending) => {
                    sessions.remove(&id);
                    report(id, Event::Disconnected(ending));
                }
            }
        })?;
        while let Some(id) = self.stirred.pop() {
            self.pump(id)?;
        }
        for (id, config) in self.readings.finished().collect::<Vec<_>>() {
            self.dial(id, config)?;
        }
        self.failures
            .drain(..)
            .for_each(|(id, error)| report(id, Event::Disconnected(Some(error))));
        Ok(())
    }
}

/// As in [`Event::Disconnected`].
type Ending = Option<io::Error>;

impl Session {
    fn new(config: Arc<ClientConfig>, host: &str) -> io::Result<Self> {
        let name = ServerName::try_from(host.to_owned()).map_err(|_| diagnosis::of_bad_name())?;
        let tls = ClientConnection::new(config, name).map_err(io::Error::other)?;
        Ok(Self { tls, is_connected: false, plain: None, sealed: Some(Frame::default()) })
    }

    fn hear(&mut self, event: Event<'_>, report: &mut dyn FnMut(Event<'_>)) -> Result<(), Ending> {
        match event {
            Event::Connected => {
                self.is_connected = true;
                report(Event::Connected);
            }
            // Only now has the socket taken all of it, which with `acks=0` is a record's outcome.
            Event::Sent(sealed) => {
                self.sealed = Some(sealed);
                self.plain.take_if(|plain| plain.is_sent()).map(Event::Sent).map(report);
            }
            // What the kernel borrowed was encrypted, and held no pages.
            Event::Released => {}
            Event::Received(bytes) => self.open(bytes, report)?,
            Event::Disconnected(error) if self.is_connected && self.tls.is_handshaking() => {
                return Err(Some(diagnosis::of_hang_up(error)));
            }
            Event::Disconnected(error) => return Err(error),
        }
        Ok(())
    }

    fn open(&mut self, mut bytes: &[u8], report: &mut dyn FnMut(Event<'_>)) -> Result<(), Ending> {
        while !bytes.is_empty() {
            self.tls.read_tls(&mut bytes)?;
            let was_handshaking = self.tls.is_handshaking();
            let processed = self.tls.process_new_packets();
            let mut reader = self.tls.reader();
            while let Ok(plain @ [_, ..]) = reader.fill_buf() {
                let len = plain.len();
                report(Event::Received(plain));
                reader.consume(len);
            }
            if processed.map_err(|e| diagnosis::of_error(e, was_handshaking))?.peer_has_closed() {
                return Err(None);
            }
        }
        Ok(())
    }

    /// The next records for the socket, if it is free and there are any.
    fn seal(&mut self) -> io::Result<Option<Frame>> {
        let Some(sealed) = self.sealed.as_mut().filter(|_| self.is_connected) else {
            return Ok(None);
        };
        let records = sealed.refill();
        loop {
            while self.tls.wants_write() {
                self.tls.write_tls(records)?;
            }
            let has_room = records.len() < SEALED_LEN_ENOUGH && !self.tls.is_handshaking();
            let Some(plain) = self.plain.as_mut().filter(|p| has_room && !p.is_sent()) else {
                break;
            };
            let mut slices = [IoSlice::new(&[]); SLICES_MAX];
            match self.tls.writer().write_vectored(slices_of(plain, &mut slices))? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                len => plain.advance(len),
            }
        }
        Ok(self.sealed.take_if(|sealed| !sealed.is_sent()))
    }
}
