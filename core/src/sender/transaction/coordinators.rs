//! Which brokers coordinate, and getting a connection to them.

use crate::config::Address;
use crate::protocol::find_coordinator::CoordinatorType;
use crate::sender::Sender;
use crate::sender::network::Network;

#[derive(Debug, Default)]
pub(super) struct Coordinators {
    /// By [`CoordinatorType`]. Of the groups, only the latest is remembered.
    known: [Option<Coordinator>; 2],
}

#[derive(Debug)]
struct Coordinator {
    key: String,
    broker: i32,
    /// A connection has been asked for, so if there is none and none to come, it has failed.
    is_dialled: bool,
}

impl Coordinators {
    pub(super) fn knows(&self, subject: CoordinatorType, key: &str) -> bool {
        self.known[subject as usize].as_ref().is_some_and(|known| known.key == key)
    }

    pub(super) fn forget(&mut self, subject: CoordinatorType) {
        self.known[subject as usize] = None;
    }
}

impl Sender {
    pub(super) fn learn_coordinator(
        &mut self,
        subject: CoordinatorType,
        key: String,
        found: (i32, Address),
    ) {
        let (broker, address) = found;
        match self.network.nodes.iter().find(|node| node.broker_id() == Some(broker)) {
            Some(node) if node.address == address => {}
            Some(_) => self.topics.mark_all_stale(&mut self.cx),
            None => _ = self.network.add_broker(broker, address, &self.cx),
        }
        let known = Coordinator { key, broker, is_dialled: false };
        self.transactor.coordinators.known[subject as usize] = Some(known);
    }

    /// The coordinator's slot, if it can take a request now. If not, this works towards that.
    pub(super) fn reach_coordinator(&mut self, subject: CoordinatorType) -> Option<usize> {
        let Self { transactor, network, cx, .. } = self;
        let known = transactor.coordinators.known[subject as usize].as_mut()?;
        let mut nodes = network.nodes.iter_mut().enumerate();
        match nodes.find(|(_, node)| node.broker_id() == Some(known.broker)) {
            Some((slot, node)) if node.is_established() => {
                known.is_dialled = false;
                return node.connection()?.has_room(cx).then_some(slot);
            }
            Some((_, node)) if !known.is_dialled || node.wanted || !node.is_down() => {
                (known.is_dialled, node.wanted) = (true, node.is_down());
                transactor.trouble = Network::trouble_of(node).or(transactor.trouble.take());
            }
            // It may have moved.
            lost => {
                let why = lost.and_then(|(_, node)| node.trouble.clone());
                transactor.coordinators.forget(subject);
                self.retry_later(why, false);
            }
        }
        None
    }
}
