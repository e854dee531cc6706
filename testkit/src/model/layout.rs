//! What a controller knows: the brokers, the topics, and who leads each partition.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use uuid::Uuid;

use crate::Error;
use crate::error::Result;

#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub(super) cluster_id: String,
    pub(super) brokers: BTreeMap<i32, Broker>,
    pub(super) topics: BTreeMap<String, Topic>,
    pub(super) transaction_coordinator: i32,
    pub(super) group_coordinator: i32,
}

#[derive(Clone, Debug)]
pub(super) struct Broker {
    pub(super) address: SocketAddr,
    pub(super) rack: Option<String>,
    pub(super) up: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Topic {
    pub(super) id: Uuid,
    pub(super) replicas: i32,
    pub(super) partitions: Vec<Partition>,
}

#[derive(Clone, Debug)]
pub(super) struct Partition {
    pub(super) leadership: Leadership,
    pub(super) leader_epoch: i32,
    pub(super) replicas: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Leadership {
    Led(i32),
    /// Its leader stopped. The next of its replicas to start takes over.
    Offline,
    /// A test took its leader away, and only a test gives it another.
    Withheld,
}

impl Layout {
    pub(super) fn new(addresses: &[SocketAddr]) -> Self {
        let brokers = addresses.iter().map(|&address| Broker { address, rack: None, up: true });
        let cluster_id = "kuringEmbeddedClusterA".to_owned();
        Self {
            cluster_id,
            brokers: (1..).zip(brokers).collect(),
            topics: BTreeMap::new(),
            transaction_coordinator: 1,
            group_coordinator: addresses.len() as i32,
        }
    }

    pub(super) fn broker_count(&self) -> i32 {
        self.brokers.len() as i32
    }

    pub(super) fn is_up(&self, broker: i32) -> bool {
        self.brokers.get(&broker).is_some_and(|broker| broker.up)
    }

    pub(super) fn broker(&self, broker: i32) -> Result<&Broker> {
        self.brokers.get(&broker).ok_or_else(|| {
            let count = self.broker_count();
            Error::new(format!("there is no broker {broker}; the brokers are 1 to {count}"))
        })
    }

    /// The broker, if it can be given work.
    pub(super) fn running(&self, broker: i32) -> Result<i32> {
        if !self.broker(broker)?.up {
            return Err(Error::new(format!(
                "broker {broker} is stopped and cannot lead; call `start_broker` first"
            )));
        }
        Ok(broker)
    }

    pub(super) fn broker_mut(&mut self, broker: i32) -> Result<&mut Broker> {
        self.broker(broker)?;
        Ok(self.brokers.get_mut(&broker).expect("found just above"))
    }

    pub(super) fn topic(&self, name: &str) -> Result<&Topic> {
        self.topics.get(name).ok_or_else(|| {
            Error::new(format!("there is no topic {name:?}; create it with `create_topic`"))
        })
    }

    pub(super) fn partition(&self, topic: &str, index: i32) -> Result<&Partition> {
        let found = self.topic(topic)?;
        found.partition(index).ok_or_else(|| {
            let last = found.partitions.len() - 1;
            Error::new(format!(
                "topic {topic:?} has no partition {index}; its partitions are 0 to {last}"
            ))
        })
    }

    pub(super) fn partition_mut(&mut self, topic: &str, index: i32) -> Result<&mut Partition> {
        self.partition(topic, index)?;
        let topic = self.topics.get_mut(topic).expect("found just above");
        Ok(&mut topic.partitions[index as usize])
    }

    /// Adds partitions to a topic until it has `total`. Partition 0 prefers broker 1, and so on
    /// around the brokers, so that a test knows the leaders without asking.
    pub(super) fn grow(&mut self, topic: &str, total: i32) {
        let broker_count = self.broker_count();
        let topic = self.topics.get_mut(topic).expect("callers have looked the topic up");
        for index in topic.partitions.len() as i32..total {
            let replicas: Vec<_> =
                (0..topic.replicas).map(|rank| (index + rank) % broker_count + 1).collect();
            let leadership = elect(&replicas, &self.brokers);
            topic.partitions.push(Partition { leadership, leader_epoch: 0, replicas });
        }
    }

    pub(super) fn stop(&mut self, broker: i32, fail_over: bool) {
        self.brokers.entry(broker).and_modify(|broker| broker.up = false);
        self.elect_coordinators();
        for partition in self.topics.values_mut().flat_map(|topic| &mut topic.partitions) {
            if partition.leader() == Some(broker) {
                let candidates = if fail_over { partition.replicas.as_slice() } else { &[] };
                partition.change_leadership(elect(candidates, &self.brokers));
            }
        }
    }

    pub(super) fn start(&mut self, broker: i32) {
        self.brokers.entry(broker).and_modify(|broker| broker.up = true);
        self.elect_coordinators();
        for partition in self.topics.values_mut().flat_map(|topic| &mut topic.partitions) {
            if partition.leadership == Leadership::Offline && partition.replicas.contains(&broker) {
                partition.change_leadership(Leadership::Led(broker));
            }
        }
    }

    fn elect_coordinators(&mut self) {
        let Some((&running, _)) = self.brokers.iter().find(|(_, broker)| broker.up) else { return };
        for coordinator in [&mut self.transaction_coordinator, &mut self.group_coordinator] {
            if !self.brokers[coordinator].up {
                *coordinator = running;
            }
        }
    }

    pub(super) fn in_sync(&self, partition: &Partition) -> impl Iterator<Item = i32> {
        partition.replicas.iter().copied().filter(|&replica| self.is_up(replica))
    }
}

impl Topic {
    pub(super) fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }
}

impl Partition {
    pub(super) fn leader(&self) -> Option<i32> {
        match self.leadership {
            Leadership::Led(broker) => Some(broker),
            Leadership::Offline | Leadership::Withheld => None,
        }
    }

    pub(super) fn change_leadership(&mut self, leadership: Leadership) {
        self.leadership = leadership;
        self.leader_epoch += 1;
    }
}

fn elect(candidates: &[i32], brokers: &BTreeMap<i32, Broker>) -> Leadership {
    let winner = candidates.iter().find(|candidate| brokers[candidate].up);
    winner.map_or(Leadership::Offline, |&broker| Leadership::Led(broker))
}

pub(super) fn check_partition_count(count: i32) -> Result<()> {
    // The bound turns a slip into a message instead of an allocation failure.
    if !(1..=1_000_000).contains(&count) {
        return Err(Error::new(format!("a topic needs 1 to 1000000 partitions, not {count}")));
    }
    Ok(())
}
