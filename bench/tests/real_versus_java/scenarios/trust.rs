//! Which certificates a truststore makes a client trust.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use kuring_testkit::internal::Listener;

use crate::load::Load;
use crate::run::Run;

const PASSWORD: &str = "store-secret";

/// The store has a key, its certificate, and the authority that issued that and the broker's.
pub(super) fn key_with_chain_as_truststore(run: &mut Run<'_>) -> Result<()> {
    let folder = run.kafka.certificates()?;
    let store = folder.join(format!("{}.p12", run.topic));
    let mut openssl = Command::new("openssl");
    openssl.current_dir(&folder).args(["pkcs12", "-export", "-in", "misnamed.pem"]);
    openssl.args(["-certfile", "ca.crt", "-passout", &format!("pass:{PASSWORD}"), "-out"]);
    ensure!(openssl.arg(&store).status()?.success(), "{openssl:?} failed");

    // A proper truststore shows that nothing else is in the way.
    run.create_topic(&[])?;
    open_with(run, &folder.join("ca.p12"))?;
    let control_topic = format!("{}-control", run.topic);
    let control = run.producer().start(&control_topic, 0, &Load::lines(1))?;
    let outcomes = run.producer().outcomes(control)?;
    ensure!(outcomes[0].is_written(), "a proper truststore gave: {}", outcomes[0]);

    open_with(run, &store)?;
    run.send(&Load::lines(1))
}

/// The proxy cannot read TLS, so this producer goes straight to the broker.
fn open_with(run: &mut Run<'_>, truststore: &Path) -> Result<()> {
    run.producer = Some(run.client.open(&[
        ("bootstrap.servers", &format!("localhost:{}", run.kafka.port_of(Listener::Tls))),
        ("security.protocol", "SSL"),
        ("ssl.truststore.type", "PKCS12"),
        ("ssl.truststore.location", &truststore.to_string_lossy()),
        ("ssl.truststore.password", PASSWORD),
    ])?);
    Ok(())
}
