//! The transaction manager by itself, with no produce queues and no connection.

use std::pin::pin;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use super::{Event, Obstacles, Outstanding, Stage, TransactionManager, TxnRequest};
use crate::accumulator::Command;
use crate::base::ids::{NodeIndex, PartitionIndex};
use crate::base::time::Time;
use crate::client::{NetworkClient, Response};
use crate::context::Context;
use crate::protocol::Api;
use crate::types::error::Cause;

struct Unknown;

impl Obstacles for Unknown {
    fn of_records(&self) -> Option<Cause> {
        None
    }

    fn of_coordinator(&self) -> Cause {
        Cause::new("unknown")
    }

    fn denial(&self) -> Option<Cause> {
        None
    }
}

#[test]
fn a_commit_is_sent_only_when_no_record_and_no_request_is_left() {
    let (mut cx, _) = Context::for_test(&[("transactional.id", "alone")]);
    let (mut manager, mut client) =
        (TransactionManager::default(), NetworkClient::<()>::new(&mut cx));
    let accumulator = cx.accumulator.clone();
    let mut begin = pin!(accumulator.begin(Time::ZERO + Duration::from_secs(9)));
    let mut poll = || begin.as_mut().poll(&mut task::Context::from_waker(Waker::noop()));
    assert!(poll().is_pending());
    let Some(Command::Transact { call, deadline }) = accumulator.take_commands().pop() else {
        panic!()
    };
    manager.take_call(call, deadline);
    manager.answer_calls(false, &Unknown, &cx);
    assert_eq!((manager.next_deadline(&cx), poll().is_pending()), (deadline, true));

    // No throttle and no error, then producer id 5 with epoch 0.
    let body = &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5, 0, 0];
    let (node, api) = (NodeIndex::new(0), Api::InitProducerId);
    let response = Response { node, api, version: 1, latency: Duration::ZERO, body };
    manager.handle_response(&mut client, &TxnRequest::InitProducerId, response, &mut cx).unwrap();
    manager.is_v2 = true;
    manager.answer_calls(false, &Unknown, &cx);
    let Poll::Ready(Ok(_transaction)) = poll() else { panic!("no transaction has begun") };
    manager.add_partition(PartitionIndex::new(3), &"t".into(), 0, cx.now);
    manager.open.as_ref().unwrap().gate.ask_to_commit();
    manager.advance(true, &cx);
    let events: Vec<_> = std::iter::from_fn(|| manager.poll_event()).collect();
    assert!(matches!(
        events[..],
        [Event::EpochGranted(_), Event::Began(_), Event::Admitted(_), Event::Flush]
    ));

    let stages =
        [(true, true), (false, true), (false, false)].map(|(has_records, has_requests)| {
            manager.end_if_settled(Outstanding { has_records, has_requests });
            manager.open.as_ref().unwrap().stage
        });
    assert_eq!(stages, [Stage::Settling, Stage::Settling, Stage::Committing { attempts: 0 }]);
}
