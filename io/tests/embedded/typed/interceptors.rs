//! The chain of interceptors.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Sender};

use kuring::serializer::{BoxError, Output, Serializer, StringSerializer};
use kuring::{Header, InterceptedRecord, Interceptor, TypedRecord, TypedTopic};
use kuring_testkit::Fault;

use super::log_as_text;
use crate::support::*;

const TOPIC_AUTHORIZATION_FAILED: i16 = 29;

struct Edit(fn(&mut InterceptedRecord<'_, str, str>));

impl Interceptor<str, str> for Edit {
    fn on_send(&self, record: &mut InterceptedRecord<'_, str, str>) {
        self.0(record);
    }
}

/// Tells of each call, under its name.
struct Spy(&'static str, Sender<String>);

impl Interceptor<str, str> for Spy {
    fn on_send(&self, record: &mut InterceptedRecord<'_, str, str>) {
        self.1.send(format!("{} sees {}", self.0, record.value().unwrap_or("null"))).unwrap();
    }

    fn on_acknowledgement(&self, result: Result<&Written, &Error>) {
        let heard = result.map(|written| written.offset().unwrap()).map_err(Error::kind);
        self.1.send(format!("{} hears {heard:?}", self.0)).unwrap();
    }
}

fn texts(topic: &Topic) -> TypedTopic<str, str> {
    topic.typed(StringSerializer, |text: &str, output: &mut Output<'_>| -> Result<(), BoxError> {
        assert_ne!(text, "panic");
        if text == "fail" { Err("unfit".into()) } else { StringSerializer.serialize(text, output) }
    })
}

#[test]
fn each_sees_the_changes_of_those_before_it() {
    let rig = Rig::new(Driver::POLL, 2);
    let (producer, topic) = rig.start(&[]);
    let first = texts(&topic).interceptor(Edit(|record| {
        record.set_key(format!("{}1", record.key().unwrap()));
        record.set_value(record.value().unwrap().to_uppercase());
        record.remove_headers("secret");
        record.add_header(Header::new("secret", "hidden"));
        record.set_timestamp(record.timestamp().map(|given| given + 1));
    }));
    let both = first.clone().interceptor(Edit(|record| {
        let names: Vec<_> = record.headers().map(|header| header.key()).collect();
        record.set_value(format!("{}:{}", record.value().unwrap(), names.join(",")));
        record.clear_key();
        record.set_partition(record.partition().map(|given| given + 1));
    }));
    let erasing = texts(&topic).interceptor(Edit(|record| record.clear_value()));
    let record = || TypedRecord::new("v").key("k").timestamp(7).partition(0);
    let headers = [Header::new("secret", "1"), Header::null("kept"), Header::new("secret", "2")];
    first.send(record().headers(&headers)).unwrap();
    both.send(record().headers(&headers)).unwrap();
    erasing.send(record().partition(1)).unwrap();
    producer.close(PATIENCE).unwrap();

    let expected =
        ["k1=V kept=null secret=hidden", "null=V:kept,secret kept=null secret=hidden", "k=null"];
    assert_eq!(log_as_text(&rig), expected);
    let places: Vec<_> = rig.read().iter().map(|r| (r.partition(), r.timestamp())).collect();
    assert_eq!(places, [(0, 8), (1, 8), (1, 7)]);
}

#[test]
fn a_discarded_record_is_not_written_and_is_no_failure() {
    let rig = super::rig();
    let (producer, topic, tokens) = rig.start_listening(&[]);
    let (tell, told) = mpsc::channel();
    let topic = texts(&topic)
        .interceptor(Spy("a", tell.clone()))
        .interceptor(Edit(|record| record.discard()))
        .interceptor(Spy("b", tell));
    let (call, called) = mpsc::channel();
    let record = || {
        let call = call.clone();
        TypedRecord::new("fail").token(1).on_delivery(move |_| call.send(()).unwrap())
    };
    assert!(topic.send(record()).unwrap().is_none());
    assert!(topic.try_send(record()).unwrap().is_none());
    assert!(pollster::block_on(topic.send_async(record())).unwrap().is_none());
    producer.close(PATIENCE).unwrap();

    assert_eq!(told.try_iter().collect::<Vec<_>>(), ["a sees fail"; 3]);
    assert!(tokens.try_recv().is_err() && called.try_recv().is_err() && rig.read().is_empty());
}

#[test]
fn they_hear_outcomes_in_order_and_before_the_callback() {
    let rig = super::rig();
    let (producer, topic) = rig.start(&[]);
    let (tell, told) = mpsc::channel();
    let topic =
        texts(&topic).interceptor(Spy("a", tell.clone())).interceptor(Spy("b", tell.clone()));
    let record = || {
        let tell = tell.clone();
        TypedRecord::new("v").on_delivery(move |_| tell.send("callback".into()).unwrap())
    };
    let assert_heard = |what: &str| {
        let _ = producer.flush(PATIENCE);
        let expected = format!("a sees v, b sees v, a hears {what}, b hears {what}, callback");
        assert_eq!(told.try_iter().collect::<Vec<_>>().join(", "), expected);
    };
    topic.send(record()).unwrap();
    assert_heard("Ok(0)");
    topic.try_send(record()).unwrap();
    assert_heard("Ok(1)");
    rig.cluster.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED)).unwrap();
    pollster::block_on(topic.send_async(record())).unwrap();
    assert_heard("Err(Broker)");
}

#[test]
fn they_hear_once_of_each_send_that_is_not_accepted() {
    let rig = super::rig();
    rig.cluster.pause_broker(1).unwrap();
    let producer = rig.driver.build(rig.builder(&[]));
    let (tell, told) = mpsc::channel();
    let topic = texts(&producer.topic(&rig.topic).unwrap()).interceptor(Spy("a", tell.clone()));
    let record = |text: &'static str| {
        let tell = tell.clone();
        TypedRecord::new(text).on_delivery(move |_| tell.send("callback".into()).unwrap())
    };
    let assert_heard = |kind: ErrorKind| {
        assert_eq!(told.try_iter().skip(1).collect::<Vec<_>>(), [format!("a hears Err({kind:?})")]);
    };

    topic.try_send(record("v")).unwrap_err();
    assert_heard(ErrorKind::NotReady);
    topic.send(record("fail")).unwrap_err();
    assert_heard(ErrorKind::Serialization);
    pollster::block_on(topic.send_async(record("v").timestamp(-1))).unwrap_err();
    assert_heard(ErrorKind::InvalidRecord);
    drop(start_waiting(topic.send_async(record("v"))));
    assert_heard(ErrorKind::Withdrawn);
    catch_unwind(AssertUnwindSafe(|| topic.send(record("panic")))).unwrap_err();
    assert_heard(ErrorKind::Withdrawn);
    producer.close(PATIENCE).unwrap();
    topic.send(record("v")).unwrap_err();
    assert_heard(ErrorKind::Closed);
}

struct Vandal;

impl Interceptor<str, str> for Vandal {
    fn on_send(&self, record: &mut InterceptedRecord<'_, str, str>) {
        assert!(record.value() != Some("secret"), "two\nlines");
    }

    fn on_acknowledgement(&self, _: Result<&Written, &Error>) {
        panic!("again");
    }
}

#[test]
fn one_that_panics_fails_the_send_and_is_logged_once() {
    let logs = Logs::capture();
    let rig = super::rig();
    let (producer, topic) = rig.start(&[]);
    let (tell, told) = mpsc::channel();
    let topic = texts(&topic).interceptor(Vandal).interceptor(Spy("a", tell));
    for offset in 0..3 {
        let error = topic.send(TypedRecord::new("secret")).unwrap_err();
        assert_error(&error, ErrorKind::Withdrawn, &["Vandal panicked"]);
        assert_eq!(error.fate(), Some(Fate::NotWritten));
        topic.send(TypedRecord::new("good").key("k").header("own", "1")).unwrap();
        producer.flush(PATIENCE).unwrap();
        let expected = ["a hears Err(Withdrawn)", "a sees good", &format!("a hears Ok({offset})")];
        assert_eq!(told.try_iter().collect::<Vec<_>>(), expected);
    }
    // Here the interceptor panics while the serializer's panic unwinds.
    let unfit = texts(&producer.topic("other").unwrap()).interceptor(Vandal);
    catch_unwind(AssertUnwindSafe(|| unfit.send(TypedRecord::new("panic")))).unwrap_err();
    assert_eq!(log_as_text(&rig), ["k=good own=1"; 3]);

    let of_topic = format!("topic {}: the interceptor", rig.topic);
    assert_eq!(logs.count(&[&of_topic]), 1);
    assert_eq!(logs.count(&[&of_topic, r#"Vandal panicked in on_send with "two\nlines""#]), 1);
}
