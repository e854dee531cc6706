//! Ports on which something other than Kafka listens.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::support::*;

/// What a server does with a connection.
type Manner = fn(TcpStream) -> io::Result<()>;

fn assert_diagnosis(driver: Driver, manner: Manner, phrases: &[&str]) {
    assert_diagnosed_as(ErrorKind::TimedOut, driver, manner, phrases);
}

fn assert_diagnosed_as(kind: ErrorKind, driver: Driver, manner: Manner, phrases: &[&str]) {
    with_server(manner, |address, _| {
        let producer = driver.producer(address, &[("max.block.ms", "150")]);
        let topic = producer.topic("orders").unwrap();
        let not_ready = || topic.ready(MOMENT).unwrap_err();
        wait_until(phrases[0], || not_ready().to_string().contains(phrases[0]));
        for error in [not_ready(), topic.send(Record::new("")).unwrap_err()] {
            assert_error(&error, kind, &[phrases, &[address]].concat());
        }
        producer.close(PATIENCE).unwrap();
    });
}

/// Answers the first request with `bytes`, and stays until the client leaves.
fn answer(mut socket: TcpStream, bytes: &[u8]) -> io::Result<()> {
    socket.read_exact(&mut [0; 4])?;
    socket.write_all(bytes)?;
    io::copy(&mut socket, &mut io::sink()).map(drop)
}

#[apply(over_both_drivers)]
fn a_web_server(driver: Driver) {
    let manner = |socket| answer(socket, b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n");
    assert_diagnosis(driver, manner, &["not a Kafka broker", "HTTP/1.1 400"]);
}

#[apply(over_both_drivers)]
fn a_tls_listener(driver: Driver) {
    let manner = |socket| answer(socket, &[21, 3, 3, 0, 2, 2, 80]);
    assert_diagnosed_as(
        ErrorKind::Authentication,
        driver,
        manner,
        &["answered in TLS", "security.protocol"],
    );
}

#[apply(over_both_drivers)]
fn a_silent_server(driver: Driver) {
    assert_diagnosis(driver, |socket| answer(socket, b""), &["has not answered as a Kafka broker"]);
}

#[apply(over_both_drivers)]
fn a_server_that_hangs_up(driver: Driver) {
    assert_diagnosis(driver, |_| Ok(()), &["closed the connection", "may not be a Kafka broker"]);
}

#[apply(over_both_drivers)]
fn an_echo_server(driver: Driver) {
    let manner = |socket: TcpStream| io::copy(&mut &socket, &mut &socket).map(drop);
    assert_diagnosis(driver, manner, &["not a Kafka broker"]);
}

#[apply(over_both_drivers)]
fn a_server_that_claims_a_huge_answer(driver: Driver) {
    let manner = |socket| answer(socket, &[0x7f, 0xff, 0xff, 0xff, 0, 0, 0, 0]);
    assert_diagnosis(driver, manner, &["not a Kafka broker"]);
}

#[apply(over_both_drivers)]
fn a_silent_connection_is_replaced_after_the_setup_timeout(driver: Driver) {
    let silent: Manner = |socket| answer(socket, b"");
    with_server(silent, |address, connections| {
        let settings =
            [("socket.connection.setup.timeout.ms", "50"), ("request.timeout.ms", "100000")];
        let began = Instant::now();
        let _producer = driver.producer(address, &settings);
        wait_until("it has tried three times", || connections.load(Relaxed) >= 3);
        assert!(began.elapsed().as_millis() >= (50 + 100) * 4 / 5);
    });
}

#[apply(over_both_drivers)]
fn reconnects_back_off(driver: Driver) {
    let hanging_up: Manner = |_| Ok(());
    with_server(hanging_up, |address, connections| {
        let began = Instant::now();
        let _producer = driver.producer(address, &[]);
        wait_until("it has tried four times", || connections.load(Relaxed) >= 4);
        assert!(began.elapsed().as_millis() >= (50 + 100 + 200) * 4 / 5);
    });
}

#[cfg(feature = "tls")]
#[apply(over_both_drivers)]
fn what_a_tls_client_meets_there(driver: Driver) {
    let manners: [(Manner, &str); 3] = [
        (|socket| answer(socket, b"HTTP/1.1 400 Bad Request\r\n\r\n"), "did not answer in TLS"),
        (|socket| answer(socket, b""), "has not answered"),
        (|_| Ok(()), "in the TLS handshake"),
    ];
    // Any authority will do, since no server gets as far as a certificate.
    let ca = "-----BEGIN CERTIFICATE-----
MIIBCzCBvqADAgECAhQUNdYWOU80BriHiE1psSmQWOkW9jAFBgMrZXAwDDEKMAgG
A1UEAwwBYTAeFw0yNjEyMjYwOTE0MTlaFw0yNjEyMjcwOTE0MTlaMAwxCjAIBgNV
BAMMAWEwKjAFBgMrZXADIQATOwevPqv3076xcDyKqSb2dqM8TNuhRlK2Wwq0/Gub
p6MyMDAwDwYDVR0TAQH/BAUwAwEB/zAdBgNVHQ4EFgQU19dhU3G8jrtJ4GL2Tsi1
wM2RMzUwBQYDK2VwA0EANIKvZuys4IenKRtf6JQKe6MQ1T1InffGSvToq6tgCbra
a7oNpVVhDAZDUUzI6g2AiIXHNfUCXLDMwSAwK4wfBQ==
-----END CERTIFICATE-----";
    for (manner, phrase) in manners {
        with_server(manner, |address, _| {
            let producer =
                driver.producer(address, &[("security.protocol", "SSL"), ("ssl.ca.pem", ca)]);
            let topic = producer.topic("orders").unwrap();
            wait_until(phrase, || topic.ready(MOMENT).unwrap_err().to_string().contains(phrase));
            producer.close(PATIENCE).unwrap();
        });
    }
}
