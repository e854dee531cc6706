//! Each way to send in a transaction. It passes the transaction's gate, and then sends as a topic does.
#![expect(clippy::result_large_err, reason = "boxing the record would allocate")]

use kuring_core::accumulator::{self, Pass};
use kuring_core::types::error::{Error, ErrorKind, Failure};
use kuring_core::types::in_place::ValueWriter;
use kuring_core::types::record::Record;

use super::{Transaction, TransactionalTopic};
use crate::deliveries::Deliveries;
use crate::delivery::Delivery;
use crate::topic::{Burst, Claim, SendAllError, TrySendError};

impl Transaction {
    /// As [`Topic::send`](crate::Topic::send).
    ///
    /// # Errors
    /// As there, and the transaction fails. Or the transaction had already failed or begun to end.
    #[inline]
    pub fn send<W: ValueWriter>(
        &self,
        topic: &TransactionalTopic,
        record: Record<'_, W>,
    ) -> Result<Delivery, Error> {
        let pass = self.enter(topic)?;
        topic.inner.send(record).map_err(|error| pass.fail(error))
    }

    /// The async twin of [`send`](Self::send). If it is cancelled it has sent nothing, and the
    /// transaction goes on. Until it is ready or dropped, the transaction cannot end.
    pub async fn send_async<W: ValueWriter>(
        &self,
        topic: &TransactionalTopic,
        record: Record<'_, W>,
    ) -> Result<Delivery, Error> {
        let pass = self.enter(topic)?;
        topic.inner.send_async(record).await.map_err(|error| pass.fail(error))
    }

    /// As [`Topic::try_send`](crate::Topic::try_send).
    ///
    /// # Errors
    /// [`Full`](ErrorKind::Full) and [`NotReady`](ErrorKind::NotReady) leave the transaction as it
    /// was. The rest are as for [`send`](Self::send), and may allocate.
    #[inline]
    pub fn try_send<'a, W: ValueWriter>(
        &self,
        topic: &TransactionalTopic,
        record: Record<'a, W>,
    ) -> Result<Delivery, TrySendError<'a, W>> {
        match self.enter(topic) {
            Ok(pass) => topic.inner.try_send(record).map_err(|refused| TrySendError {
                error: pass.refuse(refused.error),
                record: refused.record,
            }),
            Err(error) => Err(TrySendError { error, record }),
        }
    }

    /// As [`Topic::send_all`](crate::Topic::send_all). The transaction cannot end during the call.
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    pub fn send_all<'a, W: ValueWriter, I: IntoIterator<Item = Record<'a, W>>>(
        &self,
        topic: &TransactionalTopic,
        records: I,
    ) -> Result<Deliveries, SendAllError<I::IntoIter>> {
        match self.enter(topic) {
            Ok(pass) => topic
                .inner
                .send_all(records)
                .map_err(|stopped| stopped.map(|error| pass.fail(error))),
            Err(error) => Err(Burst::new(records).stopped(error)),
        }
    }

    /// The async twin of [`send_all`](Self::send_all). If it is cancelled, the transaction goes on with
    /// the records that were accepted until then, so abort it if that would not do.
    pub async fn send_all_async<'a, W: ValueWriter, I: Iterator<Item = Record<'a, W>>>(
        &self,
        topic: &TransactionalTopic,
        records: impl IntoIterator<IntoIter = I>,
    ) -> Result<Deliveries, SendAllError<I>> {
        match self.enter(topic) {
            Ok(pass) => topic
                .inner
                .send_all_async(records)
                .await
                .map_err(|stopped| stopped.map(|error| pass.fail(error))),
            Err(error) => Err(Burst::new(records).stopped(error)),
        }
    }

    /// As [`Topic::try_send_all`](crate::Topic::try_send_all).
    ///
    /// # Errors
    /// As for [`try_send`](Self::try_send). The records that were accepted are in the transaction.
    pub fn try_send_all<'a, W: ValueWriter, I: IntoIterator<Item = Record<'a, W>>>(
        &self,
        topic: &TransactionalTopic,
        records: I,
    ) -> Result<Deliveries, SendAllError<I::IntoIter>> {
        match self.enter(topic) {
            Ok(pass) => topic
                .inner
                .try_send_all(records)
                .map_err(|stopped| stopped.map(|error| pass.refuse(error))),
            Err(error) => Err(Burst::new(records).stopped(error)),
        }
    }

    /// As [`Topic::claim`](crate::Topic::claim). The transaction cannot end while the claim is held,
    /// and fails if the claim is dropped without a commit.
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    #[inline]
    pub fn claim<'a>(
        &'a self,
        topic: &'a TransactionalTopic,
        record: Record<'_>,
        max: usize,
    ) -> Result<Claim<'a>, Error> {
        let pass = self.enter(topic)?;
        match topic.inner.claim(record, max) {
            Ok(claim) => Ok(claim.in_transaction(pass)),
            Err(error) => Err(pass.fail(error)),
        }
    }

    /// Like [`claim`](Self::claim), but it never waits.
    ///
    /// # Errors
    /// As for [`try_send`](Self::try_send).
    #[inline]
    pub fn try_claim<'a, 'r>(
        &'a self,
        topic: &'a TransactionalTopic,
        record: Record<'r>,
        max: usize,
    ) -> Result<Claim<'a>, TrySendError<'r>> {
        let pass = match self.enter(topic) {
            Ok(pass) => pass,
            Err(error) => return Err(TrySendError { error, record }),
        };
        match topic.inner.try_claim(record, max) {
            Ok(claim) => Ok(claim.in_transaction(pass)),
            Err(TrySendError { error, record }) => {
                Err(TrySendError { error: pass.refuse(error), record })
            }
        }
    }

    #[inline]
    pub(super) fn enter(&self, topic: &TransactionalTopic) -> Result<Pass<'_>, Error> {
        let refuse = |error| {
            self.shared.accumulator().count_refusal(&error);
            accumulator::unsent(error)
        };
        let pass = self.shared.enter().map_err(refuse)?;
        if !self.shared.is_of(topic.inner.accumulator()) {
            let what = "the topic's handle is another producer's; get one from this producer";
            return Err(refuse(pass.fail(Failure::new(ErrorKind::Misuse, what).into())));
        }
        Ok(pass)
    }
}
