//! A claim gives back what it does not commit, while other threads append and the sender seals: no
//! byte has two writers, and each batch is complete exactly once.

use loom::thread::spawn;

use super::{RECORD_LEN, Rig, model, model_with_bound};
use crate::accumulator::Claimant;
use crate::buffer::slab::Reserved;
use crate::encoding::claimed::ValueRoom;
use crate::encoding::record::Measured;
use crate::protocol::batch::HEADER_LEN;
use crate::protocol::record;
use crate::types::in_place::Hearers;
use crate::types::outcome::RecordInfo;
use crate::types::record::{Record, Value};

const MAX: usize = 6;

/// It writes all of its room, so that loom sees who else does.
fn claim(rig: &Rig, value: u8) -> (Reserved, ValueRoom) {
    let record = Record::tombstone().with_value(Value::InPlace(MAX), Claimant::default());
    let appended = rig.append_measured(Measured::new(&record, value.into())).unwrap();
    let mut reserved = appended.reserved.unwrap();
    let room = ValueRoom::new(reserved.size(), MAX, &record.headers);
    reserved.bytes_mut(&rig.slab)[room.range()].fill(value);
    (reserved, room)
}

/// Commits one byte, and says whether that completed the batch.
fn commit(rig: &Rig, (reserved, room): (Reserved, ValueRoom), value: u8) -> bool {
    let info = RecordInfo { timestamp: value.into(), key_len: -1, value_len: 1 };
    reserved.commit(&rig.slab, room, info, Hearers::NOBODY)
}

#[test]
fn two_claims_and_the_sender_share_a_batch() {
    model_with_bound(2, || {
        let (rig, mut tickets) = Rig::new(3, 5);
        let first = claim(&rig, 1);
        let threads = [
            spawn({
                let rig = rig.clone();
                move || commit(&rig, first, 1)
            }),
            spawn({
                let rig = rig.clone();
                move || commit(&rig, claim(&rig, 2), 2)
            }),
        ];
        let mut values = rig.seal_and_take_values(&mut tickets);
        let completed = threads.map(|thread| thread.join().unwrap());
        assert!(!values.is_empty() || completed.contains(&true), "nobody would tell the sender");
        values.extend(rig.seal_and_take_values(&mut tickets));
        assert_eq!((values, rig.slab.pages.free()), (vec![1, 2], 3));
    });
}

#[test]
fn a_lone_claim_leaves_no_padding_whenever_its_batch_is_sealed() {
    // With room for one record, the batch is sealed from the start.
    for batch_records in [1, 4] {
        model(move || {
            let (rig, mut tickets) = Rig::new(1, batch_records);
            let (claimed, writer) = (claim(&rig, 1), rig.clone());
            let writer = spawn(move || commit(&writer, claimed, 1));
            rig.ring.seal();
            let early = rig.take(&mut tickets);
            assert!(writer.join().unwrap() || early.is_some());
            let batch = early.or_else(|| rig.take(&mut tickets)).unwrap().batch;
            assert_eq!(batch.len(), HEADER_LEN + RECORD_LEN);
        });
    }
}

#[test]
fn a_withdrawal_races_with_the_next_record() {
    model(|| {
        let (rig, mut tickets) = Rig::new(1, 4);
        let ((reserved, room), other) = (claim(&rig, 1), rig.clone());
        let other = spawn(move || other.append(2).is_some());
        assert!(!reserved.withdraw(&rig.slab, room, 1) && other.join().unwrap());
        rig.ring.seal();
        let batch = rig.take(&mut tickets).unwrap().batch;
        let stored: Vec<_> = record::stored(batch.records()).collect();
        assert!(batch.has_withdrawn() && stored[0].withdrawn);
        assert_eq!((stored.len(), stored[1].body), (2, &[1, 2, 2, 0][..]));
    });
}
