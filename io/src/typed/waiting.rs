//! What a typed send does when a serializer needs a lookup, or earlier sends are waiting for one.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use kuring_core::types::error::{Error, ErrorKind, Failure};
use kuring_core::types::record::Record;

use super::line::{Line, Place, failure_of};
use super::pipeline::Hold;
use super::{TypedRecord, TypedTopic};
use crate::delivery::Delivery;
use crate::runtime::blocking::{self, GRACE};
use crate::runtime::yielding;
use crate::serializer::lookup::{Lookup, Progress};
use crate::sys::clock;

type Sent = Result<Option<Delivery>, Error>;

impl<K: ?Sized + 'static, V: ?Sized + 'static> TypedTopic<K, V> {
    /// `lookup` is `None` for a send that only has to wait its turn.
    #[cold]
    pub(super) fn block_and_send(
        &self,
        record: TypedRecord<'_, K, V>,
        mut lookup: Option<Arc<dyn Lookup>>,
    ) -> Sent {
        let place = self.join(lookup.as_ref())?;
        let (bytes, pending) = loop {
            place.wait(lookup).map_err(|failure| self.refused(failure))?;
            match self.pipeline.run(&self.topic, &record) {
                Ok(intercepted) => break intercepted,
                Err(Hold::Ended(result)) => return result,
                Err(Hold::Lookup(next)) => lookup = Some(next),
            }
        };
        let headers = bytes.headers();
        let record = self.pipeline.interceptors.attach(bytes.record(&headers), record.callback);
        let sent = blocking::wait(place.deadline, GRACE, self.send_in_turn(place, record));
        let sent = pending.finish_typed(sent.unwrap_or_else(|| Err(self.out_of_time())));
        self.line.let_others_through();
        sent
    }

    pub(super) async fn yield_and_send(
        &self,
        record: TypedRecord<'_, K, V>,
        mut lookup: Option<Arc<dyn Lookup>>,
    ) -> Sent {
        let place = self.join(lookup.as_ref())?;
        let (bytes, pending) = loop {
            place.wait_async(lookup).await.map_err(|failure| self.refused(failure))?;
            match self.pipeline.run(&self.topic, &record) {
                Ok(intercepted) => break intercepted,
                Err(Hold::Ended(result)) => return result,
                Err(Hold::Lookup(next)) => lookup = Some(next),
            }
        };
        let headers = bytes.headers();
        let record = self.pipeline.interceptors.attach(bytes.record(&headers), record.callback);
        let sent = yielding::wait(place.deadline, GRACE, self.send_in_turn(place, record)).await;
        pending.finish_typed(sent.unwrap_or_else(|| Err(self.out_of_time())))
    }

    /// The error of a send that may not wait.
    #[cold]
    pub(super) fn not_ready(&self, lookup: Option<&Arc<dyn Lookup>>) -> Error {
        let progress = lookup.map_or(Progress::Unanswered, |lookup| lookup.clone().poll(None));
        self.refused(failure_of(progress))
    }

    /// Waits for the lookups of both serializers, and returns what is left of `timeout`.
    pub(super) fn await_lookups(&self, timeout: Duration) -> Result<Duration, Error> {
        let (deadline, alone) = (clock::now() + timeout, Line::default());
        while let Some(lookup) = self.pipeline.prepare(&self.topic, true, true) {
            let place = alone.join(self.topic.accumulator(), deadline);
            place
                .and_then(|place| place.wait(Some(lookup)))
                .map_err(|why| self.about_topic(why))?;
        }
        Ok(deadline.since(clock::now()))
    }

    /// The async twin of [`await_lookups`](Self::await_lookups).
    pub(super) async fn await_lookups_async(&self, timeout: Duration) -> Result<Duration, Error> {
        let (deadline, alone) = (clock::now() + timeout, Line::default());
        while let Some(lookup) = self.pipeline.prepare(&self.topic, true, true) {
            let place = alone.join(self.topic.accumulator(), deadline);
            let place = place.map_err(|why| self.about_topic(why))?;
            place.wait_async(Some(lookup)).await.map_err(|why| self.about_topic(why))?;
        }
        Ok(deadline.since(clock::now()))
    }

    fn join(&self, lookup: Option<&Arc<dyn Lookup>>) -> Result<Place<'_>, Error> {
        if self.topic.block_max().is_zero() {
            return Err(self.not_ready(lookup));
        }
        let deadline = clock::now() + self.topic.block_max();
        self.line.join(self.topic.accumulator(), deadline).map_err(|failure| self.refused(failure))
    }

    /// Once it has been polled, the record is accepted or has its place among the sends that wait
    /// for metadata or room. So the next in this line may go on.
    async fn send_in_turn(&self, place: Place<'_>, record: Record<'_>) -> Result<Delivery, Error> {
        let (mut send, mut place) = (pin!(self.topic.send_async(record)), Some(place));
        let send = poll_fn(|context| {
            let polled = send.as_mut().poll(context);
            drop(place.take());
            polled
        });
        send.await
    }

    /// After a short lookup this is not needed: the send's own error comes within the grace, and
    /// says what was in the way.
    fn out_of_time(&self) -> Error {
        let what = "max.block.ms passed, first in waiting for the Schema Registry and then for the \
                    topic's partitions or for room; status() says what is in the way";
        self.refused(Failure::new(ErrorKind::TimedOut, what))
    }

    fn refused(&self, failure: Failure) -> Error {
        self.topic.counted(self.topic.unsent(failure))
    }

    fn about_topic(&self, failure: Failure) -> Error {
        failure.at(self.topic.shared().name(), None)
    }
}
