//! A buffer file.

use super::*;

#[test]
fn a_buffer_file_keeps_records_for_the_next_producer_which_hands_over_those_that_fail() {
    let path = format!("{}/{}.buffer", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let setting = CString::new(&*path).unwrap();
    let settings = [(c"buffer.path", &*setting), (c"buffer.memory", c"1048576")];
    let (mut rig, mut heard) = (Rig::new(&settings), Vec::new());
    let found = |rig: &Rig| {
        let found = unsafe { &*kuring_producer_recovered(rig.producer) };
        (found.records, found.has_last_token.then_some(found.last_token))
    };
    assert_eq!(found(&rig), (0, None));

    let keep = |rig: &Rig, records: &[kuring_record]| {
        rig.cluster.stop_broker(1).unwrap();
        records.iter().for_each(|record| ok(unsafe { kuring_send(rig.topic, record) }));
        fails(unsafe { kuring_close(rig.producer, 0) }, KURING_KEPT, "");
        rig.cluster.start_broker(1).unwrap();
    };
    keep(&rig, &[record(b"a", Some(2 << 56)), record(b"b", Some(5))]);
    rig.poll(&mut heard);
    assert_eq!(heard, [(2 << 56, KURING_KEPT, -1, true), (5, KURING_KEPT, -1, true)]);

    rig.restart(&settings);
    assert_eq!(found(&rig), (2, Some(5)));
    let mut token = 0;
    assert!(unsafe { kuring_last_token_of(rig.producer, 2, &mut token) } && token == 2 << 56);
    assert!(!unsafe { kuring_last_token_of(rig.producer, 3, &mut token) });
    ok(unsafe { kuring_flush(rig.producer, PATIENCE_MS) });
    rig.poll(&mut heard);
    assert_eq!(heard[2..], [(2 << 56, KURING_OK, 0, false), (5, KURING_OK, 1, false)]);

    let header = kuring_header { key: c"h".as_ptr(), value: null(), value_len: 0 };
    let keyed = kuring_record { key: c"k".as_ptr().cast(), key_len: 1, ..record(b"c", None) };
    keep(&rig, &[kuring_record { headers: &header, header_count: 1, ..keyed }]);
    rig.cluster.inject(Fault::error(29)).unwrap();
    rig.restart(&settings);
    fails(unsafe { kuring_flush(rig.producer, PATIENCE_MS) }, KURING_UNDELIVERED, "");

    // That producer has not taken the failure, so the next has it, and sends it to another partition.
    rig.restart(&settings);
    fails(unsafe { kuring_flush(rig.producer, PATIENCE_MS) }, KURING_UNDELIVERED, "");
    unsafe extern "C" fn resend(topic: *mut c_void, outcome: *const kuring_outcome) {
        let (outcome, record) = unsafe { (&*outcome, *(*outcome).record) };
        assert_eq!((outcome.status, outcome.partition), (KURING_INTERRUPTED, 1));
        assert_eq!(unsafe { CStr::from_ptr(outcome.topic) }, c"t");
        assert_eq!(record.flags, KURING_HAS_TIMESTAMP);
        let record = kuring_record { flags: KURING_HAS_PARTITION, partition: 0, ..record };
        ok(unsafe { kuring_send(topic.cast(), &record) });
    }
    let mut count = 0;
    ok(unsafe { kuring_take_failures(rig.producer, Some(resend), rig.topic.cast(), &mut count) });
    ok(unsafe { kuring_close(rig.producer, PATIENCE_MS) });
    let log = rig.cluster.records("t", 0).unwrap();
    assert_eq!((count, log[0].key(), log[0].value()), (1, Some(&b"k"[..]), Some(&b"c"[..])));
    assert_eq!(log[0].headers().collect::<Vec<_>>(), [("h", None)]);

    rig.restart(&settings);
    assert_eq!(found(&rig), (0, Some(5)));
    rig.restart(&[]);
    assert!(unsafe { kuring_producer_recovered(rig.producer) }.is_null());
    std::fs::remove_file(path).unwrap();
}
