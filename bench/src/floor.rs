//! The least that a round trip can cost: a blocking socket, on which one finished Produce request
//! is written and its answer read.
//!
//! It is no client. It knows one broker and one partition, and sends the same record every time.
//! Only the sequence and the CRC change, since the broker must do what it does for the others.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use kuring::Record;
use kuring_bench_job::{Client, Job, Outgoing, PATIENCE, Pool};
use kuring_core::encoding::record::Measured;
use kuring_core::protocol::batch::{BatchSequence, Contents, HEADER_LEN, write_header};

/// The key and the version of each request. Produce has the version that kuring sends, so that
/// the broker runs the same code for both.
const PRODUCE: [i16; 2] = [0, 13];
const METADATA: [i16; 2] = [3, 12];
const INIT_PRODUCER_ID: [i16; 2] = [22, 2];

/// The size, the correlation id and an empty list of tagged fields.
const RESPONSE_HEADER_LEN: usize = 9;
/// A Produce response has one topic with its id, and one partition with its number, before this.
const PRODUCE_ERROR_AT: usize = 1 + 16 + 1 + 4;
/// The partition, the topic and the request each end with an empty list of tagged fields.
const AFTER_BATCH: [u8; 3] = [0; 3];
const NOT_LEADER_OR_FOLLOWER: i16 = 6;
const UNKNOWN_TOPIC_ID: i16 = 100;

pub(crate) struct Floor(Mutex<Producing>);

struct Producing {
    socket: Socket,
    request: Vec<u8>,
    batch_at: usize,
    contents: Contents,
    sequence: BatchSequence,
}

impl Client for Floor {
    fn connect(job: &Job) -> Result<Self> {
        ensure!(!job.bootstrap.contains(','), "the floor needs a cluster of one broker");
        let stream = TcpStream::connect(&job.bootstrap)?;
        stream.set_nodelay(true)?;
        let mut socket = Socket { stream, response: vec![0; 4096] };
        let topic_id = once_ready(|| socket.topic_id(&job.topics[0]))?;
        let sequence = once_ready(|| socket.first_sequence())?;

        let now = UNIX_EPOCH.elapsed()?.as_millis() as i64;
        let pool = Pool::with_len(1, job.value_len);
        let record = Record::new(pool.value(0));
        let measured = Measured::new(&record, now);
        let place = measured.place(0, now);
        let mut batch = vec![0; HEADER_LEN + place.size()];
        measured.write(place, &mut batch[HEADER_LEN..]);

        let (no_transaction, acks, timeout_ms, list_of_one) = ([0], -1_i16, 30_000_i32, [2]);
        let request = request(
            PRODUCE,
            &[
                &no_transaction,
                &acks.to_be_bytes(),
                &timeout_ms.to_be_bytes(),
                &list_of_one,
                &topic_id,
                &list_of_one,
                &0_i32.to_be_bytes(),
                &compact(&batch),
                &AFTER_BATCH,
            ],
        );
        let batch_at = request.len() - AFTER_BATCH.len() - batch.len();
        let contents = Contents { count: 1, base_timestamp: now, max_timestamp: now };
        Ok(Self(Mutex::new(Producing { socket, request, batch_at, contents, sequence })))
    }

    fn version(&self) -> String {
        "one write and one read of a blocking socket".to_owned()
    }

    fn send(&self, _: Outgoing) -> Result<()> {
        bail!("the floor sends one record at a time")
    }

    fn send_heard(&self, outgoing: Outgoing) -> Result<()> {
        self.send(outgoing)
    }

    fn send_and_wait(&self, _: Outgoing) -> Result<()> {
        let mut producing = self.0.lock().expect("only one thread sends");
        match producing.produce()? {
            Some(()) => Ok(()),
            None => once_ready(|| producing.produce()),
        }
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }
}

impl Producing {
    /// `None` if the broker does not lead the new topic yet.
    fn produce(&mut self) -> Result<Option<()>> {
        let batch = self.batch_at..self.request.len() - AFTER_BATCH.len();
        write_header(&mut self.request[batch], self.contents, self.sequence);
        match i16::from_be_bytes(field(self.socket.ask(&self.request)?, PRODUCE_ERROR_AT)?) {
            0 => self.sequence.sequence += 1,
            NOT_LEADER_OR_FOLLOWER | UNKNOWN_TOPIC_ID => return Ok(None),
            code => bail!("the broker refused the record with error {code}"),
        }
        Ok(Some(()))
    }
}

struct Socket {
    stream: TcpStream,
    response: Vec<u8>,
}

impl Socket {
    /// Returns the response's body.
    fn ask(&mut self, request: &[u8]) -> Result<&[u8]> {
        self.stream.write_all(request)?;
        let mut len = 0;
        while len < RESPONSE_HEADER_LEN
            || len < 4 + u32::from_be_bytes(field(&self.response, 0)?) as usize
        {
            let read = self.stream.read(&mut self.response[len..])?;
            ensure!(read > 0, "the broker closed the connection, or its response is too long");
            len += read;
        }
        Ok(&self.response[RESPONSE_HEADER_LEN..len])
    }

    fn topic_id(&mut self, topic: &str) -> Result<Option<[u8; 16]>> {
        let (name, no_id) = (compact(topic.as_bytes()), [0; 16]);
        let response = self.ask(&request(METADATA, &[&[2], &no_id, &name, &[0; 4]]))?;
        // The id follows the name, which spares parsing the brokers.
        let name_at = response.windows(name.len()).position(|bytes| bytes == name);
        let id = field(response, name_at.context("the metadata lacks the topic")? + name.len())?;
        Ok((id != no_id).then_some(id))
    }

    fn first_sequence(&mut self) -> Result<Option<BatchSequence>> {
        let response =
            self.ask(&request(INIT_PRODUCER_ID, &[&[0], &i32::MAX.to_be_bytes(), &[0]]))?;
        let error = i16::from_be_bytes(field(response, 4)?);
        let producer_id = i64::from_be_bytes(field(response, 6)?);
        let epoch = i16::from_be_bytes(field(response, 14)?);
        Ok((error == 0).then_some(BatchSequence {
            producer_id,
            epoch,
            sequence: 0,
            transactional: false,
        }))
    }
}

/// A whole request in a flexible version, with correlation id 0.
fn request([key, version]: [i16; 2], body: &[&[u8]]) -> Vec<u8> {
    let header: [&[u8]; 5] =
        [&key.to_be_bytes(), &version.to_be_bytes(), &[0; 4], b"\0\x05floor", &[0]];
    let bytes = [header.concat(), body.concat()].concat();
    [&(bytes.len() as u32).to_be_bytes(), &bytes[..]].concat()
}

/// The bytes after a varint of their length plus one.
fn compact(bytes: &[u8]) -> Vec<u8> {
    let (mut out, mut rest) = (Vec::new(), bytes.len() + 1);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    [&out, &[rest as u8][..], bytes].concat()
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N]> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().context("a response is too short")
}

/// A new broker or topic refuses requests for a moment.
fn once_ready<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        ensure!(Instant::now() < deadline, "the broker was not ready after {PATIENCE:?}");
        thread::sleep(Duration::from_millis(20));
    }
}
