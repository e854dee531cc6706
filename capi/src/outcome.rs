//! An outcome as C reads it.

use std::ffi::{c_char, c_void};
use std::ptr;

use kuring::{Error, FailedRecord, Fate, Outcome};

use crate::record::{KURING_HAS_TIMESTAMP, KURING_HAS_TOKEN, kuring_header, kuring_record};
use crate::status::{kuring_status, status_of};
use crate::text::write_into;

/// Kafka's limit, and a NUL.
const TOPIC_SIZE: usize = 250;
const ERROR_SIZE: usize = 4096;
const HEADERS_RESERVED: usize = 256;
const KEY_BYTES_RESERVED: usize = 16 << 10;

/// What became of one record. Later versions may add fields at the end.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct kuring_outcome {
    /// The record's.
    pub token: u64,
    /// KURING_OK if it was written.
    pub status: kuring_status,
    /// Where it was sent.
    pub partition: i32,
    /// -1 if it failed, or with acks=0.
    pub offset: i64,
    /// As in the log, or -1 if it failed.
    pub timestamp: i64,
    /// Why it failed, cut at 4 KiB, or NULL.
    pub error: *const c_char,
    /// It failed, but may be in the log, so that sending it again could duplicate it.
    pub may_be_written: bool,
    /// The topic that it was sent to.
    pub topic: *const c_char,
    /// The record if it failed, in a form that can be sent, or NULL. It names no partition.
    pub record: *const kuring_record,
    /// Kafka's error code if it failed by a broker's answer, or 0.
    pub broker_code: i16,
    /// It failed for a cause that can pass, so sending it again may succeed.
    pub is_retriable: bool,
}

/// Hears one outcome, which is good until it returns.
pub type kuring_visitor =
    Option<unsafe extern "C" fn(context: *mut c_void, outcome: *const kuring_outcome)>;

/// The memory that a `kuring_outcome` points into. It is taken in advance, so that a poll allocates
/// nothing.
#[derive(Debug)]
pub(crate) struct Lender {
    topic: [u8; TOPIC_SIZE],
    error: Box<[u8]>,
    headers: Vec<kuring_header>,
    /// The headers' keys, each with the NUL that it lacks in the batch.
    keys: Vec<u8>,
}

// SAFETY: the pointers in `headers` are read only during the call of `lend` that wrote them.
unsafe impl Send for Lender {}

impl Lender {
    pub(crate) fn new() -> Self {
        Self {
            topic: [0; TOPIC_SIZE],
            error: vec![0; ERROR_SIZE].into(),
            headers: Vec::with_capacity(HEADERS_RESERVED),
            keys: Vec::with_capacity(KEY_BYTES_RESERVED + HEADERS_RESERVED),
        }
    }

    /// A record with no token is given 0.
    #[inline]
    pub(crate) fn lend(
        &mut self,
        token: Option<u64>,
        outcome: &Outcome<'_>,
        visit: impl FnOnce(&kuring_outcome),
    ) {
        let name = outcome.topic().as_bytes();
        let len = name.len().min(TOPIC_SIZE - 1);
        self.topic[..len].copy_from_slice(&name[..len]);
        self.topic[len] = 0;
        let written = outcome.result().ok();
        let lent = kuring_outcome {
            token: token.unwrap_or(0),
            status: kuring_status::KURING_OK,
            partition: outcome.partition(),
            offset: written.and_then(|written| written.offset()).unwrap_or(-1),
            timestamp: written.map_or(-1, |written| written.timestamp()),
            error: ptr::null(),
            may_be_written: false,
            topic: self.topic.as_ptr().cast(),
            record: ptr::null(),
            broker_code: 0,
            is_retriable: false,
        };
        let Err(error) = outcome.result() else { return visit(&lent) };
        let record = (outcome.failed_record())
            .map(|failed| convert(failed, token, &mut self.headers, &mut self.keys));
        visit(&failure(lent, error, record.as_ref(), &mut self.error));
    }
}

#[cold]
fn failure(
    lent: kuring_outcome,
    error: &Error,
    record: Option<&kuring_record>,
    text: &mut [u8],
) -> kuring_outcome {
    kuring_outcome {
        status: status_of(error),
        error: write_into(text, error),
        may_be_written: error.fate() == Some(Fate::Unknown),
        record: record.map_or(ptr::null(), ptr::from_ref),
        broker_code: error.broker_code().unwrap_or(0),
        is_retriable: error.is_retriable(),
        ..lent
    }
}

/// The result points into the batch, `headers` and `keys`.
#[cold]
fn convert(
    failed: FailedRecord<'_>,
    token: Option<u64>,
    headers: &mut Vec<kuring_header>,
    keys: &mut Vec<u8>,
) -> kuring_record {
    let parts = |bytes: Option<&[u8]>| {
        bytes.map_or((ptr::null(), 0), |bytes| (bytes.as_ptr().cast::<c_void>(), bytes.len()))
    };
    // All keys are copied before any is pointed to, since the vector may move as it grows.
    keys.clear();
    for header in failed.headers() {
        keys.extend_from_slice(header.key().as_bytes());
        keys.push(0);
    }
    let mut next_key = keys.as_ptr().cast::<c_char>();
    headers.clear();
    for header in failed.headers() {
        let (value, value_len) = parts(header.value());
        headers.push(kuring_header { key: next_key, value, value_len });
        next_key = next_key.wrapping_add(header.key().len() + 1);
    }
    let ((key, key_len), (value, value_len)) = (parts(failed.key()), parts(failed.value()));
    kuring_record {
        flags: KURING_HAS_TIMESTAMP | token.map_or(0, |_| KURING_HAS_TOKEN),
        partition: 0,
        timestamp: failed.timestamp(),
        token: token.unwrap_or(0),
        key,
        key_len,
        value,
        value_len,
        headers: headers.as_ptr(),
        header_count: headers.len(),
    }
}
