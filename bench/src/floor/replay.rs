//! The first floor of a stream: one finished request, sent again and again. All that is left is the
//! kernel's copy. Only the sequence changes, and the CRC is mended without reading the records.

use std::sync::Mutex;

use anyhow::Result;
use crc_fast::CrcAlgorithm::Crc32Iscsi;
use crc_fast::{checksum, checksum_combine};
use kuring_bench_job::{Client, Job, Outgoing};
use kuring_core::protocol::batch::{HEADER_LEN, write_header};

use super::batch::Batch;
use super::socket::Socket;

/// The CRC covers all of the batch that follows it.
const CRC_AT: usize = 17;
const SEQUENCE_AT: usize = 53;

pub(super) struct Replay(Mutex<Replaying>);

struct Replaying {
    socket: Socket,
    batch: Batch,
    /// The job's first record, which fills that batch, and the CRC of its records.
    first: Option<(Outgoing, u64)>,
    unsent: u32,
}

impl Client for Replay {
    fn connect(job: &Job) -> Result<Self> {
        let socket = Socket::connect(job)?;
        Ok(Self(Mutex::new(Replaying { socket, batch: Batch::new(), first: None, unsent: 0 })))
    }

    fn version(&self) -> String {
        "blocking sockets".to_owned()
    }

    fn send(&self, record: Outgoing) -> Result<()> {
        self.send_burst([record].into_iter())
    }

    fn send_burst(&self, mut records: impl ExactSizeIterator<Item = Outgoing>) -> Result<()> {
        let Replaying { socket, batch, first, unsent } =
            &mut *self.0.lock().expect("one thread sends");
        *unsent += records.len() as u32;
        let (_, records_crc) = *first.get_or_insert_with(|| {
            let record = records.next().expect("a burst has a record");
            while !batch.is_full() {
                batch.push(&record);
            }
            let contents = batch.contents();
            write_header(batch.bytes(), contents, socket.sequence);
            (record, checksum(Crc32Iscsi, &batch.bytes()[HEADER_LEN..]))
        });
        let (count, bytes) = (batch.contents().count, batch.bytes());
        while *unsent >= count {
            bytes[SEQUENCE_AT..][..4].copy_from_slice(&socket.sequence.sequence.to_be_bytes());
            let header_crc = checksum(Crc32Iscsi, &bytes[CRC_AT + 4..HEADER_LEN]);
            let records_len = (bytes.len() - HEADER_LEN) as u64;
            let crc = checksum_combine(Crc32Iscsi, header_crc, records_crc, records_len) as u32;
            bytes[CRC_AT..][..4].copy_from_slice(&crc.to_be_bytes());
            socket.stream(bytes, count)?;
            *unsent -= count;
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        let Replaying { socket, first, unsent, .. } =
            &mut *self.0.lock().expect("one thread sends");
        if let (Some((record, _)), count @ 1..) = (*first, std::mem::take(unsent)) {
            let mut rest = Batch::new();
            (0..count).for_each(|_| rest.push(&record));
            let contents = rest.contents();
            write_header(rest.bytes(), contents, socket.sequence);
            socket.stream(rest.bytes(), count)?;
        }
        socket.await_all_but(0)
    }
}
