//! The floor of a round trip: one finished request of one record is written, and its answer read.

use std::sync::Mutex;

use anyhow::Result;
use kuring_bench_job::{Client, Job, Outgoing};
use kuring_core::protocol::batch::write_header;

use super::batch::Batch;
use super::socket::{AFTER_BATCH, Socket};

pub(super) struct RoundTrip(Mutex<Producing>);

struct Producing {
    socket: Socket,
    batch: Batch,
    /// It has the job's first record, and is empty before that.
    request: Vec<u8>,
}

impl Client for RoundTrip {
    fn connect(job: &Job) -> Result<Self> {
        let socket = Socket::connect(job)?;
        Ok(Self(Mutex::new(Producing { socket, batch: Batch::new(), request: Vec::new() })))
    }

    fn version(&self) -> String {
        "blocking sockets".to_owned()
    }

    fn send(&self, record: Outgoing) -> Result<()> {
        self.send_and_wait(record)
    }

    fn send_and_wait(&self, record: Outgoing) -> Result<()> {
        let Producing { socket, batch, request } = &mut *self.0.lock().expect("one thread sends");
        if request.is_empty() {
            batch.push(&record);
            let before = socket.before_batch(batch.bytes().len());
            *request = [&before, &*batch.bytes(), &AFTER_BATCH].concat();
        }
        let end = request.len() - AFTER_BATCH.len();
        write_header(
            &mut request[end - batch.bytes().len()..end],
            batch.contents(),
            socket.sequence,
        );
        socket.produce(request, 1)
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }
}
