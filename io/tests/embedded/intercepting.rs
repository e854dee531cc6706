//! The interceptors of a whole producer.

use std::sync::mpsc::{self, Receiver, Sender};

use kuring::serializer::StringSerializer;
use kuring::{Builder, Header, InterceptedRecord, Interceptor, TypedRecord};
use kuring_testkit::Fault;
use pollster::block_on;

use crate::staging::*;
use crate::support::*;

/// Masks digits, notes that it has, and discards or panics on the values that say so.
struct Redact(Sender<Result<Written, Error>>);

impl Interceptor<[u8], [u8]> for Redact {
    fn on_send(&self, record: &mut InterceptedRecord<'_, [u8], [u8]>) {
        match record.value() {
            Some(b"discard") => return record.discard(),
            // This skips the panic hook, which would fill the test's output.
            Some(b"panic") => std::panic::resume_unwind(Box::new("out of ink")),
            _ => {}
        }
        if let Some(value) = record.value_mut() {
            value.iter_mut().filter(|byte| byte.is_ascii_digit()).for_each(|digit| *digit = b'#');
            value.push(b'!');
        }
        record.remove_headers("secret");
        record.add_header(Header::null("redacted"));
    }

    fn on_acknowledgement(&self, result: Result<&Written, &Error>) {
        let _ = self.0.send(result.cloned().map_err(Error::clone));
    }
}

fn redacting(builder: Builder) -> (Builder, Receiver<Result<Written, Error>>) {
    let (tell, heard) = mpsc::channel();
    (builder.interceptor(Redact(tell)), heard)
}

fn card() -> Record<'static> {
    Record::new("card 41").key("k").header("secret", "41")
}

fn typed_card() -> TypedRecord<'static, str, str> {
    TypedRecord::new("card 41").key("k").header("secret", "41")
}

fn write_card(value: &mut [u8]) -> bool {
    value.copy_from_slice(b"card 41");
    true
}

/// Asserts that the log has `count` records, all redacted once, and that each was heard of once.
#[track_caller]
fn assert_redacted(rig: &Rig, heard: &Receiver<Result<Written, Error>>, count: usize) {
    let (log, heard) = (rig.read(), heard.try_iter().map(Result::unwrap).collect::<Vec<_>>());
    assert_eq!((log.len(), heard.len()), (count, count));
    for (stored, written) in log.iter().zip(heard) {
        assert_eq!(stored.value(), Some(&b"card ##!"[..]));
        assert_eq!(stored.headers().map(|(key, _)| key).collect::<Vec<_>>(), ["redacted"]);
        assert_eq!(
            (written.offset(), written.timestamp(), written.key_size(), written.value_size()),
            (Some(stored.offset()), stored.timestamp(), stored.key().map(<[u8]>::len), Some(8))
        );
    }
}

#[apply(over_both_drivers)]
fn no_way_to_send_passes_the_interceptors_by(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (builder, heard) = redacting(rig.builder(&[]));
    // The second producer of a builder has them too.
    drop(builder.clone().build().unwrap());
    let (producer, topic) = rig.start_from(builder);
    let typed = topic.typed(StringSerializer, StringSerializer);

    topic.send(card().timestamp(1_700_000_000_000)).unwrap();
    topic.clone().try_send(card()).unwrap();
    on_two_threads({
        let topic = topic.clone();
        async move { _ = topic.send_async(Record::in_place(7, write_card)).await.unwrap() }
    });
    topic.send(Record::from_pieces(&[b"card 4", b"1"])).unwrap();
    topic.try_send(Record::in_place(7, write_card)).unwrap();
    producer.send(&rig.topic, card()).unwrap();
    block_on(producer.clone().send_async(&rig.topic, card())).unwrap();
    typed.send(typed_card()).unwrap();
    typed.try_send(typed_card()).unwrap();
    block_on(typed.send_async(typed_card())).unwrap();
    producer.try_send(&rig.topic, card()).unwrap();
    producer.scope().send(&topic, card()).unwrap();
    topic.send_all([card(), card()]).unwrap();
    topic.try_send_all([card(), card()]).unwrap();
    block_on(topic.send_all_async([card(), card()])).unwrap();
    producer.close(PATIENCE).unwrap();
    assert_redacted(&rig, &heard, 18);
}

#[test]
fn a_record_that_waits_for_its_partitions_is_intercepted_and_heard_of_once() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    rig.cluster.pause_broker(1).unwrap();
    let (builder, heard) = redacting(rig.builder(&[("metadata.wait", "false")]));
    let producer = builder.build().unwrap();
    (0..3).for_each(|_| _ = producer.try_send(&rig.topic, card()).unwrap());
    assert_eq!(producer.purge(PATIENCE).unwrap(), 3);
    let kinds: Vec<_> = heard.try_iter().map(|result| result.unwrap_err().kind()).collect();
    assert_eq!(kinds, [ErrorKind::Purged; 3]);

    let deliveries: Vec<_> =
        (0..5).map(|_| producer.try_send(&rig.topic, card()).unwrap()).collect();
    rig.cluster.resume_broker(1).unwrap();
    all_written(deliveries);
    assert_redacted(&rig, &heard, 5);
}

#[test]
fn a_transaction_is_intercepted_and_survives_a_discarded_record() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (builder, heard) = redacting(rig.builder(&[]).transactional_id("till"));
    let producer = builder.build_transactional().unwrap();
    let topic = producer.topic(&rig.topic).unwrap();
    let typed = topic.typed(StringSerializer, StringSerializer);

    let transaction = producer.begin().unwrap();
    transaction.send(&topic, card()).unwrap();
    transaction.try_send(&topic, card()).unwrap();
    block_on(transaction.send_async(&topic, card())).unwrap();
    transaction.send_typed(&typed, typed_card()).unwrap();
    transaction.try_send_typed(&typed, typed_card()).unwrap();
    block_on(transaction.send_typed_async(&typed, typed_card())).unwrap();
    for error in [
        transaction.send(&topic, Record::new("discard")).unwrap_err(),
        transaction.try_send(&topic, Record::new("discard")).unwrap_err().into(),
        block_on(transaction.send_async(&topic, Record::new("discard"))).unwrap_err(),
    ] {
        assert_error(&error, ErrorKind::Discarded, &["an interceptor discarded"]);
    }
    assert!(transaction.send_typed(&typed, TypedRecord::new("discard")).unwrap().is_none());
    transaction.commit().unwrap();
    assert_redacted(&rig, &heard, 6);

    let transaction = producer.begin().unwrap();
    let error = transaction.send(&topic, Record::new("panic")).unwrap_err();
    assert_error(&error, ErrorKind::Withdrawn, &["Redact panicked"]);
    assert_error(&transaction.commit().unwrap_err(), ErrorKind::Aborted, &["Redact panicked"]);
}

#[test]
fn a_refused_record_comes_back_as_it_was_given() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    rig.cluster.pause_broker(1).unwrap();
    let (tell, told) = mpsc::channel();
    let tell_token = tell.clone();
    let builder = rig.builder(&[]).listener(move |token, _| tell_token.send(token).unwrap());
    let (builder, heard) = redacting(builder);
    let producer = builder.build().unwrap();
    let topic = producer.topic(&rig.topic).unwrap();

    let mut record =
        Record::in_place(7, write_card).token(2).on_delivery(move |_| tell.send(1).unwrap());
    for _ in 0..2 {
        record = topic.try_send(record).unwrap_err().into_record();
        assert_eq!(heard.try_recv().unwrap().unwrap_err().kind(), ErrorKind::NotReady);
    }
    rig.cluster.resume_broker(1).unwrap();
    topic.send(record).unwrap();
    producer.close(PATIENCE).unwrap();
    assert_eq!(told.try_iter().collect::<Vec<_>>(), [1, 2]);
    assert_redacted(&rig, &heard, 1);
}

#[test]
fn each_record_that_was_seen_and_not_discarded_is_heard_of_once() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (builder, heard) = redacting(rig.builder(&[]));
    let (producer, topic) = rig.start_from(builder);
    let kinds = || heard.try_iter().map(|result| result.unwrap_err().kind()).collect::<Vec<_>>();

    // These have no outcome for the interceptors.
    let huge = topic.send(Record::in_place(usize::MAX, |_| true)).unwrap_err();
    assert_error(&huge, ErrorKind::RecordTooLarge, &["max.request.size"]);
    let withdrawn = topic.send(Record::in_place(8, |_| false)).unwrap_err();
    assert_error(&withdrawn, ErrorKind::Withdrawn, &["in_place"]);
    assert_eq!(topic.send(Record::new("discard")).unwrap_err().kind(), ErrorKind::Discarded);
    assert_eq!(kinds(), []);

    topic.send(Record::new("panic")).unwrap_err();
    topic.send(card().timestamp(-1)).unwrap_err();
    rig.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
    outcome(topic.send(Record::tombstone()).unwrap()).unwrap_err();
    assert_eq!(kinds(), [ErrorKind::Withdrawn, ErrorKind::InvalidRecord, ErrorKind::Broker]);
    let refused = [
        ErrorKind::RecordTooLarge,
        ErrorKind::Withdrawn,
        ErrorKind::InvalidRecord,
        ErrorKind::Discarded,
    ];
    assert_eq!(refused.map(|kind| producer.metrics().sends_refused(kind)), [1, 2, 1, 1]);

    rig.cluster.pause_broker(1).unwrap();
    drop(start_waiting(producer.send_async("unheard-of", card())));
    assert_eq!(kinds(), [ErrorKind::Withdrawn]);
    rig.cluster.resume_broker(1).unwrap();
    assert_eq!(rig.read().len(), 0);
}

#[test]
fn the_partition_follows_the_key_that_the_last_interceptor_leaves() {
    struct Append(u8);

    impl Interceptor<[u8], [u8]> for Append {
        fn on_send(&self, record: &mut InterceptedRecord<'_, [u8], [u8]>) {
            record.key_mut().unwrap().push(self.0);
        }
    }

    let rig = Rig::new(Driver::POLL, 16);
    let (_plain, plain) = rig.start(&[]);
    let (_producer, topic) =
        rig.start_from(rig.builder(&[]).interceptor(Append(b'a')).interceptor(Append(b'b')));
    let partition = |topic: &Topic, key: &str| {
        outcome(topic.send(Record::new("").key(key)).unwrap()).unwrap().partition()
    };
    for key in ["1", "2", "3", "4"] {
        assert_eq!(partition(&topic, key), partition(&plain, &format!("{key}ab")));
    }
}

#[test]
fn a_claim_cannot_get_past_them() {
    let rig = Rig::new(Driver::io_uring(), 1);
    let (_producer, topic) = rig.start_from(redacting(rig.builder(&[])).0);
    topic.send(card()).unwrap();
    let error = topic.claim(Record::new(""), 8).unwrap_err();
    assert_error(&error, ErrorKind::Config, &["interceptors", "in_place"]);
}
