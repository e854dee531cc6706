//! Settings from a map, and from environment variables.

use std::fmt::Display;

use kuring_core::config::Variable;
use kuring_core::types::error::Error;

use super::Builder;

/// Settings from a map, and from environment variables.
impl Builder {
    /// Gives every key and value of a map or a list, as if by [`set`](Self::set). A `HashMap` has
    /// no order, so it should not have one setting under both Java's name and librdkafka's.
    ///
    /// ```
    /// # use std::collections::HashMap;
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// # let bootstrap = cluster.bootstrap();
    /// let options = HashMap::from([("bootstrap.servers", bootstrap.as_str()), ("acks", "all")]);
    /// let producer = kuring::Builder::new().set_all(&options).build()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_all<K: AsRef<str>, V: Display>(
        self,
        settings: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        settings.into_iter().fold(self, |builder, (key, value)| builder.set(key, value))
    }

    /// Gives the settings in the environment variables that begin with `prefix`, as if by
    /// [`set`](Self::set). With `"KAFKA_"`, the variable `KAFKA_LINGER_MS` gives `linger.ms`.
    ///
    /// Letter case does not matter, and `_`, `.` and `-` stand for each other. A variable that is
    /// empty counts as not set.
    ///
    /// Other programs use such prefixes too. So the variables of Kafka's scripts (`KAFKA_OPTS`) and
    /// the links to a Kubernetes service (`KAFKA_PORT`, `KAFKA_SERVICE_HOST`) are skipped. Any other
    /// name that is no setting, such as your own `KAFKA_TOPIC`, is skipped with a warning in the log.
    ///
    /// ```no_run
    /// // The environment overrides the line before it, and cannot override the line after it.
    /// let producer = kuring::Builder::new()
    ///     .set("bootstrap.servers", "localhost:9092")
    ///     .env("KAFKA_")?
    ///     .set("acks", "all")
    ///     .build()?;
    /// # Ok::<(), kuring::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) if a value is bad or is not UTF-8, if a name is within a
    /// typing mistake of a setting's, or if it is that of a refused setting. That includes every
    /// unknown name that goes on with `SSL_` or `SASL_`, since skipping it could weaken security.
    ///
    /// The error names the variable in place of its value, and so do those of
    /// [`build`](Self::build). Only a conflict between two valid settings may show their numbers.
    pub fn env(mut self, prefix: &str) -> Result<Self, Error> {
        let variables = Variable::select(prefix, std::env::vars_os())?;
        self.settings.extend(variables.iter().map(Variable::setting));
        self.variables.extend(variables);
        Ok(self)
    }

    /// `error`, naming the variables that gave the settings which it is about.
    pub(super) fn with_variables_named(&self, error: Error) -> Error {
        let is_in_force = |variable: &&Variable| {
            let given = variable.setting();
            self.settings.iter().rfind(|(key, _)| *key == given.0) == Some(&given)
        };
        let variables = self.variables.iter().filter(is_in_force);
        variables.fold(error, |error, variable| variable.name_in(error))
    }
}

/// Short for `Builder::new().set_all(settings)`.
impl<K: AsRef<str>, V: Display> FromIterator<(K, V)> for Builder {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(settings: I) -> Self {
        Self::new().set_all(settings)
    }
}
