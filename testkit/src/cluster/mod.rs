//! The model behind loopback sockets.

mod builder;
mod connection;
mod listener;
mod security;
mod shared;
#[cfg(feature = "tls")]
mod tls;
mod transactions;

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use self::builder::ClusterBuilder;
use self::listener::Listener;
use self::security::Security;
use self::shared::{Shared, State, now_ms};
use crate::model::{Model, ModelConfig, committed};
use crate::{BatchInfo, Error, Fault, Record, Stats, TopicConfig};

/// Kafka brokers on loopback ports, inside this process.
///
/// Brokers are numbered from 1 and partitions from 0. Every change has taken effect on all brokers
/// when its method returns. Dropping the cluster closes its sockets and ends its threads.
///
/// # Errors
///
/// A method fails if it is given a broker, topic or partition that does not exist.
pub struct Cluster {
    shared: Arc<Shared>,
    /// Its lock is taken before the shared one, and keeps stops and starts from interleaving.
    listeners: Mutex<Vec<Listener>>,
}

/// Starting, and topics.
impl Cluster {
    /// Starts this many brokers with default settings.
    pub fn start(brokers: i32) -> Result<Self, Error> {
        Self::builder().brokers(brokers).start()
    }

    /// Settings for a cluster other than the default.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::new()
    }

    /// The value for a client's `bootstrap.servers`: every broker's address, by broker number,
    /// with commas between.
    pub fn bootstrap(&self) -> String {
        let addresses: Vec<_> = self.listeners().iter().map(|l| l.address.to_string()).collect();
        addresses.join(",")
    }

    /// How many brokers there are, stopped ones included.
    pub fn broker_count(&self) -> i32 {
        self.listeners().len() as i32
    }

    /// The id that the brokers report.
    pub fn cluster_id(&self) -> String {
        self.shared.lock().model.cluster_id().to_owned()
    }

    /// Changes the id that the brokers report, and nothing else.
    pub fn set_cluster_id(&self, id: &str) -> Result<(), Error> {
        self.shared.lock().model.set_cluster_id(id)
    }

    /// Creates a topic with a replica on every broker.
    ///
    /// Broker 1 leads partition 0, broker 2 leads partition 1, and so on around the brokers.
    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<(), Error> {
        self.shared.lock().model.create_topic(name, partitions)
    }

    /// Creates a topic with its own number of replicas or settings.
    pub fn create_topic_with(&self, name: &str, config: &TopicConfig) -> Result<(), Error> {
        self.shared.lock().model.create_topic_with(name, config)
    }

    /// Gives a topic this many more partitions.
    pub fn add_partitions(&self, topic: &str, count: i32) -> Result<(), Error> {
        self.shared.lock().model.add_partitions(topic, count)
    }

    /// Deletes a topic. If it is created again, it has a new id, no records and leader epochs of 0.
    pub fn delete_topic(&self, topic: &str) -> Result<(), Error> {
        self.shared.lock().model.delete_topic(topic)
    }

    fn launch(
        brokers: i32,
        first: SocketAddr,
        config: ModelConfig,
        security: Security,
    ) -> Result<Self, Error> {
        let listeners: Vec<_> = (1..=brokers)
            .map(|broker| {
                let address = address_of(broker, first)?;
                Listener::reserve(broker, address)
                    .map_err(|cause| cannot_listen(broker, address, &cause))
            })
            .collect::<Result<_, _>>()?;
        let addresses: Vec<_> = listeners.iter().map(|listener| listener.address).collect();
        let mut model = Model::new(&addresses, config)?;
        if let Some(sasl) = &security.sasl {
            model.require_login(sasl.clone());
        }
        let shared = Arc::new(Shared::new(model, config, security));
        let cluster = Self { shared, listeners: Mutex::new(listeners) };
        for (broker, listener) in (1..).zip(cluster.listeners().iter_mut()) {
            listener
                .open(&cluster.shared)
                .map_err(|cause| cannot_listen(broker, listener.address, &cause))?;
        }
        Ok(cluster)
    }

    fn listeners(&self) -> MutexGuard<'_, Vec<Listener>> {
        self.listeners.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reading back. A count-only cluster has only [`stats`](Self::stats); the others fail on it.
impl Cluster {
    /// The records of a partition, by offset, as a `read_committed` consumer sees them: without
    /// those of aborted transactions, and up to the first of an open one.
    pub fn records(&self, topic: &str, partition: i32) -> Result<Vec<Record>, Error> {
        // Decoding outside the lock keeps the brokers serving meanwhile.
        let batches = self.shared.lock_now().model.stored(topic, partition)?.to_vec();
        Ok(committed(&batches).flat_map(|batch| batch.records()).collect())
    }

    /// All records of a partition, by offset, as a `read_uncommitted` consumer sees them.
    pub fn uncommitted_records(&self, topic: &str, partition: i32) -> Result<Vec<Record>, Error> {
        let batches = self.shared.lock().model.stored(topic, partition)?.to_vec();
        Ok(batches.iter().flat_map(|batch| batch.records()).collect())
    }

    /// Visits the [`records`](Self::records) of a topic without holding them all at once. Those of
    /// each partition come by offset.
    pub fn for_each_record(&self, topic: &str, mut visit: impl FnMut(Record)) -> Result<(), Error> {
        let partitions = self.shared.lock_now().model.partition_count(topic)?;
        for partition in 0..partitions {
            let batches = self.shared.lock().model.stored(topic, partition)?.to_vec();
            committed(&batches).flat_map(|batch| batch.records()).for_each(&mut visit);
        }
        Ok(())
    }

    /// All batches of a partition, by offset.
    pub fn batches(&self, topic: &str, partition: i32) -> Result<Vec<BatchInfo>, Error> {
        self.shared.lock().model.batches(topic, partition)
    }

    /// A snapshot of the cluster's counters.
    pub fn stats(&self) -> Stats {
        let state = self.shared.lock_now();
        Stats { open_connections: state.connections.len(), ..state.model.stats().clone() }
    }
}

/// Leaders and brokers.
impl Cluster {
    /// The broker that leads a partition, if one does.
    pub fn leader(&self, topic: &str, partition: i32) -> Result<Option<i32>, Error> {
        self.shared.lock().model.leader(topic, partition)
    }

    /// The brokers that hold a partition.
    pub fn replicas(&self, topic: &str, partition: i32) -> Result<Vec<i32>, Error> {
        self.shared.lock().model.replicas(topic, partition)
    }

    /// Those of a partition's replicas whose brokers are running. The others are offline.
    pub fn in_sync_replicas(&self, topic: &str, partition: i32) -> Result<Vec<i32>, Error> {
        self.shared.lock().model.in_sync_replicas(topic, partition)
    }

    /// Names the rack that a broker is advertised in. By default it is in none.
    pub fn set_rack(&self, broker: i32, rack: &str) -> Result<(), Error> {
        self.shared.lock().model.set_rack(broker, rack)
    }

    /// Makes a broker go on answering Metadata requests with the cluster as it is now. It still
    /// judges Produce requests by the true state.
    pub fn freeze_metadata(&self, broker: i32) -> Result<(), Error> {
        self.shared.lock().model.freeze_metadata(broker)
    }

    /// Makes a broker's metadata current again.
    pub fn thaw_metadata(&self, broker: i32) -> Result<(), Error> {
        self.shared.lock().model.thaw_metadata(broker)
    }

    /// Makes a running broker the leader of a partition, under a higher leader epoch.
    pub fn move_leader(&self, topic: &str, partition: i32, broker: i32) -> Result<(), Error> {
        self.shared.lock().model.move_leader(topic, partition, broker)
    }

    /// Stops a running broker as a crash would: its connections close, its port refuses new ones,
    /// and its partitions move to replicas on running brokers. No record is lost.
    pub fn stop_broker(&self, broker: i32) -> Result<(), Error> {
        self.stop(broker, Model::stop_broker)
    }

    /// Stops a running broker, and leaves its partitions without a leader until one of their
    /// replicas starts or [`move_leader`](Self::move_leader) names one.
    pub fn stop_broker_leaderless(&self, broker: i32) -> Result<(), Error> {
        self.stop(broker, Model::stop_broker_leaderless)
    }

    /// Starts a stopped broker on its old port, neither paused nor holding answers. It takes over
    /// those of its partitions that have no leader; the others stay where they moved.
    ///
    /// Like Kafka, it has forgotten each producer whose last batch in a partition has a record
    /// timestamp that is a day old, unless the producer has a transaction open there.
    pub fn start_broker(&self, broker: i32) -> Result<(), Error> {
        let mut listeners = self.listeners();
        self.shared.lock().model.check_broker(broker)?;
        let listener = &mut listeners[broker as usize - 1];
        listener
            .open(&self.shared)
            .map_err(|cause| cannot_listen(broker, listener.address, &cause))?;
        self.shared.lock().model.start_broker(broker)
    }

    /// Moves a broker to a new port, which metadata and [`bootstrap`](Self::bootstrap) then give.
    /// Its connections close, and its old port refuses new ones. It keeps its partitions, is no
    /// longer paused or holding answers, and stays stopped if it was.
    pub fn move_broker(&self, broker: i32) -> Result<(), Error> {
        let mut listeners = self.listeners();
        self.shared.lock().model.check_broker(broker)?;
        let listener = &mut listeners[broker as usize - 1];
        listener
            .relocate(&self.shared)
            .map_err(|cause| cannot_listen(broker, listener.address, &cause))?;
        if self.shared.lock().model.is_up(broker) {
            listener
                .open(&self.shared)
                .map_err(|cause| cannot_listen(broker, listener.address, &cause))?;
        }
        self.shared.lock().model.set_address(broker, listener.address)
    }

    /// Freezes a running broker: it takes connections but stops reading and answering, and keeps
    /// its partitions.
    pub fn pause_broker(&self, broker: i32) -> Result<(), Error> {
        self.change_running(broker, |state| state.paused.insert(broker))
    }

    /// Ends a pause. The broker serves the requests that piled up, as a thawed process does.
    pub fn resume_broker(&self, broker: i32) -> Result<(), Error> {
        self.change_running(broker, |state| state.paused.remove(&broker))
    }

    /// Closes every connection to every broker. Clients may reconnect at once.
    pub fn drop_connections(&self) {
        self.shared.change(|state| state.connections.clear());
    }

    fn stop(
        &self,
        broker: i32,
        how: fn(&mut Model, i32) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut listeners = self.listeners();
        how(&mut self.shared.lock().model, broker)?;
        listeners[broker as usize - 1].close(&self.shared);
        Ok(())
    }

    fn change_running(
        &self,
        broker: i32,
        how: impl FnOnce(&mut State) -> bool,
    ) -> Result<(), Error> {
        self.shared.change(|state| {
            state.model.check_broker(broker)?;
            if !state.model.is_up(broker) {
                return Err(Error::new(format!(
                    "broker {broker} is stopped; call `start_broker` first"
                )));
            }
            how(state);
            Ok(())
        })
    }
}

/// Faults in single requests.
impl Cluster {
    /// Scripts a fault for coming requests. Fails if it could never strike.
    pub fn inject(&self, fault: Fault) -> Result<(), Error> {
        self.shared.lock().model.inject(fault)
    }

    /// How many more requests the injected faults will strike. 0 shows that all have struck.
    pub fn pending_faults(&self) -> usize {
        self.shared.lock().model.pending_faults()
    }

    /// Withdraws the faults that have yet to strike.
    pub fn clear_faults(&self) {
        self.shared.lock().model.clear_faults();
    }

    /// Makes a running broker keep its answers back while it goes on reading and appending, so
    /// that [`in_flight`](Self::in_flight) shows how far a client runs ahead.
    pub fn hold_answers(&self, broker: i32) -> Result<(), Error> {
        self.change_running(broker, |state| state.holding.insert(broker))
    }

    /// Sends the held answers in order, and stops holding new ones.
    pub fn release_answers(&self, broker: i32) -> Result<(), Error> {
        self.change_running(broker, |state| state.holding.remove(&broker))
    }

    /// The most answers that are now held or delayed on any one connection to a broker.
    pub fn in_flight(&self, broker: i32) -> Result<usize, Error> {
        let state = self.shared.lock();
        state.model.check_broker(broker)?;
        let connections = state.connections.values().filter(|c| c.broker == broker);
        Ok(connections.map(|connection| connection.outbox.len()).max().unwrap_or(0))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.listeners().iter_mut().for_each(|listener| listener.close(&self.shared));
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("bootstrap", &self.bootstrap()).finish_non_exhaustive()
    }
}

/// Reaches the controls that only the model has. `change` is also given the brokers' wall clock.
pub fn with_model<T>(cluster: &Cluster, change: impl FnOnce(&mut Model, i64) -> T) -> T {
    change(&mut cluster.shared.lock().model, now_ms())
}

/// Does [`Model::rebuild`], and closes every connection in the same instant.
pub fn rebuild(cluster: &Cluster) {
    cluster.shared.change(|state| {
        state.model.rebuild();
        state.connections.clear();
    });
}

fn address_of(broker: i32, first: SocketAddr) -> Result<SocketAddr, Error> {
    if first.port() == 0 {
        return Ok(first);
    }
    let port = i32::from(first.port()) + broker - 1;
    let port = port.try_into().map_err(|_| {
        Error::new(format!("broker {broker} would need port {port}; start from a lower port"))
    })?;
    Ok((first.ip(), port).into())
}

fn cannot_listen(broker: i32, address: SocketAddr, cause: &io::Error) -> Error {
    let fix = if cause.kind() == io::ErrorKind::AddrInUse { "; choose another port" } else { "" };
    Error::new(format!("broker {broker} cannot listen on {address}: {cause}{fix}"))
}
