//! One client's run through one scenario: its topic, its proxy, its producer and its outcomes.

use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kuring_testkit::TopicConfig;
use kuring_testkit::internal::{Listener, RealKafka};

use crate::PATIENCE;
use crate::client::{Client, Sending, Session};
use crate::cluster::Clusters;
use crate::load::{FIRST_UNCOUNTED, Load, Outcome};
use crate::proxy::Proxy;
use crate::tally::{Notes, Tally};

pub(crate) struct Run<'a> {
    pub(crate) client: &'a Client,
    pub(crate) clusters: &'a Clusters,
    pub(crate) kafka: &'a RealKafka,
    /// It is the producer's `client.id` too.
    pub(crate) topic: String,
    pub(crate) proxy: Proxy,
    /// The brokers' listener that the producer uses: `Plain` or `Sasl`.
    pub(crate) listener: Listener,
    pub(crate) producer: Option<Session>,
    /// By record number.
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) notes: Notes,
}

/// Plays the same part of a scenario for both clients, side by side.
pub(crate) fn each(
    runs: &mut [Run<'_>; 2],
    part: impl Fn(&mut Run<'_>) -> Result<()> + Sync,
) -> Result<()> {
    let part = |run: &mut Run<'_>| part(run).context(run.client.kind.name());
    thread::scope(|scope| {
        let threads = runs.each_mut().map(|run| scope.spawn(|| part(run)));
        threads.into_iter().try_for_each(|thread| thread.join().expect("a scenario panicked"))
    })
}

impl<'a> Run<'a> {
    pub(crate) fn new(scenario: &str, client: &'a Client, clusters: &'a Clusters) -> Self {
        Self {
            client,
            clusters,
            kafka: &clusters.home,
            topic: format!("{scenario}-{}", client.kind.name()),
            proxy: Proxy::default(),
            listener: Listener::Plain,
            producer: None,
            outcomes: Vec::new(),
            notes: Notes::default(),
        }
    }

    /// Creates the run's topic, with one partition on broker 1.
    pub(crate) fn create_topic(&self, settings: &[(&str, &str)]) -> Result<()> {
        self.create_topic_on(&[&[1]], settings)
    }

    pub(crate) fn create_topic_on(
        &self,
        replicas: &[&[i32]],
        settings: &[(&str, &str)],
    ) -> Result<()> {
        let config = TopicConfig::new(replicas.len() as i32);
        let config = settings.iter().fold(config, |config, (key, value)| config.set(key, value));
        Ok(self.kafka.create_topic_on(&self.topic, replicas, &config)?)
    }

    /// The address of the run's listener on a broker, which is numbered from 1.
    pub(crate) fn address(&self, kafka: &RealKafka, broker: usize) -> SocketAddr {
        let plain = kafka.addresses()[broker - 1];
        SocketAddr::new(plain.ip(), plain.port() + self.listener as u16)
    }

    /// Builds the producer, behind the proxy.
    pub(crate) fn open(&mut self, settings: &[(&str, &str)]) -> Result<()> {
        self.notes.is_unacknowledged = settings.contains(&("acks", "0"));
        self.producer = Some(self.open_in(self.client, settings)?);
        Ok(())
    }

    /// Builds a producer behind the proxy, in any process. Its bootstrap address leads to broker 1,
    /// and is not the address that broker 1 advertises.
    pub(crate) fn open_in(&self, client: &Client, settings: &[(&str, &str)]) -> Result<Session> {
        const LOGIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required \
                             username=\"app\" password=\"app-secret\";";
        for broker in 1..=self.kafka.addresses().len() {
            let address = self.address(self.kafka, broker);
            self.proxy.advertise(address, self.proxy.listen(address)?);
        }
        let bootstrap = format!("127.0.0.1:{}", self.proxy.listen(self.address(self.kafka, 1))?);
        let mut all = vec![("bootstrap.servers", &*bootstrap), ("client.id", &self.topic)];
        if matches!(self.listener, Listener::Sasl) {
            all.push(("security.protocol", "SASL_PLAINTEXT"));
            all.extend([("sasl.mechanism", "PLAIN"), ("sasl.jaas.config", LOGIN)]);
        }
        client.open(&[&all, settings].concat())
    }

    pub(crate) fn producer(&mut self) -> &mut Session {
        self.producer.as_mut().expect("the scenario has opened a producer")
    }

    /// Sends a load, and waits for its outcomes.
    pub(crate) fn send(&mut self, load: &Load) -> Result<()> {
        let sending = self.start(load)?;
        self.finish(sending)
    }

    /// Begins to send a load. [`Run::finish`] must come before the next.
    pub(crate) fn start(&mut self, load: &Load) -> Result<Sending> {
        let (topic, first_number) = (self.topic.clone(), self.outcomes.len());
        self.producer().start(&topic, first_number, load)
    }

    pub(crate) fn finish(&mut self, sending: Sending) -> Result<()> {
        let outcomes = self.producer().outcomes(sending)?;
        self.outcomes.extend(outcomes);
        Ok(())
    }

    /// Sends a load before any fault, and demands that it be written.
    pub(crate) fn send_first(&mut self, load: &Load) -> Result<()> {
        self.send(load)?;
        let failure = self.outcomes.iter().find(|outcome| !outcome.is_written());
        ensure!(failure.is_none(), "a record failed before any fault: {failure:?}");
        Ok(())
    }

    /// Waits until a send is waiting for room in the producer's buffer.
    pub(crate) fn wait_until_full(&mut self) -> Result<()> {
        let began = Instant::now();
        while !self.producer().is_full()? {
            ensure!(began.elapsed() < PATIENCE, "the buffer did not fill within {PATIENCE:?}");
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// Ends the producer, reads the logs with `java`'s consumer, and counts.
    pub(crate) fn tally(mut self, java: &Client) -> Result<Tally> {
        if self.notes.is_unacknowledged {
            self.producer().close()?;
            self.proxy.wait_until_drained()?;
        }
        self.producer = None;
        let mut log = java.read(self.kafka, &self.topic)?;
        log.retain(|entry| entry.number < FIRST_UNCOUNTED);
        if let Some(other) = self.clusters.other_if_started()
            && other.has_topic(&self.topic)?
        {
            self.notes.in_wrong_cluster = Some(java.read(other, &self.topic)?.len());
        }
        self.notes.faults_not_met = self.proxy.faults_left();
        Tally::new(&self.outcomes, &log, self.notes)
    }
}
