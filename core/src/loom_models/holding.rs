//! A thread's records keep their order through the switch from the holding ring to the partition's.
//! The accumulator and the produce queues are the real ones.

use std::sync::{Arc, Mutex};

use loom::thread::spawn;

use super::model_with_bound;
use crate::accumulator::{Accumulator, Caller, Handle, Sink};
use crate::base::time::Time;
use crate::buffer::ticket::TicketPool;
use crate::config::Config;
use crate::context::Context;
use crate::produce::ProduceQueues;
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

/// The value and the partition of each record, in the order of their outcomes.
type Heard = Arc<Mutex<Vec<(u8, i32)>>>;

fn send(topic: &Handle, accumulator: &Accumulator, value: u8, heard: &Heard) {
    let heard = heard.clone();
    let record = Record::new("")
        .on_delivery(move |outcome| heard.lock().unwrap().push((value, outcome.partition())));
    topic.append(accumulator, &record, &AtTheStart, None).expect("no send is refused");
}

#[test]
fn a_thread_that_races_with_the_switch_keeps_its_order() {
    let settings = [("bootstrap.servers", "127.0.0.1:1"), ("metadata.wait", "false")];
    let config = Config { buffer_memory: 16 << 10, ..Config::parse(&settings).unwrap() };
    model_with_bound(1, move || {
        let (mut tickets, heard) = (TicketPool::new(), Heard::default());
        let accumulator =
            Accumulator::new(&config, None, false, None, &mut tickets, Box::new(|| ()));
        let cx = Context::new(config.clone(), Arc::new(accumulator.unwrap().0), 1);
        let mut queues = ProduceQueues::new(Sink::None, tickets, &cx);
        let topic = cx.accumulator.topic("t").unwrap();
        queues.add_holding(&topic.0, &cx);
        queues.add_partitions(&topic.0, 1, false, &cx);

        let writer = spawn({
            let (topic, accumulator, heard) =
                (topic.clone(), cx.accumulator.clone(), heard.clone());
            move || (1..=2).for_each(|value| send(&topic, &accumulator, value, &heard))
        });
        // With a thread each, either of the two can be first without a preemption.
        let sender = spawn(move || {
            queues.publish_partitions(&topic, 1, &cx);
            // This takes whatever the partition may take from its own ring by now.
            queues.busy_indexes().into_iter().for_each(|index| queues.seal(index, &cx));
            (queues, cx)
        });
        let (mut queues, cx) = sender.join().unwrap();
        writer.join().unwrap();
        queues.review_announced(&cx);
        // With no broker, a purge is what gives the outcomes, in the order of the queue.
        queues.purge(None, &cx);
        assert_eq!(*heard.lock().unwrap(), [(1, 0), (2, 0)]);
    });
}
