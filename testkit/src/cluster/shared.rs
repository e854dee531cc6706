//! The state that a cluster's threads share, under one lock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::security::Security;
use crate::model::{Model, ModelConfig};

pub(super) struct Shared {
    pub(super) config: ModelConfig,
    pub(super) security: Security,
    state: Mutex<State>,
    changed: Condvar,
}

pub(super) struct State {
    pub(super) model: Model,
    /// A connection that is missing here has been closed, and its threads must end.
    pub(super) connections: BTreeMap<u64, Connection>,
    pub(super) listening: BTreeSet<i32>,
    pub(super) paused: BTreeSet<i32>,
    pub(super) holding: BTreeSet<i32>,
}

pub(super) struct Connection {
    pub(super) broker: i32,
    pub(super) socket: Arc<TcpStream>,
    pub(super) outbox: VecDeque<Answer>,
    /// An answer has left the outbox and is being written, so the next must not overtake it.
    pub(super) writing: bool,
}

pub(super) struct Answer {
    pub(super) frame: Vec<u8>,
    pub(super) made: Instant,
    pub(super) delay: Duration,
}

impl Shared {
    pub(super) fn new(model: Model, config: ModelConfig, security: Security) -> Self {
        let state = State {
            model,
            connections: BTreeMap::new(),
            listening: BTreeSet::new(),
            paused: BTreeSet::new(),
            holding: BTreeSet::new(),
        };
        Self { config, security, state: Mutex::new(state), changed: Condvar::new() }
    }

    // Poison is ignored throughout, so that a cluster can still shut down after a panic.
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The state after the transactions whose time has run out have been aborted.
    pub(super) fn lock_now(&self) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        state.model.advance(now_ms());
        state
    }

    /// Makes a change that waiting threads must see.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.notify();
        result
    }

    pub(super) fn notify(&self) {
        self.changed.notify_all();
    }

    pub(super) fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        timeout: Option<Duration>,
    ) -> MutexGuard<'a, State> {
        match timeout {
            Some(timeout) => {
                self.changed.wait_timeout(state, timeout).unwrap_or_else(PoisonError::into_inner).0
            }
            None => self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
        }
    }
}

impl State {
    pub(super) fn may_answer(&self, broker: i32) -> bool {
        !self.paused.contains(&broker) && !self.holding.contains(&broker)
    }
}

impl Drop for Connection {
    /// Wakes the threads that are blocked on the socket.
    fn drop(&mut self) {
        // This fails only if the client has already reset the connection.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

pub(super) fn now_ms() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}
