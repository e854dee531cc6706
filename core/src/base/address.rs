//! Where a broker listens.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use crate::base::text::quoted;

/// The longest name that DNS can carry.
const HOST_LEN_MAX: usize = 255;

/// A host and a port. The host holds nothing that would need escaping in a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    host: String,
    port: u16,
}

impl Address {
    /// `None` if `host` cannot be a host name or an IP address, or `port` cannot be a port.
    pub(crate) fn new(host: &str, port: i32) -> Option<Self> {
        let host = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        let is_name =
            host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        let is_host = is_name && (1..=HOST_LEN_MAX).contains(&host.len());
        let port = u16::try_from(port).ok().filter(|port| *port != 0)?;
        (is_host || host.parse::<Ipv6Addr>().is_ok()).then(|| Self { host: host.to_owned(), port })
    }

    /// Parses `bootstrap.servers`. Like the Java client it ignores a listener name, as in
    /// `PLAINTEXT://host:9092`, and spaces and empty entries.
    pub(crate) fn parse_list(list: &str) -> Result<Vec<Self>, String> {
        let parse = |entry: &str| {
            let (host, port) =
                entry.split_once("://").map_or(entry, |(_, rest)| rest).rsplit_once(':')?;
            Self::new(host, port.parse().ok()?)
        };
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let expected = "is not host:port, as in localhost:9092 or [::1]:9092";
        entries
            .map(|entry| parse(entry).ok_or_else(|| format!("{} {expected}", quoted(entry))))
            .collect()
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

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.literal() {
            Some(address) => address.fmt(f),
            None => write!(f, "{}:{}", self.host, self.port),
        }
    }
}
