//! Reads where tickets come from: the options of Java's `Krb5LoginModule` if there is one, and else
//! librdkafka's keys.

use std::env;
use std::fs::File;
use std::time::Duration;

use kuring_core::base::text::quoted;
use kuring_core::config::{Kerberos, LoginModule, Sasl, Secret};

use super::kinit;

/// librdkafka's default.
const PRINCIPAL: &str = "kafkaclient";

pub(super) struct Settings {
    pub(super) service_name: String,
    /// In the order that they are tried.
    pub(super) sources: Vec<Source>,
    pub(super) relogin_min: Duration,
    pub(super) window: f64,
    pub(super) jitter: f64,
}

/// Where a TGT may come from. A path of `None` is the default of the environment or `krb5.conf`.
pub(super) enum Source {
    Keytab {
        path: Option<String>,
        principal: String,
    },
    /// If a principal is given, the cache must be that one's.
    Cache {
        path: Option<String>,
        principal: Option<String>,
    },
    /// The KDC extends the TGT that the producer has.
    Renewal,
    Command(Secret),
}

impl Settings {
    pub(super) fn read(sasl: &Sasl) -> Result<Self, String> {
        let (keys, module) = (&sasl.kerberos, sasl.module("Krb5LoginModule"));
        let sources = match module {
            Some(module) => sources_of_java(module)?,
            None => sources_of_librdkafka(keys)?,
        };
        if let [Source::Keytab { path: Some(path), .. }] = &sources[..] {
            check_keytab(path)?;
        }
        warn_of_other_conf(sasl);
        let in_module = module.and_then(|module| module.option("serviceName"));
        let service_name = match (keys.service_name.as_deref(), in_module) {
            (Some(one), Some(other)) if one != other => {
                return Err("sasl.kerberos.service.name and serviceName in sasl.jaas.config \
                            differ; remove one"
                    .into());
            }
            (one, other) => one.or(other).unwrap_or("kafka").to_owned(),
        };
        Ok(Self {
            service_name,
            sources,
            relogin_min: keys.relogin_min.unwrap_or(Duration::from_secs(60)),
            window: f64::from(keys.window_percent.unwrap_or(80)) / 100.0,
            jitter: f64::from(keys.jitter_percent.unwrap_or(5)) / 100.0,
        })
    }
}

/// The C library's GSSAPI calls find `krb5.conf` only through the environment, which is not ours to set.
fn warn_of_other_conf(sasl: &Sasl) {
    let in_use = env::var("KRB5_CONFIG").unwrap_or_else(|_| "/etc/krb5.conf".into());
    if let Some(path) =
        sasl.system_property("java.security.krb5.conf").filter(|path| *path != in_use)
    {
        tracing::warn!(
            "java.security.krb5.conf has no effect; to use that file, set KRB5_CONFIG={}",
            quoted(path)
        );
    }
}

/// As in Java, the cache comes before the keytab, and an unknown option is passed over.
fn sources_of_java(module: &LoginModule) -> Result<Vec<Source>, String> {
    let is_set = |name| module.option(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let path = |name| {
        module.option(name).map(|path| path.strip_prefix("file:").unwrap_or(path).to_owned())
    };
    let principal = module.option("principal").map(str::to_owned);
    let mut sources = Vec::new();
    if is_set("useTicketCache") {
        sources.push(Source::Cache { path: path("ticketCache"), principal: principal.clone() });
        sources.push(Source::Renewal);
    }
    if let (true, Some(principal)) = (is_set("useKeyTab"), principal) {
        let in_home = env::var("HOME").ok().map(|home| format!("{home}/krb5.keytab"));
        sources.push(Source::Keytab { path: path("keyTab"), principal: principal.clone() });
        if path("keyTab").is_none() && in_home.is_some() {
            sources.push(Source::Keytab { path: in_home, principal });
        }
    }
    if sources.is_empty() {
        return Err("Krb5LoginModule needs useKeyTab=true with keyTab and principal, or \
                    useTicketCache=true"
            .into());
    }
    Ok(sources)
}

/// librdkafka runs its command, and then uses the user's cache whatever came of that.
fn sources_of_librdkafka(keys: &Kerberos) -> Result<Vec<Source>, String> {
    let mut sources = Vec::new();
    let mut owner = None;
    if keys.relogin_min != Some(Duration::ZERO) {
        sources.extend(kinit::command(keys, PRINCIPAL)?.map(Source::Command));
        if keys.keytab.is_some() {
            let principal = keys.principal.as_deref().unwrap_or(PRINCIPAL).to_owned();
            sources.push(Source::Keytab { path: keys.keytab.clone(), principal });
            // A keytab that fails must not let the producer write as somebody else.
            owner.clone_from(&keys.principal);
        }
    }
    sources.extend([Source::Cache { path: None, principal: owner }, Source::Renewal]);
    Ok(sources)
}

/// Java's producer too fails in its constructor. A name may begin with a type, such as `FILE:`.
fn check_keytab(name: &str) -> Result<(), String> {
    let path = name.strip_prefix("FILE:").unwrap_or(name);
    File::open(path).map(drop).map_err(|error| {
        format!("keyTab {} in sasl.jaas.config cannot be read: {error}", quoted(path))
    })
}
