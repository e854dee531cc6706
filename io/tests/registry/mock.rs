//! A stand-in for a Schema Registry on loopback. It registers and serves schemas, and checks none.
#![allow(dead_code, reason = "each test program uses a part of this")]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

use kuring::serializer::SchemaRegistry;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

/// Ids begin here, so that all four of their bytes matter.
pub(crate) const FIRST_ID: u32 = 0x0102_0304;

pub(crate) struct MockRegistry {
    pub(crate) address: SocketAddr,
    shared: Arc<(Mutex<State>, Condvar)>,
}

#[derive(Default)]
pub(crate) struct State {
    /// Each request's method and path.
    pub(crate) requests: Vec<String>,
    pub(crate) last_authorization: Option<String>,
    /// Every request gets this HTTP status.
    pub(crate) fails_with: Option<u16>,
    /// Each has its subject, version and id.
    schemas: Vec<Value>,
    is_paused: bool,
    is_over: bool,
}

impl MockRegistry {
    pub(crate) fn start() -> Self {
        Self::start_with(None)
    }

    pub(crate) fn start_with(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let shared = mock.shared.clone();
        thread::spawn(move || {
            let sockets = listener.incoming().flatten();
            for socket in sockets.take_while(|_| !shared.0.lock().unwrap().is_over) {
                let (shared, tls) = (shared.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => serve(
                        StreamOwned::new(ServerConnection::new(tls).unwrap(), socket),
                        &shared,
                    ),
                    None => serve(socket, &shared),
                });
            }
        });
        mock
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn client(&self) -> SchemaRegistry {
        SchemaRegistry::new(self.url()).unwrap()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.shared.0.lock().unwrap()
    }

    /// While it is paused, requests are read and not answered.
    pub(crate) fn pause(&self, is_paused: bool) {
        self.state().is_paused = is_paused;
        self.shared.1.notify_all();
    }
}

impl Drop for MockRegistry {
    fn drop(&mut self) {
        if let Ok(mut state) = self.shared.0.lock() {
            (state.is_over, state.is_paused) = (true, false);
        }
        self.shared.1.notify_all();
        drop(TcpStream::connect(self.address));
    }
}

impl State {
    /// `schema` is the body of a request to register. It returns the id.
    pub(crate) fn register(&mut self, subject: &str, mut schema: Value) -> Value {
        let versions: Vec<_> =
            self.schemas.iter().filter(|old| old["subject"] == subject).collect();
        if let Some(same) = versions.iter().find(|old| old["schema"] == schema["schema"]) {
            return same["id"].clone();
        }
        let id = json!(FIRST_ID + self.schemas.len() as u32);
        schema["subject"] = subject.into();
        schema["version"] = (versions.len() + 1).into();
        schema["id"] = id.clone();
        self.schemas.push(schema);
        id
    }

    fn answer(&mut self, method: &str, path: &str, body: &[u8]) -> (u16, Value) {
        let error =
            |status: u16| (status, json!({"error_code": status, "message": "mock says\nno"}));
        if let Some(status) = self.fails_with {
            return error(status);
        }
        let path: Vec<&str> = path.split('?').next().unwrap().split('/').skip(1).collect();
        let is = |number: &Value, text: &str| number.as_u64() == text.parse().ok();
        let found = match (method, &path[..]) {
            ("POST", ["subjects", subject, "versions"]) => {
                Some(json!({"id": self.register(subject, serde_json::from_slice(body).unwrap())}))
            }
            ("GET", ["subjects", subject, "versions", version]) => {
                let mut versions = self.schemas.iter().filter(|it| it["subject"] == *subject);
                versions.rfind(|it| *version == "latest" || is(&it["version"], version)).cloned()
            }
            ("GET", ["schemas", "ids", id]) => {
                self.schemas.iter().find(|it| is(&it["id"], id)).cloned()
            }
            _ => None,
        };
        found.map_or_else(|| error(404), |found| (200, found))
    }
}

fn serve(socket: impl Read + Write, (state, resumed): &(Mutex<State>, Condvar)) -> io::Result<()> {
    let mut socket = BufReader::new(socket);
    let head: Vec<String> =
        (&mut socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(request) = head.first() else { return Ok(()) };
    let header = |name: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    };
    let mut body = vec![0; header("content-length").map_or(0, |len| len.parse().unwrap())];
    socket.read_exact(&mut body)?;
    let words: Vec<&str> = request.split(' ').collect();

    let mut state = state.lock().unwrap();
    state.requests.push(words[..2].join(" "));
    state.last_authorization = header("authorization");
    let mut state = resumed.wait_while(state, |state| state.is_paused).unwrap();
    let (status, body) = state.answer(words[0], words[1], &body);
    drop(state);

    let body = body.to_string();
    let head =
        format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-length: {}", body.len());
    socket.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    socket.get_mut().flush()
}
