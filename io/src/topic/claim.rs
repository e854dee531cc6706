//! Claims: room in a batch for a value whose length is known only once it is written.

use std::fmt;
use std::ops::{Deref, DerefMut};

use kuring_core::accumulator::{Claimed, Pass};
use kuring_core::types::error::{Error, ErrorKind, Failure};
use kuring_core::types::record::{Record, address};

use super::{Topic, TrySendError};
use crate::delivery::Delivery;
use crate::sys::clock::ThisThread;

/// Room in a batch for one record's value. Made by [`Topic::claim`] or [`Topic::try_claim`], and
/// dereferences to the bytes.
///
/// **The bytes are not cleared**, and may hold earlier records of any of the producer's topics. Write
/// every byte that you commit, padding and unused fields included.
///
/// The record has its place in its partition from the claim on, and is accepted by
/// [`commit`](Self::commit). Dropping the claim withdraws it, and it then has no outcome.
///
/// Commit soon. Other sends go on meanwhile, but nothing in the claim's batch or behind it in its
/// partition can leave or get an outcome. So a `flush` or a `close` times out while a claim is held, and
/// a wait for one of those records lasts as long as the claim does. A claim that is leaked stops its
/// partition for good.
///
/// ```
/// # use kuring::{Producer, Record};
/// # use std::io::Write;
/// # let cluster = kuring_testkit::Cluster::start(1)?;
/// # let producer = Producer::builder(cluster.bootstrap()).build()?;
/// let orders = producer.topic("orders")?;
/// let mut claim = orders.claim(Record::new("").key("order-7"), 512)?;
/// let mut rest = &mut claim[..];
/// write!(rest, "35=D|55={}|38={}|", "ACME", 100)?;
/// let len = 512 - rest.len();
/// claim.commit(len)?.wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a claim is withdrawn unless it is committed"]
pub struct Claim<'a> {
    // Fields drop in order, so the record is withdrawn before its transaction can end.
    record: Claimed<'a>,
    pass: Uncommitted<'a>,
}

/// The pass of a claim in a transaction. Dropping it fails the transaction, which lacks a record.
struct Uncommitted<'a>(Option<Pass<'a>>);

impl Topic {
    /// Claims `max` bytes in a batch for the value of `record`, and waits as [`send`](Self::send) does.
    ///
    /// The record gives all else, such as the key, the headers and the token. Its own value must be
    /// empty or null, and a partitioner is not shown one. The claim does not borrow from it.
    ///
    /// A batch takes a claim only if it has room for `max` bytes, so keep `max` well below `batch.size`.
    ///
    /// # Errors
    /// As for a send of `max` bytes. [`Config`](ErrorKind::Config) if the producer has interceptors,
    /// which must see a whole record before it has its place.
    #[inline(always)]
    pub fn claim(&self, record: Record<'_>, max: usize) -> Result<Claim<'_>, Error> {
        match self.claim_short(&record, max) {
            Some(claim) => Ok(claim),
            None => self.claim_any(record, max, true).map_err(Error::from),
        }
    }

    /// Like [`claim`](Self::claim), but it claims or hands the record back at once. Neither this nor
    /// the commit takes a lock, allocates or frees.
    ///
    /// # Errors
    /// As for [`try_send`](Self::try_send) and `claim`.
    #[inline(always)]
    #[expect(clippy::result_large_err, reason = "boxing the record would allocate")]
    pub fn try_claim<'r>(
        &self,
        record: Record<'r>,
        max: usize,
    ) -> Result<Claim<'_>, TrySendError<'r>> {
        match self.claim_short(&record, max) {
            Some(claim) => Ok(claim),
            None => self.claim_any(record, max, false),
        }
    }

    #[inline(always)]
    fn claim_short(&self, record: &Record<'_>, max: usize) -> Option<Claim<'_>> {
        if self.interceptors.is_some() {
            return None;
        }
        address(record, self.queue);
        self.shared.claim_short(&self.accumulator, record, max, &ThisThread).map(Claim::new)
    }

    #[inline(never)]
    #[expect(clippy::result_large_err, reason = "boxing the record would allocate")]
    fn claim_any<'r>(
        &self,
        record: Record<'r>,
        max: usize,
        may_wait: bool,
    ) -> Result<Claim<'_>, TrySendError<'r>> {
        let claimed = self.shared.claim_by(&self.accumulator, record, max, |record| {
            self.append(record, None).or_else(|refused| match may_wait {
                true => self.block_and_append(record, refused).map_err(|error| *error),
                false => Err(refused.error(&self.shared)),
            })
        });
        claimed
            .map(Claim::new)
            .map_err(|(error, record)| TrySendError { error: self.counted(error), record })
    }
}

impl<'a> Claim<'a> {
    /// Accepts the record, with the first `len` bytes as its value. The rest is given back.
    ///
    /// # Errors
    /// [`InvalidRecord`](ErrorKind::InvalidRecord) if `len` is more than was claimed, which withdraws
    /// the record. [`Closed`](ErrorKind::Closed) in a forked child, where the claim is the parent's.
    #[inline(always)]
    pub fn commit(self, len: usize) -> Result<Delivery, Error> {
        let Self { record, mut pass } = self;
        match (record.commit(len), pass.0.take()) {
            (Ok(receipt), _) => Ok(Delivery::new(receipt)),
            (Err(error), Some(pass)) => Err(pass.fail(error)),
            (Err(error), None) => Err(error),
        }
    }

    #[inline(always)]
    pub(crate) fn in_transaction(self, pass: Pass<'a>) -> Self {
        Self { record: self.record, pass: Uncommitted(Some(pass)) }
    }

    #[inline(always)]
    fn new(record: Claimed<'a>) -> Self {
        Self { record, pass: Uncommitted(None) }
    }
}

impl Drop for Uncommitted<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        fn fail(pass: Pass<'_>) {
            let what = "a claim was dropped without a commit";
            pass.fail(Failure::new(ErrorKind::Withdrawn, what).into());
        }
        if let Some(pass) = self.0.take() {
            fail(pass);
        }
    }
}

impl Deref for Claim<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        self.record.value()
    }
}

impl DerefMut for Claim<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.record.value_mut()
    }
}

/// Shows the size and not the bytes, which may be another record's.
impl fmt::Debug for Claim<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim").field("len", &self.len()).finish_non_exhaustive()
    }
}
