//! A typed record is read back as its interceptors and serializers left it.

use kuring::serializer::{
    BoxError, JsonSerializer, ListSerializer, LongSerializer, Output, Serializer, StringSerializer,
};
use kuring::{Header, InterceptedRecord, Interceptor, TypedRecord, TypedTopic};

use crate::support::*;

#[apply(over_both_drivers)]
fn null_empty_and_filled_stay_apart(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (producer, topic) = rig.start(&[]);
    let topic = topic.typed(StringSerializer, StringSerializer);
    let kinds = [None, Some(""), Some("naïve 卡夫卡")];
    let pairs: Vec<_> = kinds.iter().flat_map(|key| kinds.map(|value| (*key, value))).collect();
    for (key, value) in &pairs {
        let record = value.map_or_else(TypedRecord::tombstone, TypedRecord::new);
        topic.send(key.iter().fold(record, |record, key| record.key(*key))).unwrap();
    }
    producer.flush(PATIENCE).unwrap();

    let log = rig.read();
    let text = |bytes| str::from_utf8(bytes).unwrap();
    let found = log.iter().map(|stored| (stored.key().map(text), stored.value().map(text)));
    assert_eq!(found.collect::<Vec<_>>(), pairs);
}

#[derive(serde::Serialize)]
struct Order {
    cents: u64,
}

struct Audit;

impl Interceptor<[i64], Order> for Audit {
    fn on_send(&self, record: &mut InterceptedRecord<'_, [i64], Order>) {
        match record.value() {
            Some(Order { cents: 0 }) => record.discard(),
            _ => record.add_header(Header::null("audited")),
        }
    }
}

fn labelled_json(order: &Order, output: &mut Output<'_>) -> Result<(), BoxError> {
    output.add_header(Header::new("type", "json"));
    JsonSerializer.serialize(order, output)
}

#[apply(on_each_executor)]
async fn each_verb_carries_every_part_of_a_record(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let (producer, topic, heard) = rig.start_listening(&[]);
    let orders: TypedTopic<[i64], Order> =
        topic.typed(ListSerializer::new(LongSerializer), labelled_json).interceptor(Audit);
    orders.ready_async(PATIENCE).await.unwrap();
    let values = [0, 1, 2, 3].map(|cents| Order { cents });
    let record = |index: usize| {
        let record = TypedRecord::new(&values[index]).key(&[7]).header("from", "shop");
        record.partition(2).timestamp(1000 + index as i64).token(index as u64)
    };
    assert!(orders.send_async(record(0)).await.unwrap().is_none());
    orders.send(record(1)).unwrap().unwrap();
    orders.try_send(record(2)).unwrap().unwrap();
    let last = orders.send_async(record(3)).await.unwrap().unwrap();
    assert_eq!(last.await.unwrap().offset(), Some(2));
    producer.close_async(PATIENCE).await.unwrap();

    assert_eq!(heard.try_iter().map(|(token, _)| token).collect::<Vec<_>>(), [1, 2, 3]);
    let log = rig.read();
    assert_eq!(log.len(), 3);
    for (cents, stored) in (1..).zip(log) {
        assert_eq!(hex::encode(stored.key().unwrap()), "0000000000000000010000000000000007");
        assert_eq!(stored.value().unwrap(), format!(r#"{{"cents":{cents}}}"#).as_bytes());
        let headers = [("from", Some(&b"shop"[..])), ("audited", None), ("type", Some(b"json"))];
        assert_eq!(stored.headers().collect::<Vec<_>>(), headers);
        assert_eq!((stored.partition(), stored.timestamp()), (2, 1000 + cents));
    }
}
