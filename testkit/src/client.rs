//! A bare blocking connection that sends exactly the requests it is given.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

use crate::model::MAX_REQUEST_SIZE;

const CLIENT_ID: StrBytes = StrBytes::from_static_str("kuring-testkit");

/// One connection to one broker, with no negotiation, routing or retries.
#[derive(Debug)]
pub struct Client {
    socket: TcpStream,
    client_id: StrBytes,
    sent: i32,
}

impl Client {
    /// Connects. `timeout` bounds that, and each later read and write.
    pub fn connect(address: SocketAddr, timeout: Duration) -> io::Result<Self> {
        let socket = TcpStream::connect_timeout(&address, timeout)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        Ok(Self { socket, client_id: CLIENT_ID, sent: 0 })
    }

    /// Sends its requests under this client id.
    #[must_use]
    pub fn named(self, client_id: &str) -> Self {
        Self { client_id: client_id.to_owned().into(), ..self }
    }

    /// Sends a request and waits for its response.
    pub fn call<R: Request>(&mut self, request: &R, version: i16) -> io::Result<R::Response> {
        let sent = self.send(request, version)?;
        let (answered, response) = self.receive(version)?;
        if answered != sent {
            return Err(io::Error::other(format!("request {sent} got the answer to {answered}")));
        }
        Ok(response)
    }

    /// Sends a request, and returns its correlation id.
    pub fn send<R: Request>(&mut self, request: &R, version: i16) -> io::Result<i32> {
        self.sent += 1;
        self.socket.write_all(&encode_as(self.client_id.clone(), request, version, self.sent)?)?;
        Ok(self.sent)
    }

    /// Waits for the next response, and returns it with its correlation id.
    pub fn receive<R: Decodable + HeaderVersion>(&mut self, version: i16) -> io::Result<(i32, R)> {
        let mut prefix = [0; 4];
        self.socket.read_exact(&mut prefix)?;
        let size = u32::from_be_bytes(prefix) as usize;
        if size > MAX_REQUEST_SIZE {
            return Err(io::Error::other("the peer does not speak Kafka's protocol"));
        }
        let mut frame = prefix.to_vec();
        frame.resize(4 + size, 0);
        self.socket.read_exact(&mut frame[4..])?;
        decode_response(&frame, version)
    }

    /// The socket, for bytes that are no valid request.
    pub fn socket(&self) -> &TcpStream {
        &self.socket
    }
}

/// A request's frame, with its size prefix.
pub fn encode_request<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
) -> io::Result<Vec<u8>> {
    encode_as(CLIENT_ID, request, version, correlation_id)
}

fn encode_as<R: Request>(
    client_id: StrBytes,
    request: &R,
    version: i16,
    correlation_id: i32,
) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; 4];
    RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(client_id))
        .encode(&mut frame, R::header_version(version))
        .and_then(|()| request.encode(&mut frame, version))
        .map_err(io::Error::other)?;
    let size = (frame.len() - 4) as u32;
    frame[..4].copy_from_slice(&size.to_be_bytes());
    Ok(frame)
}

/// The correlation id and the response in a frame with its size prefix.
pub fn decode_response<R: Decodable + HeaderVersion>(
    frame: &[u8],
    version: i16,
) -> io::Result<(i32, R)> {
    let mut rest = frame.get(4..).unwrap_or_default();
    let header =
        ResponseHeader::decode(&mut rest, R::header_version(version)).map_err(io::Error::other)?;
    let response = R::decode(&mut rest, version).map_err(io::Error::other)?;
    if !rest.is_empty() {
        return Err(io::Error::other(format!("{} bytes follow the response", rest.len())));
    }
    Ok((header.correlation_id, response))
}
