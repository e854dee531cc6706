//! Polling, marks and purging.

use super::*;

#[test]
fn each_token_has_its_outcome_even_after_the_close() {
    let (rig, mut heard) = (Rig::new(&[]), Vec::new());
    ok(unsafe { kuring_send(rig.topic, &record(b"", Some(10))) });
    ok(unsafe { kuring_flush(rig.producer, PATIENCE_MS) });
    rig.cluster.inject(Fault::error(29)).unwrap();
    ok(unsafe { kuring_send(rig.topic, &record(b"", Some(11))) });
    fails(unsafe { kuring_flush(rig.producer, PATIENCE_MS) }, KURING_UNDELIVERED, "AUTHORIZATION");
    rig.cluster.inject(Fault::write_then_never_answer()).unwrap();
    ok(unsafe { kuring_send(rig.topic, &record(b"", Some(12))) });
    while rig.cluster.pending_faults() > 0 {
        fails(unsafe { kuring_flush(rig.producer, 10) }, KURING_TIMED_OUT, "");
    }
    fails(unsafe { kuring_close(rig.producer, 0) }, KURING_UNDELIVERED, "");
    fails(unsafe { kuring_send(rig.topic, &record(b"", Some(13))) }, KURING_CLOSED, "closed");
    rig.poll(&mut heard);
    assert_eq!(
        heard,
        [(10, KURING_OK, 0, false), (11, KURING_BROKER, -1, false), (12, KURING_CLOSED, -1, true)]
    );
}

#[test]
fn try_send_and_poll_allocate_nothing_even_when_full() {
    const COUNT: usize = 20_000;
    let (rig, mut heard) = (Rig::new(&[(c"buffer.memory", c"131072")]), Vec::with_capacity(COUNT));
    let headers = [kuring_header { key: c"h".as_ptr(), value: null(), value_len: 0 }; 16];
    let (mut sent, mut refusals) = (0, 0);
    let counted = allocation_counter::measure(|| {
        while sent < COUNT {
            let record = kuring_record {
                headers: headers.as_ptr(),
                header_count: 16,
                ..record(&[0; 100], Some(sent as u64))
            };
            match unsafe { kuring_try_send(rig.topic, &record) } {
                KURING_OK => sent += 1,
                refused => {
                    assert_eq!(refused, KURING_FULL);
                    refusals += 1;
                    rig.poll(&mut heard);
                }
            }
        }
    });
    assert!(counted.count_total == 0 && refusals > 0, "{counted:?}, {refusals} refusals");
    ok(unsafe { kuring_close(rig.producer, PATIENCE_MS) });
    rig.poll(&mut heard);
    assert!(heard.into_iter().eq((0..COUNT).map(|n| (n as u64, KURING_OK, n as i64, false))));
}

unsafe fn bytes<'a>(start: *const c_void, len: usize) -> Option<&'a [u8]> {
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), len) })
}

/// Sends a record with this many headers, which the broker refuses, and checks all of its outcome.
/// Returns how often the poll allocated or freed.
fn poll_a_failure(rig: &Rig, header_count: usize) -> u64 {
    let keys: Vec<_> =
        (0..header_count).map(|n| CString::new(format!("{n:064}")).unwrap()).collect();
    let header = |(n, key): (usize, &CString)| match n % 2 {
        0 => kuring_header { key: key.as_ptr(), value: null(), value_len: 0 },
        _ => kuring_header { key: key.as_ptr(), value: c"x".as_ptr().cast(), value_len: 1 },
    };
    let headers: Vec<_> = keys.iter().enumerate().map(header).collect();
    let keyed = kuring_record { key: c"k".as_ptr().cast(), key_len: 1, ..record(b"v", Some(9)) };
    let sent = kuring_record { headers: headers.as_ptr(), header_count, ..keyed };
    rig.cluster.inject(Fault::error(29)).unwrap();
    ok(unsafe { kuring_send(rig.topic, &sent) });
    fails(unsafe { kuring_flush(rig.producer, PATIENCE_MS) }, KURING_UNDELIVERED, "");
    assert_eq!(kuring_last_broker_code(), 29);

    let mut check = |outcome: &kuring_outcome| unsafe {
        assert_eq!(
            (outcome.status, outcome.broker_code, outcome.is_retriable),
            (KURING_BROKER, 29, false)
        );
        assert_eq!(CStr::from_ptr(outcome.topic), c"t");
        assert!(
            CStr::from_ptr(outcome.error).to_str().unwrap().contains("TOPIC_AUTHORIZATION_FAILED")
        );
        let failed = &*outcome.record;
        assert_eq!((failed.flags, failed.token), (KURING_HAS_TIMESTAMP | KURING_HAS_TOKEN, 9));
        assert_eq!(bytes(failed.key, failed.key_len), Some(&b"k"[..]));
        assert_eq!(bytes(failed.value, failed.value_len), Some(&b"v"[..]));
        assert_eq!(failed.header_count, header_count);
        for (got, sent) in
            std::slice::from_raw_parts(failed.headers, header_count).iter().zip(&headers)
        {
            assert_eq!(CStr::from_ptr(got.key), CStr::from_ptr(sent.key));
            assert_eq!(bytes(got.value, got.value_len), bytes(sent.value, sent.value_len));
        }
    };
    let ((visit, context), mut count) = (callback(&mut check), 0);
    let counted = allocation_counter::measure(|| {
        ok(unsafe { kuring_poll(rig.producer, 10, visit, context, &mut count) });
    });
    assert_eq!(count, 1);
    counted.count_total + counted.count_current.unsigned_abs()
}

#[test]
fn a_failure_comes_with_its_record_and_polling_it_allocates_nothing() {
    let rig = Rig::new(&[]);
    assert_eq!([0, 3, 256].map(|headers| poll_a_failure(&rig, headers)), [0; 3]);
    // Beyond the room that is reserved the record is still whole, and the room is kept.
    assert!(poll_a_failure(&rig, 1000) > 0);
    assert_eq!(poll_a_failure(&rig, 1000), 0);
}

#[test]
fn each_outcome_names_its_topic_and_a_purge_takes_one_topic_or_all() {
    let (rig, mut long, mut purged) = (Rig::new(&LINGERING), null_mut(), 0);
    let name = CString::new("n".repeat(249)).unwrap();
    rig.cluster.create_topic(name.to_str().unwrap(), 2).unwrap();
    unsafe {
        ok(kuring_topic_new(rig.producer, name.as_ptr(), &mut long));
        ok(kuring_send(long, &record(b"a", Some(1))));
        ok(kuring_send(rig.topic, &record(b"b", Some(2))));
        ok(kuring_purge(rig.producer, name.as_ptr(), PATIENCE_MS, &mut purged));
        assert_eq!(purged, 1);
        fails(kuring_flush(rig.producer, PATIENCE_MS), KURING_UNDELIVERED, "");
        ok(kuring_send(rig.topic, &record(b"c", Some(3))));
        ok(kuring_purge(rig.producer, null(), PATIENCE_MS, null_mut()));
        kuring_topic_free(long);
    }
    let mut heard = Vec::new();
    let mut hear = |outcome: &kuring_outcome| {
        assert_eq!(outcome.record.is_null(), outcome.status == KURING_OK);
        heard.push((outcome.token, outcome.status, text(outcome.topic).unwrap()));
    };
    let (visit, context) = callback(&mut hear);
    ok(unsafe { kuring_poll(rig.producer, 10, visit, context, null_mut()) });
    let expected = [
        (1, KURING_PURGED, "n".repeat(249)),
        (2, KURING_OK, "t".into()),
        (3, KURING_PURGED, "t".into()),
    ];
    assert_eq!(heard, expected);
}

#[test]
fn a_mark_hurries_nothing_and_keeps_its_answer() {
    let (rig, mut written, mut purged) = (Rig::new(&LINGERING), null_mut(), null_mut());
    unsafe {
        ok(kuring_send(rig.topic, &record(b"a", None)));
        ok(kuring_mark_new(rig.producer, &mut written));
        fails(kuring_mark_wait(written, 20), KURING_PENDING, "no outcome yet");
        assert!(kuring_last_is_retriable() && rig.values().is_empty());
        ok(kuring_flush(rig.producer, PATIENCE_MS));
        ok(kuring_mark_wait(written, PATIENCE_MS));

        ok(kuring_send(rig.topic, &record(b"b", None)));
        ok(kuring_mark_new(rig.producer, &mut purged));
        ok(kuring_purge(rig.producer, null(), PATIENCE_MS, null_mut()));
        fails(kuring_mark_wait(purged, PATIENCE_MS), KURING_UNDELIVERED, "purge");
        drop(rig);
        assert_eq!(
            [written, purged].map(|mark| kuring_mark_wait(mark, 0)),
            [KURING_OK, KURING_UNDELIVERED]
        );
        [written, purged, null_mut()].into_iter().for_each(|mark| kuring_mark_free(mark));
    }
}
