//! Follows a token endpoint's redirects as Java's `HttpURLConnection` does. librdkafka follows none.
//!
//! ureq's own following would not send a form again after a 307, and would go from `https` to `http`.

use ureq::http::{StatusCode, Uri};

use super::endpoint::Endpoint;

/// Java's limit on the requests for one answer.
pub(super) const REQUESTS_MAX: usize = 20;

/// Where one request goes, and which of the client's secrets go with it.
pub(super) struct Hop {
    pub(super) url: Uri,
    pub(super) has_form: bool,
    pub(super) has_authorization: bool,
}

impl Hop {
    pub(super) fn first(url: Uri) -> Self {
        Self { url, has_form: true, has_authorization: true }
    }

    /// The next request, if Java would make one after this answer.
    pub(super) fn redirected(&self, status: StatusCode, location: &str) -> Option<Self> {
        let keeps_form = match status.as_u16() {
            300..=303 => false,
            307 => true,
            _ => return None,
        };
        let url = joined(&self.url, location).filter(|url| url.scheme() == self.url.scheme())?;
        let is_same_server = server_of(&url) == server_of(&self.url);
        Some(Self {
            url,
            has_form: self.has_form && keeps_form,
            has_authorization: self.has_authorization && keeps_form && is_same_server,
        })
    }
}

fn server_of(url: &Uri) -> (Option<String>, u16) {
    let usual_port = if url.scheme_str() == Some("https") { 443 } else { 80 };
    (url.host().map(str::to_ascii_lowercase), url.port_u16().unwrap_or(usual_port))
}

fn joined(base: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority, path) = (base.scheme_str()?, base.authority()?, base.path());
    let has_scheme = location.split(['/', '?']).next()?.ends_with(':');
    let url = match location.as_bytes() {
        _ if has_scheme => location.contains("://").then(|| location.to_owned())?,
        [b'/', b'/', ..] => format!("{scheme}:{location}"),
        [b'/', ..] => format!("{scheme}://{authority}{location}"),
        _ => format!("{scheme}://{authority}{}/{location}", path.rsplit_once('/')?.0),
    };
    Endpoint::parse_url("Location", &url).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_follow_a_redirect_only_where_java_takes_them() {
        let first = Hop::first(Uri::from_static("https://a.test/realm/token?v=1"));
        for (status, location, expected) in [
            (307, "new?to=http://b", Some(("https://a.test/realm/new?to=http://b", true, true))),
            (307, "/new", Some(("https://a.test/new", true, true))),
            (307, "HTTPS://A.test:443/new", Some(("https://A.test:443/new", true, true))),
            (307, "https://a.test:8443/new", Some(("https://a.test:8443/new", true, false))),
            (307, "//a.test@b.test/new", Some(("https://b.test/new", true, false))),
            (302, "/new", Some(("https://a.test/new", false, false))),
            (307, "http://a.test/new", None),
            (307, "file:///etc/token", None),
            (305, "https://b.test/", None),
            (308, "/new", None),
        ] {
            let next = first.redirected(StatusCode::from_u16(status).unwrap(), location);
            let found = next.map(|it| (it.url.to_string(), it.has_form, it.has_authorization));
            let expected = expected.map(|(url, form, header)| (url.to_owned(), form, header));
            assert_eq!(found, expected, "{status} to {location}");
        }
        let go = |hop: Hop, to| hop.redirected(StatusCode::TEMPORARY_REDIRECT, to).unwrap();
        assert!(!go(go(first, "//b.test/1"), "//b.test/2").has_authorization);
    }
}
