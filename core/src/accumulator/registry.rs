//! The topics that a producer has open, and the handles that keep them so.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use super::Topic;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::{Mutex, lock};
use crate::types::error::Error;

#[derive(Debug, Default)]
pub(crate) struct Registry(Mutex<HashMap<Arc<str>, Arc<Topic>>>);

impl Registry {
    /// A handle on the topic. If it is new, `open` makes it and `announce` is told, before any
    /// other thread can get a handle on it. It is told again if nobody held a topic that is
    /// missing and has no records waiting, for the sender has stopped asking about that.
    pub(super) fn handle(
        &self,
        name: &str,
        open: impl FnOnce() -> Result<Topic, Error>,
        announce: impl FnOnce(Handle),
    ) -> Result<Handle, Error> {
        let mut topics = lock(&self.0);
        if let Some(topic) = topics.get(name) {
            let is_first = topic.handles.fetch_add(1, Relaxed) == 0;
            let handle = Handle(topic.clone());
            let is_missing = || topic.table.get().is_none() || topic.last_answer.load(Relaxed) != 0;
            if is_first && is_missing() && !topic.holds_records() {
                announce(handle.clone());
            }
            return Ok(handle);
        }
        let topic = Arc::new(open()?);
        topics.insert(topic.name().clone(), topic.clone());
        let handle = Handle::new(&topic);
        announce(handle.clone());
        Ok(handle)
    }

    /// Removes the topic if it has no handle and then still `is_idle`. A first handle is made only
    /// under this lock, so nothing can be appended in between.
    pub(crate) fn remove_if(&self, topic: &Topic, is_idle: impl FnOnce() -> bool) -> bool {
        let mut topics = lock(&self.0);
        !topic.has_handles() && is_idle() && topics.remove(topic.name()).is_some()
    }

    pub(super) fn all(&self) -> Vec<Arc<Topic>> {
        lock(&self.0).values().cloned().collect()
    }
}

/// Keeps a topic from being forgotten. Records can be appended only through one.
#[derive(Debug)]
pub struct Handle(pub(crate) Arc<Topic>);

impl Handle {
    fn new(topic: &Arc<Topic>) -> Self {
        topic.handles.fetch_add(1, Relaxed);
        Self(topic.clone())
    }
}

impl Topic {
    /// If this is false, all that was appended through its handles is visible.
    pub(crate) fn has_handles(&self) -> bool {
        self.handles.load(Acquire) > 0
    }
}

impl Deref for Handle {
    type Target = Topic;

    #[inline(always)]
    fn deref(&self) -> &Topic {
        &self.0
    }
}

impl Clone for Handle {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.handles.fetch_sub(1, Release);
    }
}
