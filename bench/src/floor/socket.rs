//! As little of Kafka's protocol as it takes to write batches to partition 0 of one topic.

use std::io::{BufReader, IoSlice, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use kuring_bench_job::{Job, PATIENCE};
use kuring_core::protocol::batch::BatchSequence;

/// The key and the version of each request. Produce has the version that kuring sends, so that
/// the broker runs the same code for both.
const PRODUCE: [i16; 2] = [0, 13];
const METADATA: [i16; 2] = [3, 12];
const INIT_PRODUCER_ID: [i16; 2] = [22, 2];

/// The correlation id and an empty list of tagged fields.
const RESPONSE_HEADER_LEN: usize = 5;
/// A Produce response has one topic with its id, and one partition with its number, before this.
const PRODUCE_ERROR_AT: usize = 1 + 16 + 1 + 4;
/// The partition, the topic and the request each end with an empty list of tagged fields.
pub(super) const AFTER_BATCH: [u8; 3] = [0; 3];
const NOT_LEADER_OR_FOLLOWER: i16 = 6;
const UNKNOWN_TOPIC_ID: i16 = 100;
const UNKNOWN_TOPIC_OR_PARTITION: i16 = 3;
/// A broker remembers the sequences of this many batches.
const IN_FLIGHT_MAX: usize = 5;

pub(super) struct Socket {
    stream: BufReader<TcpStream>,
    response: Vec<u8>,
    topic_id: [u8; 16],
    /// That of the next batch.
    pub(super) sequence: BatchSequence,
    in_flight: usize,
}

impl Socket {
    pub(super) fn connect(job: &Job) -> Result<Self> {
        ensure!(!job.bootstrap.contains(','), "a floor needs a cluster of one broker");
        let stream = TcpStream::connect(&job.bootstrap)?;
        stream.set_nodelay(true)?;
        let (stream, sequence) = (BufReader::new(stream), BatchSequence::NONE);
        let mut socket =
            Self { stream, response: Vec::new(), topic_id: [0; 16], sequence, in_flight: 0 };
        socket.topic_id = once_ready(|| socket.topic_id(&job.topics[0]))?;
        socket.sequence = once_ready(|| socket.first_sequence())?;
        Ok(socket)
    }

    /// All of a Produce request that comes before its batch.
    pub(super) fn before_batch(&self, batch_len: usize) -> Vec<u8> {
        let (no_transaction, acks, timeout_ms, list_of_one) = ([0], -1_i16, 30_000_i32, [2]);
        let body: [&[u8]; 8] = [
            &no_transaction,
            &acks.to_be_bytes(),
            &timeout_ms.to_be_bytes(),
            &list_of_one,
            &self.topic_id,
            &list_of_one,
            &0_i32.to_be_bytes(),
            &compact_len(batch_len),
        ];
        request(PRODUCE, &body, batch_len + AFTER_BATCH.len())
    }

    /// Sends a whole Produce request of `count` records, and waits until they are written.
    pub(super) fn produce(&mut self, request: &[u8], count: u32) -> Result<()> {
        let mut attempt = || {
            self.stream.get_mut().write_all(request)?;
            self.read_acknowledgement()
        };
        attempt()?.map_or_else(|| once_ready(attempt), Ok)?;
        self.advance(count);
        Ok(())
    }

    /// Sends a batch of `count` records, and waits only if five requests are in flight.
    pub(super) fn stream(&mut self, batch: &[u8], count: u32) -> Result<()> {
        let before = self.before_batch(batch.len());
        if self.sequence.sequence == 0 {
            return self.produce(&[&before, batch, &AFTER_BATCH].concat(), count);
        }
        self.await_all_but(IN_FLIGHT_MAX - 1)?;
        let mut unsent = &mut [&before, batch, &AFTER_BATCH].map(IoSlice::new)[..];
        while !unsent.is_empty() {
            let len = self.stream.get_mut().write_vectored(unsent)?;
            IoSlice::advance_slices(&mut unsent, len);
        }
        self.in_flight += 1;
        self.advance(count);
        Ok(())
    }

    pub(super) fn await_all_but(&mut self, requests: usize) -> Result<()> {
        while self.in_flight > requests {
            self.read_acknowledgement()?.context("the broker no longer leads the partition")?;
            self.in_flight -= 1;
        }
        Ok(())
    }

    fn advance(&mut self, count: u32) {
        self.sequence.sequence = self.sequence.sequence.wrapping_add_unsigned(count) & i32::MAX;
    }

    /// `None` if the broker does not lead the new topic yet.
    fn read_acknowledgement(&mut self) -> Result<Option<()>> {
        match i16::from_be_bytes(field(self.read_response()?, PRODUCE_ERROR_AT)?) {
            0 => Ok(Some(())),
            UNKNOWN_TOPIC_OR_PARTITION | NOT_LEADER_OR_FOLLOWER | UNKNOWN_TOPIC_ID => Ok(None),
            code => bail!("the broker refused a batch with error {code}"),
        }
    }

    fn ask(&mut self, api: [i16; 2], body: &[&[u8]]) -> Result<&[u8]> {
        self.stream.get_mut().write_all(&request(api, body, 0))?;
        self.read_response()
    }

    /// Returns the response's body.
    fn read_response(&mut self) -> Result<&[u8]> {
        let mut size = [0; 4];
        self.stream.read_exact(&mut size)?;
        self.response.resize(u32::from_be_bytes(size) as usize, 0);
        self.stream.read_exact(&mut self.response)?;
        self.response.get(RESPONSE_HEADER_LEN..).context("a response is too short")
    }

    fn topic_id(&mut self, topic: &str) -> Result<Option<[u8; 16]>> {
        let (name, no_id) = ([&compact_len(topic.len()), topic.as_bytes()].concat(), [0; 16]);
        let response = self.ask(METADATA, &[&[2], &no_id, &name, &[0; 4]])?;
        // The id follows the name, which spares parsing the brokers.
        let name_at = response.windows(name.len()).position(|bytes| bytes == name);
        let id = field(response, name_at.context("the metadata lacks the topic")? + name.len())?;
        Ok((id != no_id).then_some(id))
    }

    fn first_sequence(&mut self) -> Result<Option<BatchSequence>> {
        let response = self.ask(INIT_PRODUCER_ID, &[&[0], &i32::MAX.to_be_bytes(), &[0]])?;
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

/// A request in a flexible version, with correlation id 0, but for its last `rest_len` bytes.
fn request([key, version]: [i16; 2], body: &[&[u8]], rest_len: usize) -> Vec<u8> {
    let header: [&[u8]; 5] =
        [&key.to_be_bytes(), &version.to_be_bytes(), &[0; 4], b"\0\x05floor", &[0]];
    let bytes = [header.concat(), body.concat()].concat();
    [&((bytes.len() + rest_len) as u32).to_be_bytes(), &bytes[..]].concat()
}

/// A varint of the length plus one.
fn compact_len(len: usize) -> Vec<u8> {
    let (mut out, mut rest) = (Vec::new(), len + 1);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
    out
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
