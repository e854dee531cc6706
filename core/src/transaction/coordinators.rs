//! Which brokers coordinate our transactions and a consumer group's offsets, and getting a connection
//! to them.

use super::{Event, TransactionManager};
use crate::base::address::Address;
use crate::base::ids::{BrokerId, NodeIndex};
use crate::client::NetworkClient;
use crate::context::Context;
use crate::protocol::find_coordinator::CoordinatorType;

/// What a broker is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Group,
    Transaction,
    /// It leads the partition of a prepared transaction's witness, and is reached as a coordinator is.
    Leader,
}

impl From<CoordinatorType> for Role {
    fn from(kind: CoordinatorType) -> Self {
        match kind {
            CoordinatorType::Group => Self::Group,
            CoordinatorType::Transaction => Self::Transaction,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Coordinators {
    /// One for each [`Role`]. Of the groups, only the latest is remembered.
    known: [Option<Coordinator>; 3],
    /// How often in a row each has answered `NOT_COORDINATOR`. They are counted apart, because one
    /// may go on answering well while the connection to the other has reached the wrong broker.
    denials: [u32; 3],
}

#[derive(Debug)]
struct Coordinator {
    /// The transactional id, the group's id or the witness's topic.
    key: String,
    broker: BrokerId,
    /// A connection has been asked for. If there is none now and none to come, it has failed.
    is_dialled: bool,
}

impl Coordinators {
    pub(super) fn knows(&self, role: Role, key: &str) -> bool {
        self.known[role as usize].as_ref().is_some_and(|known| known.key == key)
    }

    pub(super) fn forget(&mut self, role: Role) {
        self.known[role as usize] = None;
    }

    /// Returns how many denials there have now been in a row.
    pub(super) fn count_denial(&mut self, role: Role) -> u32 {
        let denials = &mut self.denials[role as usize];
        *denials = denials.wrapping_add(1);
        *denials
    }

    pub(super) fn clear_denials(&mut self, role: Role) {
        self.denials[role as usize] = 0;
    }
}

impl TransactionManager {
    pub(super) fn learn_coordinator<T>(
        &mut self,
        client: &mut NetworkClient<T>,
        (role, key): (Role, &str),
        (broker, address): (BrokerId, Address),
        cx: &Context,
    ) {
        match client.node_of(broker) {
            Some(node) if *client.name(node).address() == address => {}
            Some(_) => self.events.push_back(Event::NeedsMetadata),
            None => _ = client.add_broker(broker, address, cx),
        }
        let known = Coordinator { key: key.to_owned(), broker, is_dialled: false };
        self.coordinators.known[role as usize] = Some(known);
    }

    /// The coordinator's node, if it can take a request now. If not, this works towards that.
    pub(super) fn reach_coordinator<T>(
        &mut self,
        client: &mut NetworkClient<T>,
        role: Role,
        cx: &mut Context,
    ) -> Option<NodeIndex> {
        let known = self.coordinators.known[role as usize].as_mut()?;
        match client.node_of(known.broker) {
            Some(node) if client.is_established(node) => {
                known.is_dialled = false;
                return client.room(node, cx).map(|_| node);
            }
            Some(node) if !known.is_dialled || client.is_connecting(node) => {
                known.is_dialled = true;
                client.want_connection(node);
                self.trouble = client.trouble_of(node).or(self.trouble.take());
            }
            // The coordinator may have moved to another broker.
            lost => {
                self.coordinators.forget(role);
                self.retry_later(lost.and_then(|node| client.failure_of(node).cloned()), false, cx);
            }
        }
        None
    }
}
