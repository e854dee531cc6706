//! The user's own serializers: what they see, how they fail, and the buffers that they share.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;

use kuring::serializer::{BoxError, JsonSerializer, Output, Serializer, StringSerializer};
use kuring::{Header, TypedRecord, TypedTopic};

use super::log_as_text;
use crate::support::*;

/// Writes its text and a header, and only then does what the text says.
fn moody(text: &str, output: &mut Output<'_>) -> Result<(), BoxError> {
    output.bytes().extend_from_slice(text.as_bytes());
    let name = if output.is_key() { "key" } else { "value" };
    output.add_header(Header::new(name, text));
    match text {
        "fail" => return Err(format!("no schema\nfor {}", output.topic()).into()),
        "panic" => panic!("a serializer's own panic"),
        "nothing" => output.set_null(),
        _ => {}
    }
    Ok(())
}

#[test]
fn a_serializer_may_add_headers_and_is_not_asked_about_null() {
    let rig = super::rig();
    let (producer, topic) = rig.start(&[]);
    let topic = topic.typed(moody, moody);
    topic.send(TypedRecord::new("v").key(&String::from("k")).header("own", "1")).unwrap();
    topic.send(TypedRecord::new("v").key("nothing")).unwrap();
    topic.send(TypedRecord::tombstone()).unwrap();
    producer.close(PATIENCE).unwrap();
    let expected = ["k=v own=1 key=k value=v", "null=v key=nothing value=v", "null=null"];
    assert_eq!(log_as_text(&rig), expected);
}

#[test]
fn a_failure_or_a_panic_writes_nothing_and_leaves_nothing_behind() {
    let rig = super::rig();
    let (producer, topic) = rig.start(&[]);
    let topic = topic.typed(moody, moody);
    let cause = format!(r#""no schema\nfor {}""#, rig.topic);
    for (error, part) in [
        (topic.send(TypedRecord::new("v").key("fail")).unwrap_err(), "key serializer"),
        (topic.try_send(TypedRecord::new("fail")).unwrap_err().into(), "value serializer"),
        (pollster::block_on(topic.send_async(TypedRecord::new("fail"))).unwrap_err(), "value"),
    ] {
        assert_error(&error, ErrorKind::Serialization, &[part, &cause]);
        assert_eq!((error.topic(), error.fate()), (Some(topic.name()), Some(Fate::NotWritten)));
    }
    let send = || topic.send(TypedRecord::new("panic").key("k"));
    assert!(catch_unwind(AssertUnwindSafe(send)).is_err());

    topic.send(TypedRecord::new("next")).unwrap();
    producer.close(PATIENCE).unwrap();
    assert_eq!(log_as_text(&rig), ["null=next value=next"]);
}

#[test]
fn what_json_cannot_hold_fails_with_serdes_reason() {
    let rig = super::rig();
    let (_producer, topic) = rig.start(&[]);
    let maps: TypedTopic<str, BTreeMap<(u8, u8), u8>> =
        topic.typed(StringSerializer, JsonSerializer);
    let error = maps.send(TypedRecord::new(&BTreeMap::from([((1, 2), 3)]))).unwrap_err();
    assert_error(&error, ErrorKind::Serialization, &["key must be a string"]);
}

#[test]
fn a_serializer_may_send_to_the_partition_of_its_own_record() {
    let rig = super::rig();
    let (producer, topic) = rig.start(&[]);
    let inner = topic.typed(moody, moody);
    let outer = topic.typed(moody, move |text: &str, output: &mut Output<'_>| {
        output.bytes().push(b'<');
        // This would never be written if the outer record held a reservation.
        outcome(inner.send(TypedRecord::new("inner").key("i"))?.unwrap())?;
        StringSerializer.serialize(text, output)
    });
    outer.send(TypedRecord::new("outer").key("o")).unwrap();
    producer.close(PATIENCE).unwrap();
    assert_eq!(log_as_text(&rig), ["i=inner key=i value=inner", "o=<outer key=o"]);
}

#[test]
fn sends_that_wait_keep_their_own_bytes_and_may_end_on_another_thread() {
    let rig = super::rig();
    rig.cluster.pause_broker(1).unwrap();
    let producer = rig.driver.build(rig.builder(&[]));
    let topic = producer.topic(&rig.topic).unwrap().typed(moody, moody);
    let [a, cancelled, b] = ["a", "cancelled", "b"]
        .map(|text| start_waiting(topic.send_async(TypedRecord::new(text).key(text))));
    drop(cancelled);
    rig.cluster.resume_broker(1).unwrap();
    let c = start_waiting(topic.send_async(TypedRecord::new("c")));
    thread::scope(|scope| drop(scope.spawn(|| a.0.finish(a.1).unwrap())));
    b.0.finish(b.1).unwrap();
    c.0.finish(c.1).unwrap();
    producer.close(PATIENCE).unwrap();
    assert_eq!(log_as_text(&rig), ["a=a key=a value=a", "b=b key=b value=b", "null=c value=c"]);
}

#[test]
fn a_record_may_be_sent_while_its_thread_ends() {
    struct LastWords(TypedTopic<str, str>);
    impl Drop for LastWords {
        fn drop(&mut self) {
            self.0.send(TypedRecord::new("last")).unwrap();
        }
    }
    thread_local!(static LAST_WORDS: RefCell<Option<LastWords>> = const { RefCell::new(None) });

    let rig = super::rig();
    let (producer, topic) = rig.start(&[]);
    let topic = topic.typed(moody, moody);
    let speak = move || {
        LAST_WORDS.set(Some(LastWords(topic.clone())));
        topic.send(TypedRecord::new("first")).unwrap();
    };
    thread::spawn(speak).join().unwrap();
    producer.close(PATIENCE).unwrap();
    assert_eq!(log_as_text(&rig), ["null=first value=first", "null=last value=last"]);
}

#[test]
fn a_refused_record_comes_back_as_it_was_with_its_callback() {
    let rig = super::rig();
    rig.cluster.pause_broker(1).unwrap();
    let producer = rig.driver.build(rig.builder(&[]));
    let topic = producer.topic(&rig.topic).unwrap().typed(moody, moody);
    let (tell, told) = mpsc::channel();
    let record = TypedRecord::new("v").header("own", "1").on_delivery(move |outcome| {
        tell.send(outcome.result().unwrap().offset()).unwrap();
    });
    let refused = topic.try_send(record).unwrap_err();
    assert_error(refused.error(), ErrorKind::NotReady, &["topic is ready"]);

    rig.cluster.resume_broker(1).unwrap();
    topic.ready(PATIENCE).unwrap();
    topic.try_send(refused.into_record()).unwrap();
    producer.close(PATIENCE).unwrap();
    assert_eq!(told.iter().collect::<Vec<_>>(), [Some(0)]);
    assert_eq!(log_as_text(&rig), ["null=v own=1 value=v"]);
}
