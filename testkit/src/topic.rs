/// The shape and settings of a new topic.
///
/// ```
/// use kuring_testkit::{Cluster, TopicConfig};
///
/// let cluster = Cluster::start(3)?;
/// let config = TopicConfig::new(12).replicas(2).set("max.message.bytes", 10_000);
/// cluster.create_topic_with("orders", &config)?;
/// # Ok::<(), kuring_testkit::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct TopicConfig {
    pub(crate) partitions: i32,
    pub(crate) replicas: Option<i32>,
    pub(crate) settings: Vec<(String, String)>,
}

impl TopicConfig {
    /// A topic of this many partitions, with Kafka's default settings and a replica on every broker.
    pub fn new(partitions: i32) -> Self {
        Self { partitions, replicas: None, settings: Vec::new() }
    }

    /// How many brokers hold each partition. Only they take over when its leader stops.
    pub fn replicas(mut self, replicas: i32) -> Self {
        self.replicas = Some(replicas);
        self
    }

    /// A topic setting, by Kafka's name for it.
    ///
    /// The embedded cluster honours `cleanup.policy` (`compact` refuses null keys, but removes
    /// nothing), `max.message.bytes`, `message.timestamp.after.max.ms`,
    /// `message.timestamp.before.max.ms`, `message.timestamp.type` and `min.insync.replicas`. It
    /// refuses to create a topic with any other.
    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        self.settings.push((key.to_owned(), value.to_string()));
        self
    }
}

pub(crate) fn is_valid_name(name: &str) -> bool {
    (1..=249).contains(&name.len())
        && !matches!(name, "." | "..")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
