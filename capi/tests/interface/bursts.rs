//! Arrays of records.

use super::*;

fn send_all(
    send: unsafe extern "C" fn(
        *const kuring_topic,
        *const kuring_record,
        usize,
        *mut usize,
        *mut *mut kuring_deliveries,
    ) -> kuring_status,
    rig: &Rig,
    records: &[kuring_record],
) -> (kuring_status, usize, *mut kuring_deliveries) {
    let (mut accepted, mut deliveries) = (usize::MAX, null_mut());
    let status =
        unsafe { send(rig.topic, records.as_ptr(), records.len(), &mut accepted, &mut deliveries) };
    (status, accepted, deliveries)
}

#[test]
fn plain_records_pieces_and_many_headers_keep_their_order() {
    let rig = Rig::new(&LINGERING);
    let values: Vec<_> = (0..200).map(|number| format!("value {number}").into_bytes()).collect();
    let mut records: Vec<_> = (0..).zip(&values).map(|(n, it)| record(it, Some(n))).collect();
    let headers = [kuring_header { key: c"h".as_ptr(), value: null(), value_len: 0 }; 20];
    for (at, header_count) in [(3, 2), (70, 20)] {
        records[at] = kuring_record { headers: headers.as_ptr(), header_count, ..records[at] };
    }
    let pieces =
        [&b"value "[..], b"100"].map(|it| kuring_piece { data: it.as_ptr().cast(), len: it.len() });
    let flags = records[100].flags | KURING_HAS_PIECES;
    records[100] =
        kuring_record { flags, value: pieces.as_ptr().cast(), value_len: 2, ..records[100] };

    let (status, accepted, deliveries) = send_all(kuring_send_all, &rig, &records);
    assert_eq!((status, accepted), (KURING_OK, 200));
    unsafe {
        assert_eq!(kuring_deliveries_wait(deliveries, 0), KURING_PENDING);
        ok(kuring_send_now(rig.producer));
        ok(kuring_deliveries_wait(deliveries, PATIENCE_MS));
        kuring_deliveries_free(deliveries);
        ok(kuring_flush(rig.producer, PATIENCE_MS));
    }
    assert_eq!(rig.values(), values);
    let log = rig.cluster.records("t", 1).unwrap();
    assert_eq!([3, 4, 70].map(|at| log[at].headers().count()), [2, 0, 20]);
    assert_eq!(log[3].headers().next(), Some(("h", None)));
    let mut heard = Vec::new();
    rig.poll(&mut heard);
    assert_eq!(heard, (0..200).map(|n| (n, KURING_OK, n as i64, false)).collect::<Vec<_>>());
}

#[test]
fn it_stops_at_the_first_bad_record_and_the_handle_has_those_before() {
    let (rig, good) = (Rig::new(&LINGERING), record(b"v", None));
    for (bad, expected, phrase) in [
        (kuring_record { value: null(), ..good }, KURING_MISUSE, "length is not 0"),
        (kuring_record { flags: 1 << 31, ..good }, KURING_MISUSE, "flags"),
        (kuring_record { partition: 2, ..good }, KURING_NO_DESTINATION, "no such partition"),
    ] {
        let (status, accepted, deliveries) =
            send_all(kuring_try_send_all, &rig, &[good, good, good, bad, good]);
        fails(status, expected, phrase);
        let mut purged = 0;
        unsafe {
            ok(kuring_purge(rig.producer, null(), PATIENCE_MS, &mut purged));
            assert_eq!(kuring_deliveries_wait(deliveries, PATIENCE_MS), KURING_PURGED);
            kuring_deliveries_free(deliveries);
        }
        assert_eq!((accepted, purged), (3, 3));
    }
    unsafe {
        fails(kuring_send_all(rig.topic, null(), 1, null_mut(), null_mut()), KURING_MISUSE, "NULL");
        fails(kuring_send_all(null(), &good, 1, null_mut(), null_mut()), KURING_MISUSE, "NULL");
        fails(kuring_deliveries_wait(null(), 0), KURING_MISUSE, "NULL");
        ok(kuring_send_all(rig.topic, null(), 0, null_mut(), null_mut()));
        kuring_deliveries_free(null_mut());
    }
}

#[test]
fn without_a_handle_it_allocates_nothing() {
    let (rig, mut accepted) = (Rig::new(&[]), 0);
    let records = [record(b"v", None); 256];
    let send = || unsafe {
        ok(kuring_try_send_all(rig.topic, records.as_ptr(), 256, &mut accepted, null_mut()));
    };
    assert_eq!((allocation_counter::measure(send).count_total, accepted), (0, 256));
}

#[test]
fn a_transaction_takes_them_without_tokens() {
    let (rig, mut open) = (Rig::new(&[(c"transactional.id", c"c")]), null_mut());
    let records = [record(b"a", None), record(b"b", None), record(b"c", Some(1))];
    let (start, mut accepted) = (records.as_ptr(), 0);
    unsafe {
        ok(kuring_begin(rig.producer, &mut open));
        let sent =
            kuring_transaction_send_all(open, rig.topic, start, 3, &mut accepted, null_mut());
        fails(sent, KURING_MISUSE, "token");
        ok(kuring_transaction_try_send_all(open, rig.topic, start, 1, null_mut(), null_mut()));
        ok(kuring_commit(open));
        kuring_transaction_free(open);
    }
    assert_eq!((accepted, rig.values()), (2, [b"a", b"b", b"a"].map(Vec::from).into()));
}
