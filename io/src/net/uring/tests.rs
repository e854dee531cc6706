//! Tests the setup flags for older kernels, by refusing the newer flags as those kernels do.

use std::io::{Read, Write};
use std::net::TcpListener;

use kuring_core::accumulator::Sink;
use kuring_core::base::time::Time;
use kuring_core::config::Config;
use kuring_core::sender::{Action, Sender};
use rustix::event::{PollFd, PollFlags, poll};

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn each_set_of_flags_is_tried_in_turn_and_moves_bytes_asleep_or_spinning() {
    for timeout in [Duration::ZERO, PATIENCE] {
        with_each_set_of_flags(|driver| {
            assert_eq!(exchange(driver, b"ping", |_| timeout), b"pong")
        });
    }
}

#[test]
fn a_quiet_send_that_the_socket_takes_in_parts_is_finished_without_any_other_event() {
    let request = vec![7; 16 << 20];
    with_each_set_of_flags(|driver| assert_eq!(exchange(driver, &request, |_| PATIENCE), b"pong"));
}

#[test]
fn the_doorbell_rings_for_every_event() {
    with_each_set_of_flags(|mut driver| {
        let doorbell = driver.doorbell().unwrap().descriptor;
        let sleep_outside = |driver: &mut UringDriver| {
            if driver.arm().unwrap() {
                let mut doorbells = [PollFd::new(&doorbell, PollFlags::IN)];
                let ready = poll(&mut doorbells, Some(&PATIENCE.try_into().unwrap()));
                assert_ne!(ready, Ok(0), "the doorbell did not ring");
            }
            Duration::ZERO
        };
        assert_eq!(exchange(driver, b"ping", sleep_outside), b"pong");
    });
}

fn with_each_set_of_flags(case: impl Fn(UringDriver)) {
    for unknown in 0..3 {
        let mut attempts = 0;
        let ring = best_ring(|flags| {
            attempts += 1;
            let too_new = || Err(io::Error::from_raw_os_error(libc::EINVAL));
            if attempts <= unknown { too_new() } else { flags.build(QUEUE_ENTRIES) }
        });
        assert!(attempts > unknown);
        match ring.and_then(|ring| UringDriver::with_ring(ring, SocketOptions::default())) {
            Ok(driver) => case(driver),
            Err(refusal) => {
                assert!(std::env::var_os("KURING_REQUIRE_IO_URING").is_none(), "{refusal}");
                // Unlike `eprintln!`, this is not captured by the test harness.
                writeln!(io::stderr(), "NOTE: no ring can be tried here: {refusal}").unwrap();
            }
        }
    }
}

/// Sends to a server on loopback, and returns its answer. `before_poll` gives each poll's timeout.
fn exchange(
    mut driver: UringDriver,
    request: &[u8],
    before_poll: impl Fn(&mut UringDriver) -> Duration,
) -> Vec<u8> {
    let len = request.len();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (id, address) = first_connection(listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept()?;
        socket.read_exact(&mut vec![0; len])?;
        socket.write_all(b"pong")
    });
    driver.connect(id, address, "").unwrap();
    let (began, mut answer) = (Instant::now(), Vec::new());
    while answer.len() < 4 && began.elapsed() < PATIENCE {
        let mut has_connected = false;
        let mut handle = |_, event: Event<'_>| match event {
            Event::Connected => has_connected = true,
            Event::Received(bytes) => answer.extend_from_slice(bytes),
            Event::Sent(_) | Event::Released | Event::Disconnected(_) => {}
        };
        let timeout = before_poll(&mut driver);
        driver.poll(timeout, &mut handle).unwrap();
        if has_connected {
            let mut frame = Frame::default();
            frame.refill().extend_from_slice(request);
            driver.send_quietly(id, frame).unwrap();
        }
    }
    answer
}

/// Gets a connection id from a sender, since nothing else can make one.
fn first_connection(server: SocketAddr) -> (ConnectionId, SocketAddr) {
    let config = Config::parse(&[("bootstrap.servers", server.to_string())]).unwrap();
    let mut sender = Sender::new(config, Sink::None, None, Box::new(|| ()), 1).unwrap();
    sender.handle_turn(Time::ZERO);
    match sender.poll_action() {
        Some(Action::Connect(id, address)) => (id, address),
        other => panic!("{other:?}"),
    }
}
