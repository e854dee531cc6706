//! A typed send does not use the heap either, once its thread's buffers have grown.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use kuring::serializer::{
    BoxError, JsonSerializer, ListSerializer, LongSerializer, Output, Serializer,
};
use kuring::{ErrorKind, Header, TypedRecord, TypedTopic};

use crate::allocator::{HeapUse, heap_use_of};
use crate::rig::{PATIENCE, on_each_backend};

const ROUNDS: u64 = 10_000;

#[derive(serde::Serialize)]
struct Tick {
    symbol: &'static str,
    price: f64,
}

fn labelled_json(tick: &Tick, output: &mut Output<'_>) -> Result<(), BoxError> {
    output.add_header(Header::new("type", "json"));
    JsonSerializer.serialize(tick, output)
}

#[test]
fn typed_sends_allocate_nothing() {
    on_each_backend(|rig| {
        // The slab holds all of the records, since an async send that waits does allocate.
        let builder = rig.builder().set("sender.idle", "park").set("buffer.memory", 32 << 20);
        let producer = builder.listener(|_, _| {}).build().unwrap();
        let ticks: TypedTopic<[i64], Tick> =
            rig.ready_topic(&producer).typed(ListSerializer::new(LongSerializer), labelled_json);
        let (tick, headers) = (Tick { symbol: "ACME", price: 101.5 }, [Header::null("flag"); 6]);
        let record = || TypedRecord::new(&tick).key(&[1, 2]).headers(&headers).token(7);
        let send_each_way = || {
            ticks.send(record()).unwrap();
            let sent =
                pin!(ticks.send_async(record())).poll(&mut Context::from_waker(Waker::noop()));
            assert!(matches!(sent, Poll::Ready(Ok(Some(_)))));
            ticks.try_send(record()).unwrap();
            let refused = ticks.try_send(record().timestamp(-1)).unwrap_err();
            assert_eq!(refused.kind(), ErrorKind::InvalidRecord);
        };

        send_each_way();
        assert_eq!(heap_use_of(|| (0..ROUNDS).for_each(|_| send_each_way())), HeapUse::default());
        producer.close(PATIENCE).unwrap();
        assert_eq!(rig.cluster.stats().records(), 3 * (1 + ROUNDS));
    });
}
