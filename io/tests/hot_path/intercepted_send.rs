//! A producer's interceptors add no use of the heap, to a send or to the sender.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use kuring::serializer::StringSerializer;
use kuring::{
    Error, ErrorKind, Header, InterceptedRecord, Interceptor, Record, TypedRecord, Written,
};

use crate::allocator::{HeapUse, allocations_so_far, heap_use_of};
use crate::rig::{PATIENCE, on_each_backend};

const ROUNDS: u64 = 2000;

/// Changes every part of a record, and notes how often the sender thread has allocated.
struct Edit(Arc<AtomicU64>);

impl Interceptor<[u8], [u8]> for Edit {
    fn on_send(&self, record: &mut InterceptedRecord<'_, [u8], [u8]>) {
        if record.value() == Some(b"drop") {
            return record.discard();
        }
        record.key_mut().unwrap().reverse();
        record.value_mut().unwrap().push(b'!');
        record.remove_headers("secret");
        record.add_header(Header::new("trace", "1"));
    }

    fn on_acknowledgement(&self, result: Result<&Written, &Error>) {
        if result.is_ok() {
            self.0.store(allocations_so_far(), Relaxed);
        }
    }
}

#[test]
fn intercepted_sends_allocate_nothing() {
    on_each_backend(|rig| {
        let on_sender = Arc::new(AtomicU64::new(0));
        let builder = rig.builder().set("sender.idle", "park").set("buffer.memory", 32 << 20);
        let builder = builder.listener(|_, _| {}).interceptor(Edit(on_sender.clone()));
        let producer = builder.build().unwrap();
        let topic = rig.ready_topic(&producer);
        let typed = topic.typed(StringSerializer, StringSerializer);
        let record = || Record::new("tick").key("key").header("secret", "x").token(7);
        let send_each_way = || {
            topic.send(record()).unwrap();
            let sent =
                pin!(topic.send_async(record())).poll(&mut Context::from_waker(Waker::noop()));
            assert!(matches!(sent, Poll::Ready(Ok(_))));
            topic.try_send(record()).unwrap();
            topic.try_send(Record::from_pieces(&[b"ti", b"ck"]).key("key")).unwrap();
            topic.try_send(Record::in_place(4, |_| true).key("key")).unwrap();
            typed
                .try_send(TypedRecord::<str, str>::new("tick").key("key").header("a", "b"))
                .unwrap();
            let refused = topic.try_send(record().timestamp(-1)).unwrap_err();
            assert_eq!(refused.kind(), ErrorKind::InvalidRecord);
            assert_eq!(
                topic.try_send(Record::new("drop")).unwrap_err().kind(),
                ErrorKind::Discarded
            );
        };

        (0..10).for_each(|_| send_each_way());
        assert_eq!(heap_use_of(|| (0..ROUNDS).for_each(|_| send_each_way())), HeapUse::default());
        producer.flush(PATIENCE).unwrap();
        assert_eq!(rig.cluster.stats().records(), 6 * (10 + ROUNDS));

        let warm = on_sender.load(Relaxed);
        (0..ROUNDS).for_each(|_| _ = topic.send(record()).unwrap().wait().unwrap());
        // The pool of tickets grows while this thread is slow to drop a delivery.
        let allocations = on_sender.load(Relaxed) - warm;
        assert!(allocations < ROUNDS / 100, "{allocations} allocations");
    });
}
