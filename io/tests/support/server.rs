//! A server on loopback that is not Kafka.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;

/// Runs `test` with the server's address, and with a count of the connections that it has taken.
/// Each of them is served on a thread of its own.
pub(crate) fn with_server(
    serve: impl Fn(TcpStream) -> io::Result<()> + Sync,
    test: impl FnOnce(&str, &AtomicU32),
) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (connections, is_over) = (AtomicU32::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            for socket in listener.incoming().flatten().take_while(|_| !is_over.load(Relaxed)) {
                connections.fetch_add(1, Relaxed);
                scope.spawn(|| drop(serve(socket)));
            }
        });
        let result = catch_unwind(AssertUnwindSafe(|| test(&address, &connections)));
        is_over.store(true, Relaxed);
        drop(TcpStream::connect(&address));
        result.unwrap();
    });
}
