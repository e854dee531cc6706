//! Gets the producer's ticket-granting ticket (TGT), and replaces it in time.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kuring_core::base::text::quoted;
use kuring_core::types::error::Cause;
use libgssapi::credential::Cred;

use super::kinit;
use super::krb5::{PrivateCache, described};
use super::settings::{Settings, Source};
use crate::sasl::credential_cache::{CredentialCache, Fetched};

/// The library gives lifetimes in whole seconds, so two readings of one expiry differ by less.
const EXPIRY_ROUNDING: Duration = Duration::from_secs(2);
/// A TGT is renewed before it expires, whatever the settings say.
const WINDOW_MAX: f64 = 0.95;

pub(super) struct Tickets {
    settings: Settings,
    current: CredentialCache<Arc<Tgt>>,
}

/// A TGT, in a cache that also collects the tickets for brokers that it gets.
pub(super) struct Tgt {
    pub(super) credential: Cred,
    cache: PrivateCache,
    expiry: SystemTime,
}

impl Tickets {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, current: CredentialCache::new() }
    }

    /// It may block for as long as `krb5.conf` lets the KDC take.
    pub(super) fn tgt(&self) -> Result<Arc<Tgt>, Cause> {
        self.current.get(|earlier| {
            let tgt = self.fetch(earlier.as_deref())?;
            let lifetime = tgt.expiry.duration_since(SystemTime::now()).unwrap_or_default();
            tracing::debug!("the Kerberos ticket is good for {} s", lifetime.as_secs());
            let renew_after = self.renew_after(lifetime);
            Ok(Fetched { credential: Arc::new(tgt), renew_after, lifetime })
        })
    }

    pub(super) fn due_in(&self) -> Duration {
        self.current.due_in()
    }

    /// A broker's key may have changed, and a new TGT comes without the old ticket for it.
    pub(super) fn refused(&self) {
        self.current.refused();
    }

    fn renew_after(&self, lifetime: Duration) -> Duration {
        let Settings { window, jitter, relogin_min, .. } = self.settings;
        let time = lifetime.mul_f64((window + jitter * fastrand::f64()).min(WINDOW_MAX));
        if relogin_min < lifetime.mul_f64(WINDOW_MAX) { time.max(relogin_min) } else { time }
    }

    /// The user's cache may still have the earlier TGT, and the KDC may not extend it further. Such a
    /// TGT is taken only if no later source has a better one.
    fn fetch(&self, earlier: Option<&Tgt>) -> Result<Tgt, Cause> {
        let (mut best, mut problems) = (None::<Tgt>, Vec::new());
        for source in &self.settings.sources {
            let cache = match (source, earlier) {
                (Source::Keytab { path, principal }, _) => {
                    PrivateCache::from_keytab(path.as_deref(), principal)
                }
                (Source::Cache { path, principal }, _) => {
                    of_user(path.as_deref(), principal.as_deref())
                }
                (Source::Renewal, Some(earlier)) => earlier.cache.renewed(),
                (Source::Renewal, None) => continue,
                (Source::Command(command), _) => kinit::run(command),
            };
            let is_new = |tgt: &Tgt| {
                matches!(source, Source::Keytab { .. } | Source::Command(_))
                    || earlier.is_none_or(|earlier| tgt.expiry > earlier.expiry + EXPIRY_ROUNDING)
            };
            match cache.and_then(Tgt::in_cache) {
                Ok(tgt) if is_new(&tgt) => return Ok(tgt),
                Ok(tgt) => best = best.filter(|best| best.expiry > tgt.expiry).or(Some(tgt)),
                Err(problem) => problems.push(format!("{}: {problem}", name_of(source))),
            }
        }
        best.ok_or_else(|| {
            Cause::new(format!(
                "there is no Kerberos ticket for sasl.mechanism=GSSAPI: {}; run kinit, or check \
                 the keytab, the principal and krb5.conf",
                problems.join("; ")
            ))
        })
    }
}

impl Tgt {
    fn in_cache(cache: PrivateCache) -> Result<Self, String> {
        let credential = cache.credential()?;
        let lifetime = credential.lifetime().map_err(described)?;
        if lifetime.is_zero() {
            return Err("the ticket has expired".into());
        }
        Ok(Self { credential, cache, expiry: SystemTime::now() + lifetime })
    }
}

/// Given an empty cache, the library fills it from the default client keytab (`KRB5_CLIENT_KTNAME`).
fn of_user(path: Option<&str>, principal: Option<&str>) -> Result<PrivateCache, String> {
    PrivateCache::copy_of(path, principal).or_else(|problem| {
        let empty = PrivateCache::new();
        let may_fill = path.is_none() && principal.is_none();
        if may_fill && empty.credential().is_ok() { Ok(empty) } else { Err(problem) }
    })
}

fn name_of(source: &Source) -> String {
    let at = |path: &Option<String>, what: &str| match path {
        Some(path) => format!("the {what} {}", quoted(path)),
        None => format!("the default {what}"),
    };
    match source {
        Source::Keytab { path, .. } => at(path, "keytab"),
        Source::Cache { path, .. } => at(path, "ticket cache"),
        Source::Renewal => "renewing the last ticket".into(),
        Source::Command(_) => "sasl.kerberos.kinit.cmd".into(),
    }
}
