//! Transactions.

use super::*;

#[test]
fn transactions_commit_abort_and_say_what_to_do() {
    let rig = Rig::new(&[(c"transactional.id", c"c")]);
    let begin = |value: &[u8]| unsafe {
        let mut open = null_mut();
        ok(kuring_begin(rig.producer, &mut open));
        ok(kuring_transaction_send(open, rig.topic, &record(value, None)));
        open
    };
    let offset = kuring_offset { topic: c"t".as_ptr(), partition: 0, leader_epoch: -1, next: 42 };
    let group =
        kuring_group { id: c"g".as_ptr(), member_id: null(), instance_id: null(), generation: 0 };
    unsafe {
        ok(kuring_init_transactions(rig.producer));
        let committed = begin(b"a");
        ok(kuring_transaction_try_send(committed, rig.topic, &record(b"b", None)));
        fails(
            kuring_transaction_send(committed, rig.topic, &record(b"", Some(1))),
            KURING_MISUSE,
            "token",
        );
        fails(kuring_send(rig.topic, &record(b"", None)), KURING_MISUSE, "kuring_transaction_send");
        ok(kuring_transaction_send_offsets(committed, &offset, 1, &group));
        ok(kuring_commit(committed));

        let zombie = begin(b"c");
        let stranger = kuring_group { member_id: c"gone".as_ptr(), generation: 3, ..group };
        fails(kuring_transaction_send_offsets(zombie, &offset, 1, &stranger), KURING_ABORTED, "");
        assert_eq!(kuring_last_recovery(), KURING_RECOVERY_ABORT);
        ok(kuring_abort(zombie));
        [committed, zombie, begin(b"d")].into_iter().for_each(|open| kuring_transaction_free(open));
        ok(kuring_close(rig.producer, PATIENCE_MS));
    }
    let log = rig.cluster.records("t", 1).unwrap();
    assert_eq!(log.iter().map(|record| record.value().unwrap()).collect::<Vec<_>>(), [b"a", b"b"]);
    assert_eq!(rig.cluster.committed_offset("g", "t", 0).unwrap().unwrap().offset(), 42);
}

#[test]
fn misuse_fails_a_transaction_only_if_the_recovery_says_so() {
    let [rig, other] = [c"one", c"two"].map(|id| Rig::new(&[(c"transactional.id", id)]));
    let mut open = null_mut();
    unsafe {
        ok(kuring_begin(rig.producer, &mut open));
        fails(kuring_transaction_send(open, rig.topic, null()), KURING_MISUSE, "NULL");
        assert_eq!(kuring_last_recovery(), KURING_RECOVERY_NONE);
        ok(kuring_transaction_send(open, rig.topic, &record(b"a", None)));

        let sent = kuring_transaction_send(open, other.topic, &record(b"b", None));
        fails(sent, KURING_MISUSE, "another producer's");
        assert_eq!(kuring_last_recovery(), KURING_RECOVERY_ABORT);
        fails(kuring_commit(open), KURING_ABORTED, "another producer's");
        kuring_transaction_free(open);
    }
}

#[test]
fn a_flush_and_a_mark_wait_for_the_records_and_commit_nothing() {
    let rig = Rig::new(&[(c"transactional.id", c"c"), (c"linger.ms", c"30000")]);
    let (mut open, mut mark) = (null_mut(), null_mut());
    unsafe {
        ok(kuring_begin(rig.producer, &mut open));
        ok(kuring_transaction_send(open, rig.topic, &record(b"a", None)));
        fails(kuring_mark_new(rig.producer, &mut mark), KURING_MISUSE, "kuring_transaction_mark");
        fails(kuring_purge(rig.producer, null(), 0, null_mut()), KURING_MISUSE, "kuring_abort");
        ok(kuring_transaction_mark(open, &mut mark));
        ok(kuring_transaction_flush(open, PATIENCE_MS));
        ok(kuring_mark_wait(mark, PATIENCE_MS));
        assert!(rig.values().is_empty());
        ok(kuring_commit(open));
        kuring_mark_free(mark);
        kuring_transaction_free(open);
    }
    assert_eq!(rig.values(), [b"a"]);
}
