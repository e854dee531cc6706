//! The produce queues by themselves, with no network.

use std::time::Duration;

use super::{Event, ProduceQueues};
use crate::accumulator::{Caller, Handle, Receipt, Sink};
use crate::base::ids::{BrokerId, Leader, LeaderChange, NodeIndex, TopicIndex};
use crate::base::time::Time;
use crate::context::Context;
use crate::types::error::{Cause, ErrorKind, Fate};
use crate::types::record::Record;

struct AtTheStart;

impl Caller for AtTheStart {
    fn unix_millis(&self) -> i64 {
        0
    }

    fn now(&self) -> Time {
        Time::ZERO
    }

    fn thread_number(&self) -> usize {
        0
    }
}

/// Queues with one record, in a topic of one partition that has no leader.
fn with_one_record() -> (ProduceQueues, Context, Handle, Receipt) {
    let (cx, tickets) = Context::for_test(&[]);
    let mut queues = ProduceQueues::new(Sink::None, tickets, &cx);
    let topic = cx.accumulator.topic("t").unwrap();
    queues.add_partitions(&topic.0, 1, false, &cx);
    queues.publish_partitions(&topic, 1, &cx);
    let receipt = topic.append(&cx.accumulator, &Record::new("value"), &AtTheStart, None).unwrap();
    assert!(queues.review_announced(&cx));
    (queues, cx, topic, receipt)
}

#[test]
fn a_record_asks_for_a_leader_and_is_ready_for_it_after_the_linger() {
    let (mut queues, mut cx, ..) = with_one_record();
    let (topic, node) = (TopicIndex::new(0), NodeIndex::new(1));
    assert_eq!(queues.poll_event(), Some(Event::NeedsMetadata(topic)));

    let leader = Some(Leader { broker: BrokerId(7), node, is_in_rack: false });
    queues.change_leaders(&[LeaderChange { topic, partition: 0, leader }], &cx);
    assert!(!queues.load_of(node).has_ready_batches);
    cx.begin_turn(queues.next_deadline(&cx));
    assert_eq!(cx.now.since(Time::ZERO), Duration::from_millis(5));
    queues.end_due_lingers(&cx);
    assert!(queues.load_of(node).has_ready_batches);
}

#[test]
fn a_record_that_never_gets_a_leader_expires_at_the_queues_own_deadline() {
    let (mut queues, mut cx, _topic, receipt) = with_one_record();
    cx.begin_turn(queues.next_deadline(&cx));
    assert_eq!(cx.now.since(Time::ZERO), Duration::from_secs(120));
    let index = queues.poll_expired(&cx).unwrap();
    queues.expire(index, Cause::new("no leader"), &cx);

    let error = receipt.result().unwrap().unwrap_err();
    assert_eq!((error.kind(), error.fate()), (ErrorKind::TimedOut, Some(Fate::NotWritten)));
    assert!(queues.poll_expired(&cx).is_none() && !queues.is_busy());
}
