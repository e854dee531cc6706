//! What a seed decides before its run begins: the cluster, the settings and the load.

use std::time::Duration;

use kuring_core::config::Config;
use kuring_testkit::internal::{Model, ModelConfig, Sasl};
use kuring_testkit::{KafkaVersion, TopicConfig};

use crate::simulation::context::{Context, ms};
use crate::simulation::draft::Draft;
use crate::simulation::routes::Listener;
use crate::simulation::theme::Theme;

/// How bad the faults get, and so what the run may be held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Weather {
    /// No attempt is ever in doubt. Nothing may fail or be written twice, though batches split.
    Calm,
    /// Faults that retries overcome, and all the time in the world. Nothing may fail but the
    /// records that their topic refuses.
    Mild,
    /// Anything, with short timeouts.
    Harsh,
}

#[derive(Debug)]
pub(crate) struct Scenario {
    pub(crate) theme: Theme,
    pub(crate) weather: Weather,
    pub(crate) version: KafkaVersion,
    pub(crate) brokers: i32,
    pub(crate) topics: Vec<TopicPlan>,
    pub(crate) config: Config,
    pub(crate) sasl: Option<Sasl>,
    /// The brokers refuse a batch for one record without saying which.
    pub(crate) names_no_records: bool,
    /// Scripted errors may be of the kinds that blame a record, whatever the batch holds.
    pub(crate) blames_at_random: bool,
    /// Outcomes of tokens go to the polled queue, not to a listener.
    pub(crate) polls: bool,
    /// Records are sent by their topic's name, so an idle topic is forgotten.
    pub(crate) sends_by_name: bool,
    /// How long the faults and the load go on.
    pub(crate) storm: Duration,
    pub(crate) closes_in_storm: bool,
    pub(crate) latency: Duration,
    pub(crate) writers: usize,
    /// The writers are futures of `send_async`, which begin together and may be cancelled.
    pub(crate) is_async: bool,
    pub(crate) records: usize,
    pub(crate) value_len_max: usize,
    /// Values are all zeros, so whether a topic takes a batch depends on its codec.
    pub(crate) is_compressible: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct TopicPlan {
    pub(crate) name: String,
    pub(crate) partitions: i32,
    replicas: i32,
    pub(crate) batch_len_max: Option<usize>,
    pub(crate) broker_sets_time: bool,
    /// It refuses a record with no key.
    pub(crate) compacted: bool,
    /// It is missing for this long, or until the cluster is healed.
    pub(crate) comes_after: Option<Duration>,
}

impl Scenario {
    pub(crate) fn draw(theme: Theme, cx: &mut Context) -> Self {
        use KafkaVersion::{V2_1, V2_8, V3_9, V4};
        let weather = theme.draw_weather(cx);
        let brokers = cx.random.i32(1..=4);
        let version = cx.pick(&[V2_1, V2_8, V3_9, V4]);
        let sasl = cx.chance(0.2).then(|| Sasl {
            user: "user",
            password: "secret",
            session_lifetime: cx.pick(&[None, Some(ms(1500)), Some(ms(3000))]),
        });
        let mut config = draw_config(theme, weather, brokers, sasl.is_some(), cx);
        // Kafka 2.1 demands that a producer start at 0.
        if version != V2_1 && cx.chance(0.3) {
            config.first_sequence = i32::MAX - cx.random.i32(0..100);
        }
        let topics = (0..cx.pick(&[1, 1, 2, 3])).map(|number| TopicPlan {
            name: format!("t{number}"),
            partitions: cx.pick(&[1, 1, 2, 3, 7]),
            replicas: cx.random.i32(1..=brokers),
            batch_len_max: cx.pick(&[None, None, Some(700), Some(3000)]),
            broker_sets_time: cx.chance(0.25),
            compacted: cx.chance(0.2),
            comes_after: None,
        });
        let mut scenario = Self {
            theme,
            weather,
            brokers,
            topics: topics.collect(),
            version,
            config,
            sasl,
            names_no_records: cx.chance(0.2),
            blames_at_random: weather == Weather::Harsh && cx.chance(0.3),
            polls: cx.random.bool(),
            sends_by_name: cx.chance(0.3),
            storm: ms(cx.pick(&[100, 1000, 4000])),
            closes_in_storm: cx.chance(0.25),
            latency: ms(cx.pick(&[1, 4, 10])),
            writers: cx.random.usize(1..=3),
            is_async: cx.chance(0.25),
            records: cx.pick(&[30, 200, 600]),
            value_len_max: cx.pick(&[20, 300, 300, 5000]),
            is_compressible: false,
        };
        if sasl.is_some() {
            // A record may have to wait for the eight round trips of a new connection.
            scenario.latency = scenario.latency.min(scenario.config.delivery_timeout / 30);
        }
        if theme.may_hold() && cx.chance(0.3) {
            scenario.stop_waiting_for_metadata(cx);
        }
        theme.adapt(&mut scenario, cx);
        scenario
    }

    /// Whether sends accept records for a topic whose partitions are not known.
    pub(crate) fn holds(&self) -> bool {
        !self.config.waits_for_metadata
    }

    fn stop_waiting_for_metadata(&mut self, cx: &mut Context) {
        self.config.waits_for_metadata = false;
        let longest = if self.is_forgiving() { 1.0 } else { 2.0 };
        for topic in &mut self.topics {
            let absence = self.storm.mul_f64(longest * cx.random.f64());
            topic.comes_after = cx.chance(0.6).then_some(absence);
        }
    }

    /// Whether nothing may fail.
    pub(crate) fn is_forgiving(&self) -> bool {
        self.weather != Weather::Harsh
    }

    pub(crate) fn build_cluster(&self) -> Model {
        let addresses: Vec<_> =
            (1..=self.brokers).map(|broker| Listener::First.address(broker)).collect();
        let mut model = Model::new(&addresses, self.broker_config()).unwrap();
        let present = self.topics.iter().filter(|topic| topic.comes_after.is_none());
        present.for_each(|topic| topic.create(topic.partitions, &mut model));
        model.deny_reads(matches!(self.theme, Theme::Backfill { denies_reads: true, .. }));
        model
    }

    pub(crate) fn broker_config(&self) -> ModelConfig {
        let mut config = ModelConfig {
            version: self.version,
            auto_create: false,
            names_no_records: self.names_no_records,
            sasl: self.sasl,
            ..ModelConfig::default()
        };
        if !self.is_backfill() {
            config.producer_expiration_ms = i64::MAX;
        }
        config
    }

    pub(crate) fn is_backfill(&self) -> bool {
        matches!(self.theme, Theme::Backfill { .. })
    }

    /// The brokers' wall clock. It is ahead of every record's timestamp, by years unless it is to
    /// expire producers. A broker's time that equals a batch's largest timestamp is all that it
    /// says of a duplicate, so then nobody could tell whose time the log has.
    pub(crate) fn broker_ms(&self, cx: &Context) -> i64 {
        if self.is_backfill() {
            cx.wall_ms() + 1000
        } else {
            1_900_000_000_000 + cx.clock.elapsed_ms()
        }
    }
}

impl TopicPlan {
    pub(crate) fn renamed(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self.clone() }
    }

    pub(crate) fn may_refuse(&self, draft: &Draft) -> bool {
        self.batch_len_max.is_some_and(|limit| draft.batch_len_bound() > limit)
            || (self.compacted && draft.key.is_none())
    }

    pub(crate) fn create(&self, partitions: i32, model: &mut Model) {
        let mut config = TopicConfig::new(partitions).replicas(self.replicas);
        if let Some(len) = self.batch_len_max {
            config = config.set("max.message.bytes", len);
        }
        if self.broker_sets_time {
            config = config.set("message.timestamp.type", "LogAppendTime");
        }
        if self.compacted {
            config = config.set("cleanup.policy", "compact");
        }
        model.create_topic_with(&self.name, &config).unwrap();
    }
}

fn draw_config(
    theme: Theme,
    weather: Weather,
    brokers: i32,
    uses_sasl: bool,
    cx: &mut Context,
) -> Config {
    const FOR_EVER: u64 = i32::MAX as u64;
    let harsh = weather == Weather::Harsh;
    let idempotent = cx.chance(0.7);
    // The simulated driver sleeps all the same, but a spinning sender keeps standbys.
    let (linger, idle) =
        cx.pick(&[(0, "park"), (0, "spin"), (1, "park"), (5, "park"), (100, "park")]);
    let request_timeout =
        if weather == Weather::Calm { 30_000 } else { cx.pick(&[100, 300, 1000]) };
    let patience = if harsh { cx.pick(&[0, 200, 1000, 5000, 30_000]) } else { 600_000 };
    let retries = if harsh { cx.pick(&[0, 1, 3, FOR_EVER, FOR_EVER, FOR_EVER]) } else { FOR_EVER };
    let in_flight = cx.pick(&[1, 2, 5, 5, if idempotent { 5 } else { 9 }]);
    let mut numbers = vec![
        ("retries", retries.max(idempotent.into())),
        ("max.in.flight.requests.per.connection", in_flight),
        ("linger.ms", linger),
        ("buffer.memory", cx.pick(&[16, 32, 64, 64, 128]) << 10),
        ("max.block.ms", if harsh { cx.pick(&[1, 100, 2000]) } else { patience }),
        ("request.timeout.ms", request_timeout),
        ("delivery.timeout.ms", linger + request_timeout + patience),
        ("retry.backoff.ms", cx.pick(&[0, 5, 20, 20, 100, 100])),
        ("retry.backoff.max.ms", cx.pick(&[50, 1000])),
        ("reconnect.backoff.ms", cx.pick(&[0, 10, 10, 50, 50, 50])),
        ("reconnect.backoff.max.ms", cx.pick(&[50, 1000])),
        ("socket.connection.setup.timeout.ms", cx.pick(&[200, 1500])),
        ("socket.connection.setup.timeout.max.ms", 2000),
        ("metadata.max.age.ms", cx.pick(&[0, 500, 500, 300_000, 300_000, 300_000, 300_000])),
        ("connections.max.idle.ms", cx.pick(&[1, 200, 540_000, 540_000])),
        ("partitioner.availability.timeout.ms", cx.pick(&[0, 0, 20])),
        ("compression.threads", cx.pick(&[0, 2])),
        ("connections.per.broker", cx.random.clone().choice([1, 1, 1, 2, 3]).unwrap_or(1)),
    ];
    numbers
        .extend(cx.pick(&[None, None, Some(0), Some(200), Some(2000)]).map(|n| ("batch.size", n)));
    numbers.extend(cx.chance(0.2).then_some(("max.request.size", 6000)));

    let rebootstraps = weather != Weather::Calm && cx.chance(0.3);
    numbers.extend(rebootstraps.then_some(("metadata.recovery.rebootstrap.trigger.ms", 500)));

    // Broker 0 does not exist.
    let listed = cx.random.i32(0..=1)..=cx.random.i32(1..=brokers);
    let host = cx.pick(&["127.0.0.1", "kafka.test"]);
    let listener =
        if theme == Theme::SwappedAddresses { Listener::Bootstrap } else { Listener::First };
    let bootstrap: Vec<_> =
        listed.map(|id| format!("{host}:{}", listener.address(id).port())).collect();
    let acks = if idempotent { "all" } else { cx.pick(&["all", "1", "1", "0"]) };
    let mut settings = vec![
        ("bootstrap.servers", bootstrap.join(",")),
        ("enable.idempotence", idempotent.to_string()),
        ("acks", acks.to_owned()),
        ("sender.idle", idle.to_owned()),
        ("compression.type", cx.pick(&["none", "none", "none", "snappy"]).to_owned()),
        ("enable.gapless.guarantee", (harsh && idempotent && cx.chance(0.2)).to_string()),
    ];
    if uses_sasl {
        let login = [
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.mechanism", "PLAIN"),
            ("sasl.username", "user"),
            ("sasl.password", "secret"),
        ];
        settings.extend(login.map(|(key, value)| (key, value.to_owned())));
    }
    settings.extend(numbers.into_iter().map(|(key, number)| (key, number.to_string())));
    // The setting's least value is longer than any storm.
    Config { topic_idle_max: ms(cx.pick(&[0, 300, 300_000])), ..Config::parse(&settings).unwrap() }
}
