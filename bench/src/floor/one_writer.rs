//! The second floor of a stream: one thread writes records with plain stores, and another checksums
//! and sends each full batch. It reads the clock once for a batch, and hashes no key.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::{mem, thread};

use anyhow::Result;
use kuring_bench_job::{Client, Job, Outgoing};
use kuring_core::protocol::batch::write_header;

use super::batch::Batch;
use super::socket::Socket;

/// Enough that neither thread waits for the other at each batch.
const SPARES: usize = 4;

pub(super) struct OneWriter(Mutex<Writer>);

struct Writer {
    open: Batch,
    /// An empty batch asks for all before it to be acknowledged.
    full: Sender<Batch>,
    spares: Receiver<Result<Batch>>,
}

impl Client for OneWriter {
    fn connect(job: &Job) -> Result<Self> {
        let mut socket = Socket::connect(job)?;
        let ((full, unsent), (sent, spares)) = (channel(), channel());
        (0..SPARES).for_each(|_| _ = sent.send(Ok(Batch::new())));
        thread::spawn(move || {
            unsent.iter().try_for_each(|batch| sent.send(ship(batch, &mut socket)))
        });
        Ok(Self(Mutex::new(Writer { open: Batch::new(), full, spares })))
    }

    fn version(&self) -> String {
        "blocking sockets".to_owned()
    }

    fn send(&self, record: Outgoing) -> Result<()> {
        self.send_burst([record].into_iter())
    }

    fn send_burst(&self, records: impl ExactSizeIterator<Item = Outgoing>) -> Result<()> {
        let writer = &mut *self.0.lock().expect("one thread sends");
        for record in records {
            writer.open.push(&record);
            if writer.open.is_full() {
                writer.hand_over()?;
            }
        }
        Ok(())
    }

    /// Once as many empty batches have gone round as there are, the first of them has come back.
    fn flush(&self) -> Result<()> {
        let writer = &mut *self.0.lock().expect("one thread sends");
        (0..SPARES + 2).try_for_each(|_| writer.hand_over())
    }
}

impl Writer {
    #[cold]
    fn hand_over(&mut self) -> Result<()> {
        let full = mem::replace(&mut self.open, self.spares.recv()??);
        self.open.clear();
        Ok(self.full.send(full)?)
    }
}

fn ship(mut batch: Batch, socket: &mut Socket) -> Result<Batch> {
    match batch.contents() {
        contents if contents.count == 0 => socket.await_all_but(0)?,
        contents => {
            write_header(batch.bytes(), contents, socket.sequence);
            socket.stream(batch.bytes(), contents.count)?;
        }
    }
    Ok(batch)
}
