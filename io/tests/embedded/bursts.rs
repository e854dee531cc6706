//! Bursts whose batches are sealed between the reading of their records and the reservation.

use std::sync::mpsc;

use crate::staging::*;
use crate::support::*;

#[test]
fn records_behind_a_refused_one_are_handed_back_though_their_batch_had_room() {
    let rig = Rig::on_one_broker(Driver::POLL, 2);
    let (tell, heard) = mpsc::channel();
    let builder = rig.builder(&[SMALL_SLAB, LINGER_FOR_EVER]);
    // A sender thread would answer the full slab by sealing the other partition's batch too.
    let (producer, topic, _driver) =
        rig.start_driven_from(builder.listener(move |token, _| tell.send(token).unwrap()));
    for number in 0..2 {
        let value = numbered(number, 100);
        topic.send(Record::new(&value).partition(number as i32).token(number)).unwrap();
    }

    let values: Vec<_> = (2..12).map(|number| numbered(number, FILLER_LEN / 5)).collect();
    let partitions = [1, 1, 0, 1, 0, 1, 1, 0, 1, 1];
    let records = (2..).zip(&values).zip(partitions);
    let records = records.map(|((token, value), to)| Record::new(value).partition(to).token(token));
    let mut fillers = 0;
    let fill_up = std::iter::from_fn(|| {
        let filler = numbered(u64::MAX, 8);
        while topic.try_send(Record::new(&filler).partition(0)).is_ok() {
            fillers += 1;
        }
        None
    });
    let stopped = topic.try_send_all(records.chain(fill_up)).unwrap_err();
    assert_eq!((stopped.kind(), stopped.accepted()), (ErrorKind::Full, 2));

    let (mut accepted, rest) = stopped.into_parts();
    producer.flush(PATIENCE).unwrap();
    accepted.wait().unwrap();
    let mut tokens: Vec<_> = heard.try_iter().collect();
    tokens.sort_unstable();
    assert_eq!(tokens, [0, 1, 2, 3]);
    assert_eq!(topic.send_all(rest).unwrap().count(), 8);
    producer.close(PATIENCE).unwrap();
    assert_eq!(heard.try_iter().count(), 8);
    let first = [0].into_iter().chain(std::iter::repeat_n(u64::MAX, fillers)).chain([4, 6, 9]);
    rig.assert_log(first.chain([1, 2, 3, 5, 7, 8, 10, 11]));
}
