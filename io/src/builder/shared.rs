//! The user's code, held so that every producer from one builder and its clones can call it.

use std::error::Error;
use std::sync::{Arc, Mutex};

use kuring_core::accumulator::partitioner::{Partitioner, TopicView};

use crate::sasl::{BearerToken, TokenProvider};
use crate::sys::mutex::lock;

/// Makes each producer's handle on the one partitioner. The handle knows the partitioner's type, so
/// a send makes one indirect call and not two.
#[derive(Clone)]
pub(super) struct SharedPartitioner(Arc<dyn Fn() -> Box<dyn Partitioner> + Send + Sync>);

impl SharedPartitioner {
    pub(super) fn new(partitioner: impl Partitioner) -> Self {
        let partitioner = Arc::new(partitioner);
        Self(Arc::new(move || {
            let partitioner = partitioner.clone();
            Box::new(move |topic: &TopicView<'_>, key: Option<&[u8]>, value: Option<&[u8]>| {
                partitioner.partition(topic, key, value)
            })
        }))
    }

    pub(super) fn handle(&self) -> Box<dyn Partitioner> {
        (self.0)()
    }
}

/// A token provider need not be `Sync`, so producers call it one at a time.
#[derive(Clone)]
pub(super) struct SharedTokenProvider(Arc<Mutex<dyn TokenProvider>>);

impl SharedTokenProvider {
    pub(super) fn new(provider: impl TokenProvider) -> Self {
        Self(Arc::new(Mutex::new(provider)))
    }

    pub(super) fn handle(&self) -> Box<dyn TokenProvider> {
        Box::new(self.clone())
    }
}

impl TokenProvider for SharedTokenProvider {
    fn token(&mut self) -> Result<BearerToken, Box<dyn Error + Send + Sync>> {
        lock(&self.0).token()
    }
}
