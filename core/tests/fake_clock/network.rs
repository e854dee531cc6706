//! Three model brokers behind a network whose round trip takes [`TRIP`]. A test scripts its faults by
//! setting its fields.

use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind::ConnectionRefused;
use std::net::SocketAddr;
use std::time::Duration;

use kuring_core::accumulator::Caller;
use kuring_core::base::time::Time;
use kuring_core::sender::{ConnectionId, Lookup, Progress};
use kuring_fuzz::rig::{Clock, Event, Network, Outgoing, PackJob, take_request};
use kuring_testkit::internal::{Model, Reply};

pub(crate) const TRIP: Duration = Duration::from_millis(1);

/// A broker's address, or a free one above 3. These are only names: nothing connects to them.
pub(crate) fn address(number: i32) -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], number as u16))
}

/// Something that the sender did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deed {
    LookUp { canonical: bool },
    Connect(SocketAddr),
    Close(SocketAddr),
    Produce(i32),
    AskMetadata,
}

pub(crate) struct ScriptedNetwork {
    pub(crate) model: Model,
    /// What the sender has done, and when.
    pub(crate) deeds: Vec<(Time, Deed)>,
    /// The broker behind each address. Any other address refuses connections.
    pub(crate) routes: BTreeMap<SocketAddr, i32>,
    /// Another cluster, and the addresses that lead to it.
    pub(crate) stranger: Option<(Vec<SocketAddr>, Model)>,
    /// Addresses from which nothing comes back.
    pub(crate) black_holes: Vec<SocketAddr>,
    /// What every host name resolves to.
    pub(crate) resolved: Vec<SocketAddr>,
    /// The bytes a second that the one link to all brokers carries, if it is narrow.
    pub(crate) bandwidth: Option<u32>,
    /// Whether the driver can see that link's progress. Behind a proxy with large buffers it cannot.
    pub(crate) sees_progress: bool,
    /// A longer request ends its connection before it has arrived.
    pub(crate) request_len_max: usize,
    /// When each request on that link begins and ends its journey, and its bytes.
    journeys: Vec<(ConnectionId, Time, Time, usize)>,
    sockets: BTreeMap<ConnectionId, SocketAddr>,
    /// The brokers of the connections whose address has been rerouted since they were made.
    kept_routes: BTreeMap<ConnectionId, i32>,
    /// Events that take no time, because they do not cross the network.
    local_events: VecDeque<Event>,
    /// Events that are on their way from the brokers, and when each arrives.
    arrivals: VecDeque<(Time, Event)>,
}

impl ScriptedNetwork {
    pub(super) fn new(model: Model) -> Self {
        Self {
            model,
            deeds: Vec::new(),
            routes: (1..=3).map(|broker| (address(broker), broker)).collect(),
            stranger: None,
            black_holes: Vec::new(),
            resolved: Vec::new(),
            bandwidth: None,
            sees_progress: false,
            request_len_max: usize::MAX,
            journeys: Vec::new(),
            sockets: BTreeMap::new(),
            kept_routes: BTreeMap::new(),
            local_events: VecDeque::new(),
            arrivals: VecDeque::new(),
        }
    }

    /// Ends a broker's connections.
    pub(super) fn cut(&mut self, now: Time, broker: i32) {
        let cut = self.sockets.iter().filter(|(_, to)| self.routes.get(to) == Some(&broker));
        self.arrivals.extend(cut.map(|(id, _)| (now + TRIP, Event::Disconnected(*id, None))));
    }

    pub(crate) fn reroute_new_connections(&mut self, address: SocketAddr, broker: i32) {
        let before = self.routes.insert(address, broker).unwrap();
        let open = self.sockets.iter().filter(|(_, to)| **to == address);
        self.kept_routes.extend(open.map(|(id, _)| (*id, before)));
    }

    fn serve(&mut self, clock: Clock, id: ConnectionId, request: &[u8]) {
        let Some(broker) = self.broker_at(id) else { return };
        let now = clock.now;
        if request.len() > self.request_len_max {
            return self.answer(now, id, Event::Disconnected(id, None));
        }
        match request[4..6] {
            [0, 0] => self.deeds.push((now, Deed::Produce(broker))),
            [0, 3] => self.deeds.push((now, Deed::AskMetadata)),
            _ => {}
        }
        if let Some(bandwidth) = self.bandwidth {
            let start = self.link_free_at(now);
            let end = start + Duration::from_secs(request.len() as u64) / bandwidth;
            self.journeys.push((id, start, end, request.len()));
        }
        let model = match &mut self.stranger {
            Some((addresses, model)) if addresses.contains(&self.sockets[&id]) => model,
            _ => &mut self.model,
        };
        match model.handle(broker, request, clock.unix_millis()) {
            Reply::Answer { frame, .. } => self.answer(now, id, Event::Received(id, frame)),
            Reply::Close => self.answer(now, id, Event::Disconnected(id, None)),
            Reply::NoAnswer | Reply::Hang => {}
        }
    }

    fn link_free_at(&self, now: Time) -> Time {
        self.journeys.last().map_or(now, |(_, _, end, _)| now.max(*end))
    }

    fn broker_at(&self, id: ConnectionId) -> Option<i32> {
        let broker = self.kept_routes.get(&id).or(self.routes.get(self.sockets.get(&id)?));
        broker.copied().filter(|broker| self.model.is_up(*broker))
    }

    fn answer(&mut self, now: Time, id: ConnectionId, event: Event) {
        if !self.black_holes.contains(&self.sockets[&id]) {
            self.arrivals.push_back((self.link_free_at(now) + TRIP, event));
        }
    }
}

impl Network for ScriptedNetwork {
    fn resolve(&mut self, clock: Clock, id: ConnectionId, lookup: &Lookup) {
        self.deeds.push((clock.now, Deed::LookUp { canonical: lookup.canonical }));
        self.local_events.push_back(Event::Resolved(id, Ok(self.resolved.clone())));
    }

    fn connect(&mut self, clock: Clock, id: ConnectionId, address: SocketAddr) {
        self.deeds.push((clock.now, Deed::Connect(address)));
        self.sockets.insert(id, address);
        let event = match self.broker_at(id) {
            Some(_) => Event::Connected(id),
            None => Event::Disconnected(id, Some(ConnectionRefused)),
        };
        self.answer(clock.now, id, event);
    }

    fn send(&mut self, clock: Clock, id: ConnectionId, outgoing: Outgoing) {
        let (frame, bytes) = outgoing.finish();
        self.local_events.push_back(Event::Sent(id, frame));
        let mut unread = &bytes[..];
        while let Some(request) = take_request(&mut unread) {
            self.serve(clock, id, request);
        }
    }

    fn close(&mut self, clock: Clock, id: ConnectionId) {
        self.deeds.push((clock.now, Deed::Close(self.sockets.remove(&id).unwrap())));
    }

    fn pack(&mut self, job: PackJob) {
        self.local_events.push_back(job.run());
    }

    fn progress(&mut self, clock: Clock, id: ConnectionId) -> Option<Progress> {
        let now = clock.now;
        let journeys = self.journeys.iter().filter(|(of, ..)| *of == id && self.sees_progress);
        let delivered = |&(_, start, end, len): &(_, Time, Time, usize)| {
            len as f64 * now.min(end).since(start).div_duration_f64(end.since(start))
        };
        let is_drained = !self.sees_progress || self.link_free_at(now) <= now;
        Some(Progress { delivered_bytes: journeys.map(delivered).sum::<f64>() as u64, is_drained })
    }

    fn poll_event(&mut self, now: Time) -> Option<Event> {
        if self.local_events.is_empty() && self.next_event_at() <= now {
            return self.arrivals.pop_front().map(|(_, event)| event);
        }
        self.local_events.pop_front()
    }

    fn next_event_at(&self) -> Time {
        self.arrivals.front().map_or(Time::NEVER, |(at, _)| *at)
    }
}
