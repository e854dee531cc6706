//! Serializers and interceptors in a transaction.

use kuring::serializer::{BoxError, LongSerializer, Output, Serializer};
use kuring::{InterceptedRecord, Interceptor, TypedRecord};

use super::case::*;
use crate::support::*;

struct DiscardZero;

impl Interceptor<i64, i64> for DiscardZero {
    fn on_send(&self, record: &mut InterceptedRecord<'_, i64, i64>) {
        if record.value() == Some(&0) {
            record.discard();
        }
    }
}

struct Broken;

impl Serializer<i64> for Broken {
    fn serialize(&self, _: &i64, _: &mut Output<'_>) -> Result<(), BoxError> {
        Err("out of ink".into())
    }
}

#[test]
fn a_discarded_record_is_no_failure_and_a_serializers_error_is() {
    each(|case| {
        let (producer, topic) = case.start(&[]);
        let numbers = topic.typed(LongSerializer, LongSerializer).interceptor(DiscardZero);
        let record = |number| TypedRecord::new(number).key(&7).partition(0);
        let transaction = producer.begin().unwrap();
        assert!(transaction.send_typed(&numbers, record(&0)).unwrap().is_none());
        transaction.send_typed(&numbers, record(&1)).unwrap();
        transaction.try_send_typed(&numbers.clone(), record(&2)).unwrap();
        run(transaction.send_typed_async(&numbers, record(&3))).unwrap();
        transaction.commit().unwrap();

        let broken = numbers.untyped().typed(LongSerializer, Broken);
        for verb in 0..3 {
            let transaction = begin_with(&producer, &topic, 9);
            let sent = match verb {
                0 => transaction.send_typed(&broken, record(&4)),
                1 => transaction.try_send_typed(&broken, record(&4)).map_err(Error::from),
                _ => run(transaction.send_typed_async(&broken, record(&4))),
            };
            assert_fails(sent, ErrorKind::Serialization, Recovery::Abort, "out of ink");
            assert_fails(transaction.commit(), ErrorKind::Aborted, Recovery::Abort, "out of ink");
        }
        assert_eq!(case.committed(), [1, 2, 3]);
    });
}
