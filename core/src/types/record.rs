//! A record and its headers, as the application builds them for a send.

use std::cell::Cell;
use std::fmt;

use crate::types::in_place::{Fill, InPlace};
use crate::types::outcome::{Outcome, QueueId, RecordInfo};

/// A record holds this many headers without allocating. It is passed by value and must stay small.
const INLINE_HEADERS: usize = 4;

/// One record, and how its outcome is to be reported.
///
/// A record borrows its key, value and headers; a send copies them once, into the batch that goes
/// on the wire. A null key or value is not the same as an empty one, and each arrives as it was
/// sent.
///
/// ```
/// # use kuring_core::types::record::{Header, Record};
/// let order = Record::new("paid").key("order-7").header("origin", "checkout");
/// let deletion = Record::tombstone().key("order-7");
///
/// let (head, body) = (&[1, 0][..], &b"payload"[..]);
/// let (pieces, headers) = ([head, body], [Header::null("retry")]);
/// let framed = Record::from_pieces(&pieces).headers(&headers).partition(3);
/// ```
#[must_use = "a record does nothing until it is sent"]
pub struct Record<'a, W: ?Sized = ()> {
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Value<'a>,
    pub(crate) headers: Headers<'a>,
    pub(crate) timestamp: Option<i64>,
    pub(crate) partition: Option<i32>,
    pub(crate) token: Option<u64>,
    /// Where the token goes. Each send sets it to that of its handle.
    pub(crate) queue: Cell<QueueId>,
    /// A send only borrows the record, so that it can return a refused one. It moves the callback
    /// out of this cell when it accepts the record.
    pub(crate) callback: Cell<Option<Box<Callback>>>,
    pub(crate) has_callback: bool,
    pub(crate) writer: W,
}

/// A record with its writer's type erased, so that the send path is compiled only once.
pub type AnyRecord<'a> = Record<'a, dyn Fill + 'a>;

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Null,
    Bytes(&'a [u8]),
    Pieces(&'a [&'a [u8]]),
    /// The record's writer will fill in this many bytes.
    InPlace(usize),
}

pub(crate) struct Callback {
    pub(crate) call: Box<dyn FnOnce(&Outcome<'_>) + Send>,
    pub(crate) token: Option<u64>,
    /// Where the token goes, while a tag in a buffer file has no room to say so.
    pub(crate) queue: QueueId,
    /// It is not only the interceptors', so a failure that it is given counts as heard.
    pub(crate) is_the_applications: bool,
}

/// Gives `record` a callback. Interceptors watch every record, so they do not count as hearing it.
pub fn with_callback<'a, W>(
    mut record: Record<'a, W>,
    is_the_applications: bool,
    call: impl FnOnce(&Outcome<'_>) + Send + 'static,
) -> Record<'a, W> {
    let callback =
        Callback { call: Box::new(call), token: None, queue: QueueId::OWN, is_the_applications };
    record.callback.set(Some(Box::new(callback)));
    record.has_callback = true;
    record
}

/// Has the record's token, if it has one, reported to `queue`.
#[inline(always)]
pub fn address<W: ?Sized>(record: &Record<'_, W>, queue: QueueId) {
    if record.token.is_some() {
        record.queue.set(queue);
    }
}

/// Whether a record that has been accepted has anything to drop. The send has taken its callback and
/// its closure, so it seldom has, and forgetting it spares a call.
#[inline(always)]
pub fn owns_memory<W>(accepted: &Record<'_, W>) -> bool {
    accepted.headers.are_owned()
}

impl fmt::Debug for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Callback").field("token", &self.token).finish_non_exhaustive()
    }
}

impl<'a> Record<'a> {
    /// A record with this value, a null key and no headers.
    #[inline]
    pub fn new(value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::with(Value::Bytes(value.as_ref()), ())
    }

    /// A record whose value is these pieces, one after another, without joining them first.
    #[inline]
    pub fn from_pieces(pieces: &'a [&'a [u8]]) -> Self {
        Self::with(Value::Pieces(pieces), ())
    }

    /// A record with a null value, which on a compacted topic deletes its key.
    #[inline]
    pub fn tombstone() -> Self {
        Self::with(Value::Null, ())
    }
}

impl<F: FnOnce(&mut [u8]) -> bool> Record<'_, InPlace<F>> {
    /// A record whose value `write` puts straight into the batch, with no copy at all.
    ///
    /// The send calls `write` with exactly `len` zeroed bytes, once it has found room. Keep it
    /// short: no batch of that partition can leave while it runs. If it returns `false` the record
    /// is withdrawn, and the send fails with
    /// [`Withdrawn`](crate::types::error::ErrorKind::Withdrawn). If it panics the record is
    /// withdrawn and the panic goes on. Its neighbours are not affected.
    ///
    /// ```
    /// # use kuring_core::types::record::Record;
    /// let price = 10_150_u64;
    /// let tick = Record::in_place(8, |value| {
    ///     value.copy_from_slice(&price.to_be_bytes());
    ///     true
    /// });
    /// ```
    #[inline]
    pub fn in_place(len: usize, write: F) -> Self {
        Self::with(Value::InPlace(len), InPlace::new(write))
    }
}

impl<'a, W> Record<'a, W> {
    #[inline(always)]
    fn with(value: Value<'a>, writer: W) -> Self {
        Self {
            key: None,
            value,
            headers: Headers::default(),
            timestamp: None,
            partition: None,
            token: None,
            queue: Cell::new(QueueId::OWN),
            callback: Cell::new(None),
            has_callback: false,
            writer,
        }
    }

    /// Sets the key. It chooses the partition as in the Java client, by its murmur2 hash.
    #[inline]
    pub fn key(mut self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.key = Some(key.as_ref());
        self
    }

    /// Adds a header. Headers keep their order, and a key may repeat.
    ///
    /// The first four are held in the record itself. A fifth allocates, which
    /// [`headers`](Self::headers) avoids.
    #[inline(always)]
    pub fn header(mut self, key: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.headers.push(Header::new(key, value));
        self
    }

    /// The same for a header whose value is null.
    #[inline(always)]
    pub fn null_header(mut self, key: &'a str) -> Self {
        self.headers.push(Header::null(key));
        self
    }

    /// Adds any number of headers without allocating, if they are the last to be added.
    #[inline(always)]
    pub fn headers(mut self, headers: &'a [Header<'a>]) -> Self {
        self.headers.extend(headers);
        self
    }

    /// Sets the timestamp, in milliseconds since the Unix epoch. The default is the time of the
    /// send. A negative one is refused by the send.
    #[inline]
    pub fn timestamp(mut self, unix_millis: i64) -> Self {
        self.timestamp = Some(unix_millis);
        self
    }

    /// Chooses the partition, whatever the key.
    #[inline]
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// Asks for the outcome to be reported with `token`, to the producer's listener or to its
    /// polled queue. This does not allocate. A producer with neither refuses the record.
    #[inline]
    pub fn token(mut self, token: u64) -> Self {
        self.token = Some(token);
        self
    }

    /// Calls `callback` with the record's outcome, if the send accepts the record. This allocates;
    /// a [`token`](Self::token) does not.
    ///
    /// It runs on the sender thread under the same rules as a listener, in order within a
    /// partition. A later callback replaces an earlier one.
    pub fn on_delivery(self, callback: impl FnOnce(&Outcome<'_>) + Send + 'static) -> Self {
        with_callback(self, true, callback)
    }
}

impl<W: ?Sized> Record<'_, W> {
    /// Whether its batch must store a token or a callback for it, in a delivery tag.
    #[inline(always)]
    pub(crate) fn needs_tag(&self) -> bool {
        self.token.is_some() || self.has_callback
    }

    /// A length that no request could carry saturates, and is then refused as too large.
    #[inline(always)]
    pub(crate) fn value_len(&self) -> Option<usize> {
        const LEN_MAX: usize = usize::MAX / 4;
        match self.value {
            Value::Bytes(bytes) => Some(bytes.len()),
            Value::Null => None,
            Value::Pieces(pieces) => {
                Some(pieces.iter().fold(0, |len, piece| (len + piece.len()).min(LEN_MAX)))
            }
            Value::InPlace(len) => Some(len.min(LEN_MAX)),
        }
    }

    #[inline(always)]
    pub(crate) fn info(&self, timestamp: i64) -> RecordInfo {
        let key_len = self.key.map_or(-1, |key| key.len() as i32);
        RecordInfo { timestamp, key_len, value_len: self.value_len().map_or(-1, |len| len as i32) }
    }

    /// The same as its delivery tag stores it.
    #[inline(always)]
    pub(crate) fn tag_info(&self, timestamp: i64) -> RecordInfo {
        self.info(timestamp).naming(self.queue.get())
    }
}

/// Shows sizes and not bytes, which may be private and may be large.
impl<W: ?Sized> fmt::Debug for Record<'_, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("key_len", &self.key.map(<[u8]>::len))
            .field("value_len", &self.value_len())
            .field("headers", &self.headers.len())
            .field("timestamp", &self.timestamp)
            .field("partition", &self.partition)
            .field("token", &self.token)
            .finish()
    }
}

/// A header, for [`Record::headers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub(crate) key: &'a str,
    pub(crate) value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    /// A header with a value, which may be empty.
    #[inline]
    pub fn new(key: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { key, value: Some(value.as_ref()) }
    }

    /// A header whose value is null.
    #[inline]
    pub const fn null(key: &'a str) -> Self {
        Self { key, value: None }
    }

    /// The key.
    pub fn key(&self) -> &'a str {
        self.key
    }

    /// The value, unless it is null.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.value
    }
}

/// A record's headers, in order.
#[derive(Debug)]
pub struct Headers<'a> {
    /// `None` until there is one, so that making a record does not have to fill them all.
    inline: Option<[Header<'a>; INLINE_HEADERS]>,
    inline_count: usize,
    rest: Rest<'a>,
}

/// The headers after the inline ones. A `Cow` would make `Record` invariant in its lifetime.
#[derive(Debug)]
enum Rest<'a> {
    Borrowed(&'a [Header<'a>]),
    Owned(Vec<Header<'a>>),
}

impl<'a> Rest<'a> {
    /// It can fail only as allocating can. The ABI says that it does not unwind, so a caller has no
    /// cleanup that needs the address of its record, which would then be copied at each step.
    #[cold]
    #[expect(improper_ctypes_definitions, reason = "only Rust calls it")]
    extern "C" fn followed_by(self, more: &[Header<'a>]) -> Self {
        let mut all = match self {
            Self::Borrowed(earlier) => earlier.to_vec(),
            Self::Owned(earlier) => earlier,
        };
        all.extend_from_slice(more);
        Self::Owned(all)
    }
}

/// A constant would be copied whole, unused inline headers included.
impl Default for Headers<'_> {
    #[inline(always)]
    fn default() -> Self {
        Self { inline: None, inline_count: 0, rest: Rest::Borrowed(&[]) }
    }
}

impl<'a> Headers<'a> {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.inline_count == 0 && matches!(self.rest, Rest::Borrowed([]))
    }

    #[inline(always)]
    pub(crate) fn are_owned(&self) -> bool {
        matches!(self.rest, Rest::Owned(_))
    }

    pub(crate) fn len(&self) -> usize {
        self.inline_count + self.rest().len()
    }

    /// The headers, in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &Header<'a>> {
        let [inline, rest] = self.parts();
        inline.iter().chain(rest)
    }

    /// The same as two slices, for loops that must be tight.
    #[inline(always)]
    pub(crate) fn parts(&self) -> [&[Header<'a>]; 2] {
        [self.inline.as_ref().map_or(&[], |inline| &inline[..self.inline_count]), self.rest()]
    }

    /// Adds a header at the end.
    #[inline(always)]
    pub fn push(&mut self, header: Header<'a>) {
        if self.inline_count == INLINE_HEADERS || !matches!(self.rest, Rest::Borrowed([])) {
            return self.spill(&[header]);
        }
        // An index that varies would keep the record in memory, where each step of its building copies it.
        self.inline = Some(match (self.inline, self.inline_count) {
            (Some([a, ..]), 1) => [a, header, header, header],
            (Some([a, b, ..]), 2) => [a, b, header, header],
            (Some([a, b, c, _]), _) => [a, b, c, header],
            (None, _) => [header; INLINE_HEADERS],
        });
        self.inline_count += 1;
    }

    /// Adds headers at the end. They are borrowed, and are copied only if more are added later.
    #[inline(always)]
    pub fn extend(&mut self, headers: &'a [Header<'a>]) {
        match self.rest {
            Rest::Borrowed([]) => self.rest = Rest::Borrowed(headers),
            _ => self.spill(headers),
        }
    }

    #[inline(always)]
    fn spill(&mut self, more: &[Header<'a>]) {
        let rest = std::mem::replace(&mut self.rest, Rest::Borrowed(&[]));
        self.rest = rest.followed_by(more);
    }

    #[inline]
    fn rest(&self) -> &[Header<'a>] {
        match &self.rest {
            Rest::Borrowed(headers) => headers,
            Rest::Owned(headers) => headers,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_keep_their_order_however_they_are_added() {
        let keys = |record: Record| record.headers.iter().map(|h| h.key).collect::<String>();
        let pair = [Header::null("x"), Header::new("y", "")];
        let six =
            ["a", "b", "c", "d", "e", "f"].iter().fold(Record::new(""), |r, k| r.header(k, ""));
        assert_eq!(keys(six.headers(&pair)), "abcdefxy");
        assert_eq!(keys(Record::new("").header("a", "").headers(&pair).header("b", "")), "axyb");
        assert_eq!(keys(Record::new("").headers(&pair).headers(&pair)), "xyxy");
    }
}
