//! Which proxy a request for a token goes through, by Java's rules or by those of curl, which
//! librdkafka uses.
//!
//! ureq's own reading of the variables would send an `http:` request to `https_proxy`, and would
//! take `no_proxy=example.com` for that one host. So a secret could go where curl never sends it.

use std::net::IpAddr;

use ipnet::IpNet;
use kuring_core::config::{Sasl, Secret};
use kuring_core::types::error::Cause;
use ureq::ProxyProtocol;

const SOCKS_PORT: u16 = 1080;
/// What curl assumes of an HTTP proxy too.
const CURLS_PORT: u16 = SOCKS_PORT;
const JAVAS_OWN_EXCEPTIONS: &str = "localhost|127.*|[::1]|0.0.0.0|[::0]";

pub(super) struct Proxy {
    /// The property or the variable that names it. Messages show that, since a URL may hold a password.
    pub(super) source: String,
    url: Secret,
    exceptions: Exceptions,
}

/// The hosts that are reached directly.
enum Exceptions {
    NonProxyHosts(String),
    NoProxy(String),
}

impl Proxy {
    /// Java's choice for URLs of this scheme.
    pub(super) fn of_properties(settings: &Sasl, scheme: &str) -> Option<Self> {
        let get = |name: &str| settings.system_property(name);
        let port_of = |prefix: &str| get(&format!("{prefix}Port"))?.parse::<u16>().ok();
        let own = format!("{scheme}.proxy");
        let (prefix, host) = [&own, "proxy", "socksProxy"].into_iter().find_map(|prefix| {
            Some((prefix, get(&format!("{prefix}Host")).filter(|host| !host.is_empty())?))
        })?;
        let (kind, port) = if prefix == "socksProxy" {
            let kind = if get("socksProxyVersion") == Some("4") { "socks4" } else { "socks5h" };
            (kind, port_of(prefix).unwrap_or(SOCKS_PORT))
        } else {
            let port = [prefix, &own, "proxy"].into_iter().find_map(port_of);
            ("http", port.unwrap_or(if scheme == "https" { 443 } else { 80 }))
        };
        let url = match host.parse() {
            Ok(IpAddr::V6(_)) => format!("{kind}://[{host}]:{port}"),
            _ => format!("{kind}://{host}:{port}"),
        };
        let exceptions = match get("http.nonProxyHosts") {
            Some("") => String::new(),
            given => format!("{}|{JAVAS_OWN_EXCEPTIONS}", given.unwrap_or_default()),
        };
        Some(Self {
            source: format!("-D{prefix}Host"),
            url: Secret::new(url),
            exceptions: Exceptions::NonProxyHosts(exceptions.to_ascii_lowercase()),
        })
    }

    /// curl's choice for URLs of this scheme. It passes over `HTTP_PROXY`, which a web server may
    /// have set from a request's header.
    pub(super) fn of_variables(get: impl Fn(&str) -> Option<String>, scheme: &str) -> Option<Self> {
        let first = |names: &[&'static str]| {
            names.iter().find_map(|name| Some((*name, get(name).filter(|it| !it.is_empty())?)))
        };
        let (source, url) = first(match scheme {
            "https" => &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
            _ => &["http_proxy", "all_proxy", "ALL_PROXY"],
        })?;
        let (_, exceptions) = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
        Some(Self {
            source: source.to_owned(),
            url: Secret::new(url),
            exceptions: Exceptions::NoProxy(exceptions.to_ascii_lowercase()),
        })
    }

    /// `host` is as in a URL.
    pub(super) fn serves(&self, host: &str) -> bool {
        let host = host.to_ascii_lowercase();
        match &self.exceptions {
            Exceptions::NonProxyHosts(list) => !list.split('|').any(|it| fits_pattern(&host, it)),
            Exceptions::NoProxy(list) => {
                let host = host.trim_matches(['[', ']']).trim_end_matches('.');
                // Unlike curl this keeps a request for this machine on this machine, where a
                // variable that was set for the internet would send it to the proxy's.
                let is_local = is_in_domain(host, "localhost")
                    || host.parse().is_ok_and(|it: IpAddr| it.to_canonical().is_loopback());
                let mut entries = list.split([',', ' ', '\t']);
                !(is_local || list == "*" || entries.any(|entry| is_covered(host, entry)))
            }
        }
    }

    pub(super) fn server(&self) -> Result<ureq::Proxy, Cause> {
        let parse = |url: &str| {
            let proxy = ureq::Proxy::new(url).ok()?;
            // That is what `-DproxyHost=http://host` comes to.
            (!proxy.uri().authority()?.as_str().ends_with(':')).then_some(proxy)
        };
        let server = parse(self.url.reveal()).and_then(|proxy| {
            match (proxy.protocol(), proxy.uri().port()) {
                (ProxyProtocol::Http, None) => {
                    parse(&format!("http://{}:{CURLS_PORT}", proxy.uri().authority()?))
                }
                _ => Some(proxy),
            }
        });
        let form = match self.exceptions {
            Exceptions::NonProxyHosts(_) => "a host, with no scheme or port",
            Exceptions::NoProxy(_) => "http://[USER:PASSWORD@]HOST:PORT, or an https or socks URL",
        };
        server.ok_or_else(|| {
            format!("{}, for the token endpoint: expected {form}", self.source).into()
        })
    }
}

/// An entry of `http.nonProxyHosts` may begin or end with a star.
fn fits_pattern(host: &str, pattern: &str) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(rest), Some(_)) => host.contains(rest.strip_suffix('*').unwrap_or(rest)),
        (Some(end), None) => host.ends_with(end),
        (None, Some(start)) => host.starts_with(start),
        (None, None) => host == pattern,
    }
}

/// An entry of `no_proxy` is a domain, an address or a network.
fn is_covered(host: &str, entry: &str) -> bool {
    match host.parse::<IpAddr>() {
        Ok(address) => {
            entry.parse() == Ok(address)
                || entry.parse().is_ok_and(|it: IpNet| it.contains(&address))
        }
        Err(_) => is_in_domain(host, entry.trim_matches('.')),
    }
}

fn is_in_domain(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The proxy's kind, host and port, or `direct`.
    fn route(choose: impl Fn(&str) -> Option<Proxy>, url: &str) -> String {
        let (scheme, host) = url.split_once("://").unwrap();
        match choose(scheme).filter(|proxy| proxy.serves(host)).map(|proxy| proxy.server()) {
            None => "direct".to_owned(),
            Some(Ok(it)) => format!("{} {} {}", it.protocol(), it.host(), it.port()),
            Some(Err(error)) => error.to_string(),
        }
    }

    fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
        text.split(';').map(|pair| pair.split_once('=').unwrap())
    }

    #[test]
    fn variables_are_read_as_curl_reads_them() {
        for (variables, url, expected) in [
            ("https_proxy=p:1;HTTPS_PROXY=q:2;all_proxy=r:3", "https://a.test", "HTTP p 1"),
            ("https_proxy=;HTTPS_PROXY=https://u:hunter2@q", "https://a.test", "HTTPS q 443"),
            ("https_proxy=p:1;HTTP_PROXY=q:2", "http://a.test", "direct"),
            ("http_proxy=p:1", "https://a.test", "direct"),
            ("http_proxy=http://u:hunter2@p/", "http://a.test", "HTTP p 1080"),
            ("ALL_PROXY=socks5h://p", "http://a.test", "SOCKS5h p 1080"),
            ("all_proxy=p:1;no_proxy=*", "https://a.test", "direct"),
            ("all_proxy=p:1;no_proxy=b.test, A.test", "https://id.a.TEST.", "direct"),
            ("all_proxy=p:1;NO_PROXY=.a.test", "https://a.test", "direct"),
            ("all_proxy=p:1;no_proxy=a.test,;NO_PROXY=*", "https://aa.test", "HTTP p 1"),
            ("all_proxy=p:1;no_proxy=*.a.test", "https://id.a.test", "HTTP p 1"),
            ("all_proxy=p:1;no_proxy=192.0.2.0/25", "https://192.0.2.127", "direct"),
            ("all_proxy=p:1;no_proxy=192.0.2.0/25,2.128", "https://192.0.2.128", "HTTP p 1"),
            ("all_proxy=p:1;no_proxy=2001:db8::1", "https://[2001:db8::1]", "direct"),
            ("all_proxy=p:1", "http://LocalHost", "direct"),
            ("all_proxy=p:1", "http://127.0.0.2", "direct"),
            ("all_proxy=no such thing", "https://[::1]", "direct"),
            ("all_proxy=ftp://u:hunter2@p", "https://a.test", "all_proxy, for the token endpoint"),
        ] {
            let get = |name: &str| Some(pairs(variables).find(|it| it.0 == name)?.1.to_owned());
            let found = route(|scheme| Proxy::of_variables(get, scheme), url);
            assert_eq!(found.split(':').next(), Some(expected), "{variables} and {url}");
            assert!(!found.contains("hunter2"), "{found}");
        }
    }

    #[test]
    fn properties_are_read_as_java_reads_them() {
        for (properties, url, expected) in [
            ("https.proxyHost=p;http.proxyPort=1", "https://a.test", "HTTP p 443"),
            ("https.proxyHost=p", "http://a.test", "direct"),
            ("http.proxyHost=p", "https://a.test", "direct"),
            ("http.proxyHost=::1;proxyPort=1", "http://a.test", "HTTP [::1] 1"),
            ("https.proxyHost=;proxyHost=p;https.proxyPort=1", "https://a.test", "HTTP p 1"),
            ("socksProxyHost=p", "https://a.test", "SOCKS5h p 1080"),
            ("proxyHost=p;http.nonProxyHosts=b|*.A.test", "https://id.a.TEST", "direct"),
            ("proxyHost=p;http.nonProxyHosts=*.a.test|test", "http://a.test", "HTTP p 80"),
            ("proxyHost=p;http.nonProxyHosts=192.0.*", "https://192.0.2.1", "direct"),
            ("proxyHost=p;http.nonProxyHosts=*.a.*", "https://id.a.test", "direct"),
            ("proxyHost=p;http.nonProxyHosts=*", "https://a.test", "direct"),
            ("proxyHost=p;https.nonProxyHosts=*", "https://a.test", "HTTP p 443"),
            ("proxyHost=p;http.nonProxyHosts=b", "https://[::1]", "direct"),
            ("proxyHost=p;http.nonProxyHosts=", "http://localhost", "HTTP p 80"),
            ("proxyHost=http://p", "https://a.test", "-DproxyHost, for the token endpoint"),
        ] {
            let owned =
                pairs(properties).map(|(name, value)| (name.to_owned(), Secret::new(value)));
            let settings = Sasl { system_properties: owned.collect(), ..Sasl::default() };
            let found = route(|scheme| Proxy::of_properties(&settings, scheme), url);
            assert_eq!(found.split(": ").next(), Some(expected), "{properties} and {url}");
        }
    }
}
