//! The options that the JVM of Kafka's own tools would be started with.

use std::env;

/// A later one wins.
const VARIABLES: [&str; 4] =
    ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "KAFKA_OPTS", "_JAVA_OPTIONS"];

pub(super) fn options() -> String {
    VARIABLES.map(|name| env::var(name).unwrap_or_default()).join(" ")
}

/// Kerberos's library finds `krb5.conf` only through `KRB5_CONFIG`, which safe code cannot set. So if
/// the options name another file, this process starts over with the variable. Call it before any
/// input is read.
#[cfg(feature = "kerberos")]
pub(crate) fn adopt_krb5_conf() -> anyhow::Result<()> {
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use anyhow::Context;
    use kuring_core::config::system_properties;

    const VARIABLE: &str = "KRB5_CONFIG";
    let properties = system_properties(&options());
    let given = properties.iter().rfind(|(name, _)| name == "java.security.krb5.conf");
    let path = given.map_or("", |(_, path)| path.reveal());
    if path.is_empty() || env::var_os(VARIABLE).is_some_and(|in_use| in_use == path) {
        return Ok(());
    }
    let start_over = |program| {
        let mut words = env::args_os();
        let name = words.next().unwrap_or_default();
        Err(Command::new(program).arg0(name).args(words).env(VARIABLE, path).exec())
    };
    (env::current_exe().and_then(start_over))
        .context("cannot use -Djava.security.krb5.conf; give that file in KRB5_CONFIG")
}
