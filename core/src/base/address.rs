//! Where a broker listens.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use crate::base::text::quoted;

/// The longest name that DNS can carry.
const HOST_LEN_MAX: usize = 255;
const DEFAULT_PORT: i32 = 9092;

/// A host and a port. The host holds nothing that would need escaping in a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    host: String,
    port: u16,
}

impl Address {
    /// `None` if `host` cannot be a host name or an IP address, or `port` cannot be a port. An IPv6
    /// address may have a zone, as in `fe80::1%eth0`.
    pub fn new(host: &str, port: i32) -> Option<Self> {
        let host = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        let is_ipv6 = |text: &str| text.parse::<Ipv6Addr>().is_ok();
        let is_host = match host.split_once('%') {
            Some((ip, zone)) => is_ipv6(ip) && is_name(zone),
            None => is_name(host) || is_ipv6(host),
        };
        let port = u16::try_from(port).ok().filter(|port| *port != 0)?;
        is_host.then(|| Self { host: host.to_owned(), port })
    }

    /// Parses `bootstrap.servers`, with no regard to spaces and empty entries.
    pub(crate) fn parse_list(list: &str) -> Result<Vec<Self>, String> {
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let expected = "is not host:port, as in localhost:9092 or [::1]:9092";
        entries
            .map(|entry| Self::parse(entry).ok_or_else(|| format!("{} {expected}", quoted(entry))))
            .collect()
    }

    /// Both Java and librdkafka take a listener's name, as in `PLAINTEXT://host:9092`, and take no
    /// host for this machine. librdkafka also drops a URL's path, and has a default port.
    fn parse(entry: &str) -> Option<Self> {
        let entry = match entry.split_once("://") {
            Some((_, rest)) => rest.split('/').next()?,
            None => entry.trim_end_matches('/'),
        };
        let with_port = entry.rsplit_once(':').and_then(|(host, port)| {
            Self::new(if host.is_empty() { "localhost" } else { host }, port.parse().ok()?)
        });
        // The resolver would take a lone port for an IPv4 address.
        let is_port = entry.bytes().all(|byte| byte.is_ascii_digit());
        with_port.or_else(|| Self::new(entry, DEFAULT_PORT).filter(|_| !is_port))
    }

    /// The host name or IP address.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The socket address, if no lookup is needed to know it.
    pub(crate) fn literal(&self) -> Option<SocketAddr> {
        self.host.parse::<IpAddr>().ok().map(|ip| SocketAddr::new(ip, self.port))
    }
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Self {
        Self { host: socket.ip().to_string(), port: socket.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.literal() {
            Some(address) => address.fmt(f),
            None if self.host.contains(':') => write!(f, "[{}]:{}", self.host, self.port),
            None => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

fn is_name(text: &str) -> bool {
    (1..=HOST_LEN_MAX).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}
