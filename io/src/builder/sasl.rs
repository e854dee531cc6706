//! The builder's calls for logging in.

use std::path::Path;
use std::sync::Arc;

use kuring_core::config::system_properties;

use super::Builder;
use crate::sasl::Mechanism;

impl Builder {
    /// Logs in with your own SASL mechanism, and sets `sasl.mechanism` to its name. It takes the
    /// place of any built-in one of that name. [`Mechanism`] has an example.
    pub fn sasl_mechanism(mut self, mechanism: impl Mechanism) -> Self {
        self = self.set("sasl.mechanism", mechanism.name());
        self.sasl_mechanism = Some(Arc::new(mechanism));
        self
    }

    /// Logs in as the section `KafkaClient` of a JAAS file says, unless `sasl.jaas.config` or
    /// `sasl.username` is given. [`build`](Self::build) reads the file. It is short for
    /// `java.security.auth.login.config`.
    pub fn jaas_file(self, path: impl AsRef<Path>) -> Self {
        self.set("java.security.auth.login.config", path.as_ref().display())
    }

    /// Takes the system properties that bear on TLS and logins from a JVM's options, as `KAFKA_OPTS`
    /// holds them: the JAAS file, the values of its `${...}`, Strimzi's `oauth.*`, `aws.*`, the
    /// stores of `javax.net.ssl.*`, and the token endpoint's proxy. Spaces separate the options, and
    /// all but `-DNAME=VALUE` are passed over.
    ///
    /// ```
    /// let options = "-Xmx1g -Djava.security.auth.login.config=/etc/kafka/client.conf";
    /// let builder = kuring::Producer::builder("localhost:9093").java_options(options);
    /// ```
    pub fn java_options(mut self, options: impl AsRef<str>) -> Self {
        self.system_properties.extend(system_properties(options.as_ref()));
        self
    }
}
