//! Sending many records in one call.
#![expect(clippy::result_large_err, reason = "boxing the records would allocate")]

use std::fmt;

use kuring_core::accumulator::{Receipt, Receipts, Unsent};
use kuring_core::types::error::{Error, ErrorKind};
use kuring_core::types::in_place::ValueWriter;
use kuring_core::types::record::Record;

use super::Topic;
use crate::deliveries::Deliveries;
use crate::sys::clock::ThisThread;

/// Why [`Topic::send_all`] or a twin of it stopped. The records before the refused one are accepted,
/// and no later one is.
///
/// It holds the iterator, so `?` converts it to an [`Error`] or to a boxed error.
pub struct SendAllError<I: Iterator> {
    error: Error,
    burst: Burst<I::Item, I>,
}

/// A call that is under way.
pub(crate) struct Burst<T, I> {
    accepted: Receipts,
    unsent: Unsent<T, I>,
}

impl Topic {
    /// Does what a [`send`](Self::send) of each record in turn would, for much less CPU. It reads up to
    /// 64 records ahead, gives them one reading of the clock, and reserves once for those of each
    /// partition. So give it records that are at hand: while the iterator waits, the last few do too.
    ///
    /// ```
    /// # use kuring::{Producer, Record};
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// # let producer = Producer::builder(cluster.bootstrap()).build()?;
    /// # let ticks = producer.topic("ticks")?;
    /// let quotes = [("ACME", "101.5"), ("GLOBEX", "48.25")];
    /// let records = quotes.iter().map(|(symbol, price)| Record::new(price).key(symbol));
    /// let mut deliveries = ticks.send_all(records)?;
    /// assert_eq!(deliveries.count(), 2);
    /// deliveries.wait()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// Records of over 8,000 bytes, values that are null, in pieces or written in place, and all records
    /// under an interceptor or a partitioner other than the default, cost what a `send` does. With
    /// `buffer.path`, only records that follow each other to one partition are reserved together, so
    /// that a crash leaves the first records of the burst and no later one.
    ///
    /// # Errors
    /// It stops at the first record that `send` would refuse. Each record that has to wait may do so
    /// for `max.block.ms`.
    #[inline]
    pub fn send_all<'a, W: ValueWriter, I: IntoIterator<Item = Record<'a, W>>>(
        &self,
        records: I,
    ) -> Result<Deliveries, SendAllError<I::IntoIter>> {
        self.send_each(Burst::new(records), |record| self.send_borrowed(record))
    }

    /// Like [`send_all`](Self::send_all), but it yields where that would block.
    ///
    /// If it is cancelled, the records that it has accepted until then are still sent. A flush reports
    /// their failures.
    pub async fn send_all_async<'a, W: ValueWriter, I: Iterator<Item = Record<'a, W>>>(
        &self,
        records: impl IntoIterator<IntoIter = I>,
    ) -> Result<Deliveries, SendAllError<I>> {
        let mut burst = Burst::new(records);
        while let Some(mut record) = self.append_all(&mut burst) {
            match self.send_borrowed_async(&mut record).await {
                Ok(receipt) => burst.accepted.push(&self.accumulator, receipt),
                Err(error) => return Err(burst.refused(record, error)),
            }
        }
        Ok(Deliveries::new(burst.accepted))
    }

    /// Accepts as many of the first records as it can at once. It never takes a lock.
    ///
    /// ```
    /// # use kuring::{Error, ErrorKind, Record, Topic};
    /// /// Leaves in `backlog` the lines that there is no room for yet.
    /// fn offer(logs: &Topic, backlog: &mut Vec<String>) -> Result<(), Error> {
    ///     let taken = match logs.try_send_all(backlog.iter().map(Record::new)) {
    ///         Ok(deliveries) => deliveries.count(),
    ///         Err(refused) if refused.kind() == ErrorKind::Full => refused.accepted(),
    ///         Err(refused) => return Err(refused.into()),
    ///     };
    ///     backlog.drain(..taken);
    ///     Ok(())
    /// }
    /// ```
    ///
    /// It allocates only where [`Deliveries`] says, and to hand back records that it has read ahead,
    /// if their batch is sealed at that very moment and there is no room for another.
    ///
    /// # Errors
    /// It stops at the first record that [`try_send`](Self::try_send) would refuse.
    #[inline]
    pub fn try_send_all<'a, W: ValueWriter, I: IntoIterator<Item = Record<'a, W>>>(
        &self,
        records: I,
    ) -> Result<Deliveries, SendAllError<I::IntoIter>> {
        self.send_each(Burst::new(records), |record| self.try_send_borrowed(record))
    }

    /// `send` is given each record that has to go by itself.
    #[inline]
    fn send_each<'a, W: ValueWriter, I: Iterator<Item = Record<'a, W>>>(
        &self,
        mut burst: Burst<I::Item, I>,
        send: impl Fn(&mut Record<'a, W>) -> Result<Receipt, Error>,
    ) -> Result<Deliveries, SendAllError<I>> {
        while let Some(mut record) = self.append_all(&mut burst) {
            match send(&mut record) {
                Ok(receipt) => burst.accepted.push(&self.accumulator, receipt),
                Err(error) => return Err(burst.refused(record, error)),
            }
        }
        Ok(Deliveries::new(burst.accepted))
    }

    /// It is not inlined, so that its chunk is on the stack and never in a future.
    #[inline(never)]
    fn append_all<'a, W: ValueWriter, I: Iterator<Item = Record<'a, W>>>(
        &self,
        Burst { accepted, unsent }: &mut Burst<I::Item, I>,
    ) -> Option<Record<'a, W>> {
        self.shared.append_all(&self.accumulator, (unsent, self.queue), &ThisThread, accepted)
    }
}

impl<I: Iterator> Burst<I::Item, I> {
    pub(crate) fn new(records: impl IntoIterator<IntoIter = I>) -> Self {
        Self { accepted: Receipts::default(), unsent: Unsent::new(records.into_iter()) }
    }

    #[cold]
    pub(crate) fn stopped(self, error: Error) -> SendAllError<I> {
        SendAllError { error, burst: self }
    }

    #[cold]
    fn refused(mut self, record: I::Item, error: Error) -> SendAllError<I> {
        self.unsent.put_back(record);
        self.stopped(error)
    }
}

impl<I: Iterator> SendAllError<I> {
    /// The class of the error. [`Full`](ErrorKind::Full) and [`NotReady`](ErrorKind::NotReady) are
    /// worth another try.
    pub fn kind(&self) -> ErrorKind {
        self.error.kind()
    }

    /// Why the record was refused.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// How many records were accepted, which is also the index of the refused one. More than that may
    /// have been read from the iterator.
    pub fn accepted(&self) -> usize {
        self.burst.accepted.count()
    }

    /// The handle on the accepted records, and all the others in order, from the refused one on.
    pub fn into_parts(self) -> (Deliveries, impl Iterator<Item = I::Item>) {
        (Deliveries::new(self.burst.accepted), self.burst.unsent)
    }

    pub(crate) fn map(self, change: impl FnOnce(Error) -> Error) -> Self {
        self.burst.stopped(change(self.error))
    }
}

impl<I: Iterator> fmt::Debug for SendAllError<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendAllError")
            .field("error", &self.error)
            .field("accepted", &self.accepted())
            .finish_non_exhaustive()
    }
}

impl<I: Iterator> fmt::Display for SendAllError<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<I: Iterator> From<SendAllError<I>> for Error {
    fn from(stopped: SendAllError<I>) -> Self {
        stopped.error
    }
}

impl<I: Iterator> From<SendAllError<I>> for Box<dyn std::error::Error> {
    fn from(stopped: SendAllError<I>) -> Self {
        Box::new(stopped.error)
    }
}

impl<I: Iterator> From<SendAllError<I>> for Box<dyn std::error::Error + Send + Sync> {
    fn from(stopped: SendAllError<I>) -> Self {
        Box::new(stopped.error)
    }
}
