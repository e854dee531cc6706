//! The network client by itself, with plain numbers for tags.

use std::time::Duration;

use super::{Action, ConnectionId, Event, NetworkClient, Priority};
use crate::context::Context;
use crate::protocol::Api;

/// Feeds the client a response, and returns the tags that came back with responses.
fn respond(
    client: &mut NetworkClient<u8>,
    id: ConnectionId,
    (correlation_id, body): (i32, &[u8]),
    cx: &mut Context,
) -> Vec<u8> {
    let size = (body.len() as i32 + 4).to_be_bytes();
    let bytes = [&size, &correlation_id.to_be_bytes(), body].concat();
    let buffer = client.take_unread(id, &bytes, cx).unwrap();
    let mut unread = &buffer[..];
    let tags = std::iter::from_fn(|| Some(client.next_response(id, &mut unread, cx)?.0)).collect();
    assert!(unread.is_empty());
    tags
}

/// Ends a turn, and gives back the frame that it sent.
fn send(client: &mut NetworkClient<u8>, cx: &mut Context) {
    client.end_turn(|_, _| false, |_| None, cx);
    let Some(Action::Send(id, frame)) = client.poll_action() else { panic!("nothing is sent") };
    client.handle_sent(id, frame, cx);
}

/// A client with two Metadata requests in flight, tagged 7 and 8.
fn with_two_requests() -> (NetworkClient<u8>, ConnectionId, Context) {
    let (mut cx, _) = Context::for_test(&[]);
    let mut client = NetworkClient::new(&mut cx);
    assert_eq!(client.least_loaded(Api::Metadata, Priority::AfterProduce, &mut cx), None);
    let Some(Action::Connect(id, _)) = client.poll_action() else { panic!("nothing is dialled") };
    client.handle_connected(id, &cx);
    send(&mut client, &mut cx);
    // No error, then Produce 3 to 9 and Metadata 4 to 9.
    let versions = [0, 0, 3, 0, 0, 0, 3, 0, 9, 0, 0, 3, 0, 4, 0, 9, 0, 0, 0, 0, 0, 0];
    assert_eq!(respond(&mut client, id, (0, &versions), &mut cx), [0_u8; 0]);
    assert!(matches!(client.poll_event(), Some(Event::Connected { .. })));
    for tag in [7, 8] {
        let request = client.begin_request(id.node(), Api::Metadata, 13, &cx).unwrap();
        assert_eq!(request.version(), 9);
        request.finish(tag);
    }
    send(&mut client, &mut cx);
    (client, id, cx)
}

#[test]
fn a_tag_comes_back_with_its_response_or_with_the_failure() {
    let (mut client, id, mut cx) = with_two_requests();
    assert_eq!(respond(&mut client, id, (1, b"body"), &mut cx), [7]);
    client.handle_disconnected(id, None, &mut cx);
    assert!(matches!(
        client.poll_event(),
        Some(Event::RequestFailed { tag: 8, timed_out: false, .. })
    ));
    assert!(matches!(client.poll_event(), Some(Event::Disconnected)));
    assert!(client.has_failed(id.node()) && !client.is_open(id));
}

#[test]
fn its_own_deadlines_lead_to_the_request_timeout() {
    let (mut client, _, mut cx) = with_two_requests();
    let sent_at = cx.now;
    let event = loop {
        cx.begin_turn(client.next_deadline(&cx));
        client.time_out_connections(&mut cx);
        if let Some(event) = client.poll_event() {
            break event;
        }
    };
    assert!(matches!(event, Event::RequestFailed { tag: 7, timed_out: true, .. }));
    assert_eq!(cx.now.since(sent_at), Duration::from_secs(30));
}
