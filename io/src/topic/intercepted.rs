//! The three sends of a producer that has interceptors. Each sends a changed copy of the record.

use kuring_core::accumulator::Receipt;
use kuring_core::accumulator::interception::{restore, stand_in};
use kuring_core::types::error::Error;
use kuring_core::types::in_place::ValueWriter;
use kuring_core::types::record::{AnyRecord, Record};

use super::Topic;
use crate::interceptor::{Intercepted, RawChain};
use crate::scratch::Spare;

impl Topic {
    /// The error is boxed for the same reason as that of `block_and_append`.
    #[cold]
    #[inline(never)]
    pub(super) fn send_intercepted(
        &self,
        chain: &RawChain,
        given: &AnyRecord<'_>,
    ) -> Result<Receipt, Box<Error>> {
        let mut joined = None;
        let (bytes, pending) = self.intercept(chain, given, &mut joined)?;
        let headers = bytes.headers();
        let mut record = stand_in(given, bytes.record(&headers));
        let sent = self
            .append(&record, None)
            .or_else(|refused| self.block_and_append(&mut record, refused).map_err(|error| *error));
        restore_if_refused(&sent, given, &record, joined);
        Ok(pending.finish(sent).map_err(|error| self.counted(error))?)
    }

    /// The record is borrowed mutably because it is `Send` and not `Sync`.
    pub(super) async fn send_intercepted_async(
        &self,
        chain: &RawChain,
        given: &mut Record<'_, impl ValueWriter>,
    ) -> Result<Receipt, Error> {
        let mut joined = None;
        let (bytes, pending) = self.intercept(chain, given, &mut joined)?;
        let headers = bytes.headers();
        let mut record = stand_in(given, bytes.record(&headers));
        let sent = match self.append(&record, None) {
            Ok(receipt) => Ok(receipt),
            Err(refused) => self.yield_and_append(&mut record, refused).await,
        };
        restore_if_refused(&sent, given, &record, joined);
        pending.finish(sent).map_err(|error| self.counted(error))
    }

    #[cold]
    #[inline(never)]
    pub(super) fn try_send_intercepted(
        &self,
        chain: &RawChain,
        given: &AnyRecord<'_>,
    ) -> Result<Receipt, Error> {
        let mut joined = None;
        let (bytes, pending) = self.intercept(chain, given, &mut joined)?;
        let headers = bytes.headers();
        let record = stand_in(given, bytes.record(&headers));
        let sent = self.append(&record, None).map_err(|refused| refused.error(&self.shared));
        restore_if_refused(&sent, given, &record, joined);
        pending.finish(sent).map_err(|error| self.counted(error))
    }

    fn intercept<'a>(
        &'a self,
        chain: &'a RawChain,
        given: &AnyRecord<'_>,
        joined: &mut Option<Spare>,
    ) -> Result<Intercepted<'a>, Error> {
        chain
            .run(&self.accumulator, &self.shared, given, joined)
            .map_err(|error| self.counted(error))
    }
}

fn restore_if_refused(
    sent: &Result<Receipt, Error>,
    given: &AnyRecord<'_>,
    stand_in: &Record<'_>,
    mut joined: Option<Spare>,
) {
    if sent.is_err() {
        restore(given, stand_in, joined.as_mut().map(|joined| &mut joined.0));
    }
}
