//! What the application sends.

use std::fmt;

const INLINE_HEADERS: usize = 4;

/// One record, and how its outcome is to be heard.
///
/// A record borrows its key, value and headers; a send copies them once, into the batch that goes
/// on the wire. A null key or value is not the same as an empty one, and each arrives as it was
/// sent.
#[must_use = "a record does nothing until it is sent"]
pub struct Record<'a> {
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    pub(crate) headers: Headers<'a>,
    pub(crate) timestamp: Option<i64>,
    pub(crate) partition: Option<i32>,
    pub(crate) token: Option<u64>,
}

impl<'a> Record<'a> {
    /// A record with this value, a null key and no headers.
    #[inline]
    pub fn new(value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { value: Some(value.as_ref()), ..Self::tombstone() }
    }

    /// A record with a null value, which on a compacted topic deletes its key.
    #[inline]
    pub fn tombstone() -> Self {
        let headers = Headers {
            inline: [Header::null(""); INLINE_HEADERS],
            inline_count: 0,
            rest: Rest::Borrowed(&[]),
        };
        Self { key: None, value: None, headers, timestamp: None, partition: None, token: None }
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
    #[inline]
    pub fn header(mut self, key: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.headers.push(Header::new(key, value));
        self
    }

    /// Adds any number of headers without allocating, if they are the last to be added.
    #[inline]
    pub fn headers(mut self, headers: &'a [Header<'a>]) -> Self {
        match self.headers.rest {
            Rest::Borrowed([]) => self.headers.rest = Rest::Borrowed(headers),
            _ => self.headers.spill(headers),
        }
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
}

/// Shows sizes and not bytes, which may be private and may be large.
impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("key_len", &self.key.map(<[u8]>::len))
            .field("value_len", &self.value.map(<[u8]>::len))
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
}

pub(crate) struct Headers<'a> {
    inline: [Header<'a>; INLINE_HEADERS],
    inline_count: usize,
    rest: Rest<'a>,
}

/// Not a `Cow`, which would make `Record` invariant in its lifetime.
enum Rest<'a> {
    Borrowed(&'a [Header<'a>]),
    Owned(Vec<Header<'a>>),
}

impl<'a> Headers<'a> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.inline_count + self.rest().len()
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Header<'a>> {
        self.inline.iter().take(self.inline_count).chain(self.rest())
    }

    #[inline]
    fn push(&mut self, header: Header<'a>) {
        if self.inline_count < INLINE_HEADERS && self.rest().is_empty() {
            self.inline[self.inline_count] = header;
            self.inline_count += 1;
        } else {
            self.spill(&[header]);
        }
    }

    fn spill(&mut self, more: &[Header<'a>]) {
        match &mut self.rest {
            Rest::Borrowed(earlier) => self.rest = Rest::Owned([earlier, more].concat()),
            Rest::Owned(earlier) => earlier.extend_from_slice(more),
        }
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
