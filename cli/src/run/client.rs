//! A producer with or without transactions, and its one topic.

use std::time::Duration;

use kuring::{
    Builder, Error, Metrics, Producer, State, Topic, TransactionalProducer, TransactionalTopic,
};

#[derive(Clone)]
pub(super) enum Client {
    Plain(Producer, Topic),
    Transactional(TransactionalProducer, TransactionalTopic),
}

impl Client {
    pub(super) fn build(
        builder: Builder,
        is_transactional: bool,
        topic: &str,
    ) -> Result<Self, Error> {
        if is_transactional {
            let producer = builder.build_transactional()?;
            producer.topic(topic).map(|topic| Self::Transactional(producer, topic))
        } else {
            let producer = builder.build()?;
            producer.topic(topic).map(|topic| Self::Plain(producer, topic))
        }
    }

    /// The backend's name, and why it is not io_uring if that is known.
    pub(super) fn describe_backend(&self) -> String {
        let (backend, refusal) = match self {
            Self::Plain(producer, _) => (producer.backend(), producer.io_uring_refusal()),
            Self::Transactional(producer, _) => (producer.backend(), producer.io_uring_refusal()),
        };
        match refusal {
            Some(why) => format!("{backend} (io_uring is refused: {why})"),
            None => backend.to_string(),
        }
    }

    pub(super) fn await_topic(&self, timeout: Duration) -> Result<(), Error> {
        match self {
            Self::Plain(_, topic) => topic.ready(timeout),
            Self::Transactional(_, topic) => topic.ready(timeout),
        }
    }

    pub(super) fn metrics(&self) -> Metrics {
        match self {
            Self::Plain(producer, _) => producer.metrics(),
            Self::Transactional(producer, _) => producer.metrics(),
        }
    }

    pub(super) fn state(&self) -> State {
        match self {
            Self::Plain(producer, _) => producer.status().state(),
            Self::Transactional(producer, _) => producer.status().state(),
        }
    }

    pub(super) fn close(&self, timeout: Duration) -> Result<(), Error> {
        match self {
            Self::Plain(producer, _) => producer.close(timeout),
            Self::Transactional(producer, _) => producer.close(timeout),
        }
    }
}
