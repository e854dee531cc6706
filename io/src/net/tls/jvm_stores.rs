//! The stores that a JVM falls back on, which the system properties `javax.net.ssl.*` name.

use std::fs::File;
use std::path::Path;

use kuring_core::base::text::quoted;
use kuring_core::config::{Sasl, Secret, Store};

/// Java passes over a file that it cannot read, and trusts the roots that it comes with. `NONE`
/// asks for a store that is no file, so no roots may stand in for that.
pub(crate) fn truststore(properties: &Sasl) -> Option<Store> {
    let store = named_by("javax.net.ssl.trustStore", properties)?;
    let path = store.path.as_deref()?;
    if path == "NONE" || (Path::new(path).is_file() && File::open(path).is_ok()) {
        return Some(store);
    }
    tracing::warn!(
        "-Djavax.net.ssl.trustStore={} is no file that can be read, so as in Java it is passed \
         over, and the system's roots are trusted",
        quoted(path)
    );
    None
}

/// Kafka's own code never uses it, for a broker or for a token endpoint. Strimzi's handler does.
#[cfg(feature = "oidc")]
pub(crate) fn keystore(properties: &Sasl) -> Option<Store> {
    named_by("javax.net.ssl.keyStore", properties).filter(|it| it.path.as_deref() != Some("NONE"))
}

fn named_by(name: &str, properties: &Sasl) -> Option<Store> {
    let part = |suffix| {
        properties.system_property(&format!("{name}{suffix}")).filter(|value| !value.is_empty())
    };
    Some(Store {
        path: Some(part("")?.to_owned()),
        password: part("Password").map(Secret::new),
        is_pem: part("Type").is_some_and(|kind| kind.eq_ignore_ascii_case("PEM")),
        is_of_jvm: true,
    })
}
