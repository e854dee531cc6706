//! The metadata cache by itself, given responses that are written by hand.

use std::time::Duration;

use super::{Event, MetadataCache, MetadataRequest};
use crate::base::ids::{BrokerId, NodeIndex};
use crate::client::{NetworkClient, Response};
use crate::context::Context;
use crate::protocol::Api;

/// Gives the cache a response of version 10 in which brokers 1 and 2 exist, and the topic `t` has
/// this id and one partition with this leader and leader epoch. Returns the events.
fn update(
    (cache, client, cx): &mut (MetadataCache, NetworkClient<()>, Context),
    topic_id: u8,
    (leader, epoch): (u8, u8),
) -> Vec<Event> {
    let broker = |id| [0, 0, 0, id, 2, b'h', 0, 0, 0, id, 0, 0];
    let partition = [0, 0, 0, 0, 0, 0, 0, 0, 0, leader, 0, 0, 0, epoch, 1, 1, 1, 0];
    let parts: [&[u8]; 8] = [
        &[0, 0, 0, 0, 0, 3],
        &broker(1),
        &broker(2),
        &[2, b'c', 0, 0, 0, 1, 2, 0, 0, 2, b't'],
        &[topic_id; 16],
        &[0, 2],
        &partition,
        &[0; 10],
    ];
    let (node, body) = (NodeIndex::new(0), &parts.concat()[..]);
    let response =
        Response { node, api: Api::Metadata, version: 10, latency: Duration::ZERO, body };
    let request = MetadataRequest { is_for_all_topics: false, may_create: false };
    cache.handle_response(client, request, response, |_, _| false, cx).unwrap();
    std::iter::from_fn(|| cache.poll_event()).collect()
}

#[test]
fn a_lower_leader_epoch_moves_no_leader_unless_the_topic_is_a_new_one() {
    let (mut cx, _) = Context::for_test(&[]);
    let (mut cache, client) = (MetadataCache::default(), NetworkClient::new(&mut cx));
    let topic = cx.accumulator.topic("t").unwrap();
    cache.open(topic.0.clone(), &mut cx);
    let parts = &mut (cache, client, cx);
    let new_leader = |event: &Event| match event {
        Event::LeadersChanged(changes) => Some(changes[0].leader.unwrap().broker),
        _ => None,
    };

    let found = update(parts, 1, (1, 5));
    assert!(matches!(found[0], Event::PartitionsAdded { count: 1, .. }));
    assert_eq!(new_leader(&found[1]), Some(BrokerId(1)));
    assert!(matches!(
        found[2..],
        [Event::PartitionCountChanged { count: 1, .. }, Event::Updated { .. }]
    ));

    assert!(matches!(update(parts, 1, (2, 4))[..], [Event::Updated { listing: None }]));

    let recreated = update(parts, 2, (2, 0));
    assert!(matches!(recreated[0], Event::TopicRecreated(_)));
    assert_eq!(new_leader(&recreated[1]), Some(BrokerId(2)));
}
