//! Whether a certificate names a host.
//!
//! aws-lc has a check of its own, which refuses wildcards that Java and OpenSSL accept, such as
//! `broker*.example.com`.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::ServerName;

use super::aws_lc::Certificate;
use super::trust::Rule;

/// The host as a certificate holds it: with no final dot, and no zone after an IPv6 address.
pub(super) fn bare(host: &str) -> &str {
    let host = host.split_once('%').map_or(host, |(address, _zone)| address);
    host.strip_suffix('.').unwrap_or(host)
}

pub(super) fn check(
    certificate: &Certificate,
    host: &str,
    rule: Rule,
) -> Result<(), CertificateError> {
    let (host, mut names) = (bare(host), certificate.dns_names());
    let is_named = if let Ok(address) = host.parse::<IpAddr>() {
        certificate.has_address(address)
    } else {
        if names.is_empty() {
            names = certificate.common_names();
            if rule == Rule::Java {
                names = Vec::from_iter(names.pop());
            }
        }
        names.iter().any(|name| matches(name, host, rule))
    };
    match ServerName::try_from(host.to_owned()) {
        _ if is_named => Ok(()),
        Ok(expected) if !names.is_empty() => {
            Err(CertificateError::NotValidForNameContext { expected, presented: names })
        }
        _ => Err(CertificateError::NotValidForName),
    }
}

/// A wildcard stands only for letters, digits and hyphens of the first label.
fn matches(name: &str, host: &str, rule: Rule) -> bool {
    let (name, host) = (name.to_ascii_lowercase(), host.to_ascii_lowercase());
    let Some(((pattern, domain), (label, hosts_domain))) =
        name.split_once('.').zip(host.split_once('.')).filter(|_| name.contains('*'))
    else {
        return name == host;
    };
    let is_allowed = match rule {
        Rule::Java => true,
        Rule::OpenSsl => {
            let is_at_an_end = pattern.starts_with('*') || pattern.ends_with('*');
            let is_whole_or_ascii = pattern == "*" || !label.starts_with("xn--");
            pattern.matches('*').count() == 1
                && is_at_an_end
                && is_whole_or_ascii
                && domain.contains('.')
        }
    };
    let is_plain = !label.is_empty() && !label.contains('_');
    is_allowed && is_plain && domain == hosts_domain && fits(pattern, label)
}

fn fits(pattern: &str, label: &str) -> bool {
    let mut parts = pattern.split('*');
    let (first, last) = (parts.next().unwrap_or_default(), parts.next_back().unwrap_or_default());
    let middle = label.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle
        .and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_are_those_of_each_client() {
        for (name, host, for_java, for_openssl) in [
            ("Broker.Example.com", "broker.EXAMPLE.com", true, true),
            ("*.example.com", "a.example.com", true, true),
            ("*.example.com", "a.b.example.com", false, false),
            ("*.example.com", "example.com", false, false),
            ("*.example.com", ".example.com", false, false),
            ("*.example.com", "a_b.example.com", false, false),
            ("*.example.com", "a.example.com.org", false, false),
            ("b*.example.com", "b1.example.com", true, true),
            ("b*.example.com", "a1.example.com", false, false),
            ("*-kafka.example.com", "a-kafka.example.com", true, true),
            ("a*a.example.com", "a.example.com", false, false),
            ("a*b*c.example.com", "a1b2c.example.com", true, false),
            ("a*b*c.example.com", "a12c.example.com", false, false),
            ("*.local", "a.local", true, false),
            ("a.*.com", "a.example.com", false, false),
            ("*", "localhost", false, false),
            ("localhost\0.example.com", "localhost", false, false),
        ] {
            let verdicts = [Rule::Java, Rule::OpenSsl].map(|rule| matches(name, host, rule));
            assert_eq!(verdicts, [for_java, for_openssl], "{name} and {host}");
        }
    }
}
