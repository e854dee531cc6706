//! An OAuth token endpoint on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use crate::case::*;

/// The status, with any headers, and the body.
pub(crate) type Answer = (&'static str, String);

/// Runs `test` with an endpoint's URL, and the requests that it has had.
pub(crate) fn with_endpoint(
    tls: Option<Arc<ServerConfig>>,
    answer: impl Fn() -> Answer + Sync,
    test: impl FnOnce(&str, &Mutex<Vec<String>>),
) {
    let requests = Mutex::default();
    let serve = |socket| match tls.clone().map(|tls| ServerConnection::new(tls).unwrap()) {
        Some(session) => serve(StreamOwned::new(session, socket), &answer, &requests),
        None => serve(socket, &answer, &requests),
    };
    let scheme = if tls.is_some() { "https" } else { "http" };
    with_server(serve, |address, _| test(&format!("{scheme}://{address}/token"), &requests));
}

/// It shows the certificate `name`, and may demand one that the cluster's authority has issued.
pub(crate) fn https(case: &Case, name: &str, is_mutual: bool) -> Option<Arc<ServerConfig>> {
    let certificate =
        |name| CertificateDer::from_pem_file(case.path(&format!("{name}.crt"))).unwrap();
    let key = PrivateKeyDer::from_pem_file(case.path(&format!("{name}.key"))).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(certificate("ca")).unwrap();
    let verifier = match is_mutual {
        true => WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .unwrap(),
        false => WebPkiClientVerifier::no_client_auth(),
    };
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![certificate(name)], key);
    Some(config.unwrap().into())
}

/// The value of a request's header.
pub(crate) fn header<'a>(request: &'a str, name: &str) -> Option<&'a str> {
    let mut headers = request.lines().filter_map(|line| line.split_once(": "));
    headers.find(|(given, _)| given.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

fn serve(
    socket: impl Read + Write,
    answer: impl Fn() -> Answer,
    requests: &Mutex<Vec<String>>,
) -> io::Result<()> {
    let (mut socket, mut request) = (BufReader::new(socket), String::new());
    while socket.read_line(&mut request)? > 2 {}
    let len = header(&request, "content-length").map_or(0, |len| len.parse().unwrap());
    socket.by_ref().take(len).read_to_string(&mut request)?;
    requests.lock().unwrap().push(request);
    let (status, body) = answer();
    let headers = "Connection: close\r\nContent-Type: application/json\r\nContent-Length";
    write!(socket.get_mut(), "HTTP/1.1 {status}\r\n{headers}: {}\r\n\r\n{body}", body.len())?;
    socket.get_mut().flush()
}
