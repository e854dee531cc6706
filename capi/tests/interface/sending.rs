//! Records, and the arguments of a send.

use super::*;

#[test]
fn every_part_of_a_record_arrives_with_null_and_empty_apart() {
    let rig = Rig::new(&[]);
    let header =
        |value: *const u8| kuring_header { key: c"h".as_ptr(), value: value.cast(), value_len: 0 };
    let headers = [header(null()), header(b"".as_ptr())].repeat(10);
    let mut full =
        kuring_record { key: c"k".as_ptr().cast(), key_len: 1, timestamp: 7, ..record(b"v", None) };
    (full.flags, full.headers) = (full.flags | KURING_HAS_TIMESTAMP, headers.as_ptr());
    let empty = kuring_record { key: c"".as_ptr().cast(), ..record(b"", None) };
    let tombstone = kuring_record { value: null(), ..record(b"", None) };
    let [few, many] = [2, 20].map(|header_count| kuring_record { header_count, ..full });
    [few, many, empty, tombstone]
        .iter()
        .for_each(|record| ok(unsafe { kuring_send(rig.topic, record) }));
    ok(unsafe { kuring_flush(rig.producer, PATIENCE_MS) });

    let log = rig.cluster.records("t", 1).unwrap();
    let found: Vec<_> = log.iter().map(|r| (r.key(), r.value(), r.headers().count())).collect();
    let (k, v, none) = (Some(&b"k"[..]), Some(&b"v"[..]), Some(&b""[..]));
    assert_eq!(found, [(k, v, 2), (k, v, 20), (none, none, 0), (None, None, 0)]);
    assert_eq!(log[0].headers().collect::<Vec<_>>(), [("h", None), ("h", none)]);
    assert!(log[0].timestamp() == 7 && log[2].timestamp() > 7);
}

#[test]
fn bad_arguments_are_named() {
    let (rig, good) = (Rig::new(&[]), record(b"v", None));
    for (record, status, phrase) in [
        (kuring_record { value: null(), ..good }, KURING_MISUSE, "length is not 0"),
        (kuring_record { value_len: usize::MAX, ..good }, KURING_MISUSE, "negative"),
        (kuring_record { header_count: 1, ..good }, KURING_MISUSE, "NULL"),
        (kuring_record { flags: 1 << 31, ..good }, KURING_MISUSE, "flags"),
        (kuring_record { partition: 2, ..good }, KURING_NO_DESTINATION, "no such partition"),
    ] {
        fails(unsafe { kuring_try_send(rig.topic, &record) }, status, phrase);
    }
    let (mut producer, mut topic) = (rig.producer, rig.topic);
    let misspelt = kuring_setting { key: c"ack".as_ptr(), value: c"1".as_ptr() };
    unsafe {
        fails(
            kuring_producer_new(null(), &misspelt, 1, &mut producer),
            KURING_CONFIG,
            "did you mean acks?",
        );
        fails(
            kuring_producer_new(c"no-file".as_ptr(), null(), 0, &mut producer),
            KURING_CONFIG,
            "no-file",
        );
        fails(kuring_topic_new(rig.producer, c"\xff".as_ptr(), &mut topic), KURING_MISUSE, "UTF-8");
        assert!(producer.is_null() && topic.is_null());
        fails(kuring_begin(rig.producer, &mut null_mut()), KURING_MISUSE, "new_transactional");
        for status in [
            kuring_topic_new(rig.producer, c"t".as_ptr(), null_mut()),
            kuring_send(null(), &good),
            kuring_send(rig.topic, null()),
            kuring_poll(rig.producer, 1, None, null_mut(), null_mut()),
            kuring_close(null(), 0),
            kuring_commit(null()),
        ] {
            fails(status, KURING_MISUSE, "NULL");
        }
        kuring_producer_free(null_mut());
        ok(kuring_send(rig.topic, &good));
        ok(kuring_flush(rig.producer, PATIENCE_MS));
    }
}

#[test]
fn pieces_are_joined_and_sixteen_need_no_allocation() {
    let rig = Rig::new(&[]);
    let piece = |bytes: &[u8]| kuring_piece { data: bytes.as_ptr().cast(), len: bytes.len() };
    let pieces =
        [piece(b"ab"), kuring_piece { data: null(), len: 0 }, piece(b"c"), piece(b"")].repeat(5);
    let send = |pieces: *const kuring_piece, count| {
        let flags = KURING_HAS_PARTITION | KURING_HAS_PIECES;
        let joined =
            kuring_record { flags, value: pieces.cast(), value_len: count, ..record(b"", None) };
        unsafe { kuring_try_send(rig.topic, &joined) }
    };
    ok(send(pieces.as_ptr(), 20));
    assert_eq!(allocation_counter::measure(|| ok(send(pieces.as_ptr(), 16))).count_total, 0);
    ok(send(null(), 0));
    fails(send(null(), 1), KURING_MISUSE, "NULL");
    fails(send(&kuring_piece { data: null(), len: 1 }, 1), KURING_MISUSE, "NULL");
    ok(unsafe { kuring_flush(rig.producer, PATIENCE_MS) });
    assert_eq!(rig.values(), [b"abc".repeat(5), b"abc".repeat(4), Vec::new()]);
}

#[test]
fn the_partition_count_is_the_topics() {
    let (rig, mut count) = (Rig::new(&[]), -1);
    ok(unsafe { kuring_partition_count(rig.producer, c"t".as_ptr(), &mut count) });
    assert_eq!(count, 2);
    let refused = unsafe { kuring_partition_count(rig.producer, c"a b".as_ptr(), &mut count) };
    assert_eq!((refused, count, kuring_last_is_retriable()), (KURING_NO_DESTINATION, 0, false));
}
