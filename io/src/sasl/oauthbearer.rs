//! OAUTHBEARER (RFC 7628), and the thread that refreshes its token.
//!
//! Tokens are fetched on that thread so that a slow identity server does not stop the connections
//! that work.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use kuring_core::base::text::quoted;
use kuring_core::base::time::{Backoff, Time};
use kuring_core::config::{OAuth, Refresh, Secret};
use kuring_core::types::error::Cause;

use super::login_thread::cause_of;
use super::oauth::{Outage, check_extension};
use super::{BearerToken, BoxError, Exchange, Mechanism, Step, TokenProvider};
use crate::sys::clock;
use crate::sys::mutex::lock;
use crate::sys::threads::Threads;

/// However short a token's lifetime or the backoff is, the provider is not called in a tight loop.
const BETWEEN_RENEWALS_MIN: Duration = Duration::from_millis(100);
const BETWEEN_RETRIES_MIN: Duration = Duration::from_millis(1);
/// Brokers may refuse every token, and the provider must not be flooded for that.
const AFTER_REFUSAL: Backoff =
    Backoff { base: Duration::from_secs(1), max: Duration::from_secs(60) };
/// Brokers take a SASL message of up to 512 KiB.
const TOKEN_LEN_MAX: usize = 256 << 10;

pub(super) struct OAuthBearer {
    latest: Arc<Latest>,
    /// Tells the thread that a broker has refused the token. Dropping it ends the thread.
    refusals: SyncSender<()>,
}

#[derive(Default)]
struct Latest {
    token: Mutex<CurrentToken>,
    /// Notified after each call of the provider.
    asked: Condvar,
}

#[derive(Default)]
struct CurrentToken {
    /// The first message of a login, which has the token.
    first_message: Vec<u8>,
    expires_at: Time,
    /// Why the provider's last call failed.
    problem: Option<Cause>,
}

struct TokenRefresher {
    provider: Box<dyn TokenProvider>,
    extensions: Vec<(String, Secret)>,
    latest: Arc<Latest>,
    refusals: Receiver<()>,
    refresh: Refresh,
    after_failure: Backoff,
    /// When the provider's calls began to fail, if the latest did.
    failing_since: Option<Time>,
}

impl OAuthBearer {
    pub(super) fn new(
        provider: Box<dyn TokenProvider>,
        extensions: Vec<(String, Secret)>,
        settings: &OAuth,
        threads: &Threads,
    ) -> io::Result<Self> {
        let (latest, (refusal_sender, refusals)) =
            (Arc::<Latest>::default(), mpsc::sync_channel(1));
        let refresher = TokenRefresher {
            provider,
            extensions,
            latest: latest.clone(),
            refusals,
            refresh: settings.refresh,
            after_failure: settings.retry_backoff,
            failing_since: None,
        };
        threads.spawn("kuring-token", move || _ = refresher.run())?;
        Ok(Self { latest, refusals: refusal_sender })
    }
}

impl Mechanism for OAuthBearer {
    fn name(&self) -> &str {
        "OAUTHBEARER"
    }

    fn start(&self, _: &str, _: u16) -> Result<Box<dyn Exchange>, BoxError> {
        let mut latest = lock(&self.latest.token);
        while latest.expires_at <= clock::now() {
            if let Some(why) = &latest.problem {
                return Err(Cause::explained("there is no token", Some(why.clone())).into());
            }
            latest = self.latest.asked.wait(latest).unwrap_or_else(PoisonError::into_inner);
        }
        let first_message = Some(latest.first_message.clone());
        Ok(Box::new(BearerExchange { first_message, refusals: self.refusals.clone() }))
    }
}

impl TokenRefresher {
    /// Returns when the producer has gone.
    fn run(mut self) -> Option<()> {
        let (mut failures, mut refused, mut random) = (0, 0, fastrand::Rng::new());
        loop {
            let asked_at = clock::now();
            let (earliest, latest) = match self.renew(asked_at) {
                Ok(lifetime) => {
                    failures = 0;
                    let refresh = asked_at + self.refresh.delay(lifetime, random.f64());
                    let refresh = refresh.max(clock::now() + BETWEEN_RENEWALS_MIN);
                    (clock::now() + AFTER_REFUSAL.delay(refused, &mut random), refresh)
                }
                Err(retry_by) => {
                    let delay = self.after_failure.delay(failures, &mut random);
                    let retry = (clock::now() + delay.max(BETWEEN_RETRIES_MIN)).min(retry_by);
                    failures = failures.saturating_add(1);
                    (retry, retry)
                }
            };
            self.latest.asked.notify_all();
            refused =
                if self.wait_to_renew(earliest, latest)? { refused.saturating_add(1) } else { 0 };
        }
    }

    /// Waits until `latest`, or only until `earliest` if a broker refuses the token. Says whether
    /// one did, or returns `None` if the producer is gone.
    fn wait_to_renew(&self, earliest: Time, latest: Time) -> Option<bool> {
        let (mut until, mut was_refused) = (latest, false);
        loop {
            match self.refusals.recv_timeout(until.since(clock::now())) {
                Ok(()) => (until, was_refused) = (earliest.min(latest), true),
                Err(RecvTimeoutError::Timeout) => return Some(was_refused),
                Err(RecvTimeoutError::Disconnected) => return None,
            }
        }
    }

    /// Asks the provider, and returns the new token's lifetime, or the latest time to ask again.
    fn renew(&mut self, asked_at: Time) -> Result<Duration, Time> {
        let mut is_outage = false;
        let ask = AssertUnwindSafe(|| {
            self.provider.token().map_err(|error| match error.downcast::<Outage>() {
                Ok(outage) => {
                    is_outage = true;
                    outage.0
                }
                Err(error) => cause_of(error),
            })
        });
        let token =
            catch_unwind(ask).unwrap_or_else(|_| Err(Cause::new("the token provider panicked")));
        match token.and_then(|token| Ok((self.first_message(&token)?, token.lifetime))) {
            Ok((first_message, lifetime)) => {
                let expires_at = asked_at + lifetime;
                *lock(&self.latest.token) =
                    CurrentToken { first_message, expires_at, problem: None };
                self.failing_since = None;
                Ok(expires_at.since(asked_at))
            }
            Err(problem) => {
                if self.failing_since.is_none() {
                    tracing::warn!("no new token could be had: {problem}");
                }
                // As in Java, logins sit out a short outage of the endpoint, and do not fail.
                let patient_until =
                    *self.failing_since.get_or_insert(asked_at) + self.after_failure.max;
                if is_outage && clock::now() < patient_until {
                    return Err(patient_until);
                }
                lock(&self.latest.token).problem = Some(problem);
                Err(Time::NEVER)
            }
        }
    }

    fn first_message(&self, token: &BearerToken) -> Result<Vec<u8>, String> {
        let value = token.value.reveal();
        let is_word = value.bytes().all(|byte| byte.is_ascii_graphic());
        if !is_word || !(1..=TOKEN_LEN_MAX).contains(&value.len()) {
            return Err("a token must be printable ASCII with no spaces or line ends, and from 1 \
                        byte to 256 KiB"
                .into());
        }
        if token.lifetime.is_zero() {
            return Err("the token provider gave a token whose lifetime is over".into());
        }
        let extensions = self.extensions.iter().chain(&token.extensions);
        let extensions: BTreeMap<_, _> =
            extensions.map(|(key, value)| (key, value.reveal())).collect();
        let mut first_message = format!("n,,\x01auth=Bearer {value}\x01");
        for (key, value) in extensions {
            check_extension(key, value)?;
            first_message += &format!("{key}={value}\x01");
        }
        Ok((first_message + "\x01").into_bytes())
    }
}

struct BearerExchange {
    /// `None` once it is sent.
    first_message: Option<Vec<u8>>,
    refusals: SyncSender<()>,
}

impl Exchange for BearerExchange {
    fn answer(&mut self, message: &[u8]) -> Result<Step, BoxError> {
        match self.first_message.take() {
            Some(first_message) => Ok(Step::Send(first_message)),
            None if message.is_empty() => Ok(Step::Done),
            None => {
                self.refused();
                Err(Box::new(Cause::new(format!(
                    "it refused the token with {}; check the token provider, or the \
                     sasl.oauthbearer.* keys",
                    quoted(&String::from_utf8_lossy(message))
                ))))
            }
        }
    }

    fn refused(&mut self) {
        let _ = self.refusals.try_send(());
    }
}
