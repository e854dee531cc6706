//! Sends an `http:` request to an HTTP proxy as Java and curl do, with the whole URL in its first
//! line. ureq would ask for a tunnel, which most proxies allow only to port 443.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http::{Request, Uri, request};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, NextTimeout, Transport,
};

/// Begins a request that is addressed to `proxy`, and has the path and the host of `url`.
pub(super) fn request(url: &Uri, proxy: &ureq::Proxy) -> request::Builder {
    let (scheme, path) = (proxy.uri().scheme_str(), url.path_and_query());
    let (scheme, path) = (scheme.unwrap_or("http"), path.map_or("/", |it| it.as_str()));
    let request = Request::builder()
        .uri(format!("{scheme}://{}:{}{path}", proxy.host(), proxy.port()))
        .header("Host", url.authority().map_or("", |it| it.as_str()));
    let Some(user) = proxy.username() else { return request };
    let login = BASE64_STANDARD.encode(format!("{user}:{}", proxy.password().unwrap_or_default()));
    request.header("Proxy-Authorization", format!("Basic {login}"))
}

/// It holds the scheme and the authority that go before the path, if the request is forwarded.
#[derive(Debug)]
pub(super) struct ForwardingConnector(Option<String>);

impl ForwardingConnector {
    pub(super) fn new(forwarded: Option<&Uri>) -> Self {
        Self(forwarded.and_then(Uri::authority).map(|authority| format!("http://{authority}")))
    }
}

#[derive(Debug)]
pub(super) struct ForwardingTransport<T> {
    inner: T,
    /// `None` once the first line is sent.
    origin: Option<String>,
}

impl<In: Transport> Connector<In> for ForwardingConnector {
    type Out = Either<In, ForwardingTransport<In>>;

    fn connect(
        &self,
        _: &ConnectionDetails<'_>,
        socket: Option<In>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        Ok(socket.map(|inner| match self.0.clone() {
            None => Either::A(inner),
            origin => Either::B(ForwardingTransport { inner, origin }),
        }))
    }
}

impl<T: Transport> Transport for ForwardingTransport<T> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, len: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        let Some(origin) = self.origin.take() else {
            return self.inner.transmit_output(len, timeout);
        };
        let output = self.inner.buffers().output();
        let path_at = output[..len].iter().position(|byte| *byte == b' ').map_or(0, |at| at + 1);
        let head = [&output[..path_at], origin.as_bytes(), &output[path_at..len]].concat();
        let room = output.get_mut(..head.len());
        room.ok_or_else(|| io::Error::other("the request is too long"))?.copy_from_slice(&head);
        self.inner.transmit_output(head.len(), timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.inner.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}
