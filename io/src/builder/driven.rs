//! Building a producer that has no sender thread, and whose turns the host runs.

use kuring_core::config::Config;
use kuring_core::types::error::Error;

use super::Builder;
use crate::outcome_queue::OutcomeQueue;
use crate::producer::{Driver, Producer};
use crate::transaction::TransactionalProducer;

impl Builder {
    /// Like [`build`](Self::build), but starts no sender thread. The calling thread does the
    /// sender's work, through the [`Driver`]. It begins to connect in the first turn.
    ///
    /// # Errors
    /// As for `build`, and if `sender.cpu` is set, since there is no thread to pin.
    pub fn build_driven(self) -> Result<(Producer, Driver), Error> {
        self.start_driven(self.plain_config()?)
    }

    /// Like [`build_polled`](Self::build_polled), with a [`Driver`] in place of the sender thread.
    ///
    /// # Errors
    /// As for `build_polled` and [`build_driven`](Self::build_driven).
    pub fn build_polled_driven(mut self) -> Result<(Producer, OutcomeQueue, Driver), Error> {
        self.report_to_queue()?;
        let (producer, driver) = self.build_driven()?;
        let queue = OutcomeQueue::new(producer.accumulator().clone())?;
        Ok((producer, queue, driver))
    }

    /// Like [`build_transactional`](Self::build_transactional), with a [`Driver`] in place of the
    /// sender thread.
    ///
    /// # Errors
    /// As for `build_transactional` and [`build_driven`](Self::build_driven).
    pub fn build_transactional_driven(self) -> Result<(TransactionalProducer, Driver), Error> {
        let config = self.transactional_config()?;
        let block_max = config.block_max;
        let (producer, driver) = self.start_driven(config)?;
        Ok((TransactionalProducer::new(producer, block_max), driver))
    }

    fn start_driven(&self, config: Config) -> Result<(Producer, Driver), Error> {
        self.plan(config)
            .and_then(Producer::start_driven)
            .map_err(|error| self.with_variables_named(error))
    }
}
