//! Keeps a credential that expires, such as AWS keys or a Kerberos ticket, for the logins to all
//! brokers.

use std::sync::Mutex;
use std::time::Duration;

use kuring_core::base::time::{Backoff, Time};
use kuring_core::types::error::Cause;

use crate::sys::clock;
use crate::sys::mutex::lock;

/// The pause between two fetches. It grows while they fail or brokers refuse what they give, since
/// an issuer may throttle a client that keeps asking, or lock its account.
const PAUSE: Backoff = Backoff { base: Duration::from_secs(1), max: Duration::from_secs(30) };

/// A credential, and its times counted from the end of its fetch.
pub(super) struct Fetched<T> {
    pub(super) credential: T,
    pub(super) renew_after: Duration,
    pub(super) lifetime: Duration,
}

pub(super) struct CredentialCache<T> {
    state: Mutex<State<T>>,
    /// Held through a fetch, so that logins which start together share one.
    fetching: Mutex<()>,
}

struct State<T> {
    credential: Option<T>,
    renew_at: Time,
    expires_at: Time,
    paused_until: Time,
    /// How many fetches in a row have failed, or have followed a refusal.
    setbacks: u32,
    was_refused: bool,
    /// Why the last fetch failed.
    problem: Option<Cause>,
}

impl<T: Clone> CredentialCache<T> {
    pub(super) fn new() -> Self {
        let state = State {
            credential: None,
            renew_at: Time::default(),
            expires_at: Time::default(),
            paused_until: Time::default(),
            setbacks: 0,
            was_refused: false,
            problem: None,
        };
        Self { state: Mutex::new(state), fetching: Mutex::new(()) }
    }

    /// Gives the credential, after fetching a new one if that is due. `fetch` is shown the one that
    /// it replaces, which serves until it expires if the fetch fails.
    pub(super) fn get(
        &self,
        fetch: impl FnOnce(Option<T>) -> Result<Fetched<T>, Cause>,
    ) -> Result<T, Cause> {
        let _fetching = match self.fetching.try_lock() {
            Ok(guard) => guard,
            Err(_) => {
                let state = lock(&self.state);
                if let (Ok(credential), false) = (state.usable(), state.was_refused) {
                    return Ok(credential);
                }
                drop(state);
                lock(&self.fetching)
            }
        };
        if self.due_in().is_zero() {
            let earlier = lock(&self.state).credential.clone();
            let fetched = fetch(earlier);
            let problem = fetched.as_ref().err().cloned();
            let was_well = lock(&self.state).record(fetched);
            if let (Some(problem), true) = (problem, was_well) {
                tracing::warn!("{problem}");
            }
        }
        lock(&self.state).usable()
    }

    /// The time until [`get`](Self::get) would fetch.
    pub(super) fn due_in(&self) -> Duration {
        let state = lock(&self.state);
        state.renew_at.max(state.paused_until).since(clock::now())
    }

    /// Has the credential replaced early, since a login with it has failed.
    pub(super) fn refused(&self) {
        let mut state = lock(&self.state);
        (state.renew_at, state.was_refused) = (Time::default(), true);
    }
}

impl<T: Clone> State<T> {
    /// If the issuer has just given a credential that seems to have expired, the broker is left to
    /// judge it, since this machine's clock may be ahead.
    fn usable(&self) -> Result<T, Cause> {
        let is_good = self.problem.is_none() || clock::now() < self.expires_at;
        let problem = || self.problem.clone().unwrap_or_else(|| Cause::new("no credential yet"));
        self.credential.clone().filter(|_| is_good).ok_or_else(problem)
    }

    /// Says whether the fetch before this one succeeded.
    fn record(&mut self, fetched: Result<Fetched<T>, Cause>) -> bool {
        let now = clock::now();
        let is_setback = std::mem::take(&mut self.was_refused) || fetched.is_err();
        let earlier_setbacks = if is_setback { self.setbacks } else { 0 };
        self.paused_until = now + PAUSE.delay(earlier_setbacks, &mut fastrand::Rng::new());
        self.setbacks = earlier_setbacks.saturating_add(is_setback.into());
        let problem = fetched.map(|fetched| {
            self.credential = Some(fetched.credential);
            self.renew_at = now + fetched.renew_after;
            self.expires_at = now + fetched.lifetime;
        });
        std::mem::replace(&mut self.problem, problem.err()).is_none()
    }
}
