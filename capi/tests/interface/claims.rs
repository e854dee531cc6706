//! Claiming room for a value, and committing or withdrawing it.

use super::*;

fn blank() -> kuring_claimed {
    unsafe { std::mem::zeroed() }
}

fn write(claimed: &kuring_claimed, value: &[u8]) {
    unsafe {
        std::slice::from_raw_parts_mut(claimed.value.cast(), claimed.capacity)[..value.len()]
            .copy_from_slice(value)
    };
}

#[test]
fn a_claim_outlives_its_record_and_commits_less_than_it_took_without_allocating() {
    let (rig, mut heard, mut claimed) = (Rig::new(&[]), Vec::new(), blank());
    let counted = allocation_counter::measure(|| unsafe {
        let (mut key, mut name) = (*b"k", *b"h\0");
        let header =
            kuring_header { key: name.as_ptr().cast(), value: key.as_ptr().cast(), value_len: 1 };
        let keyed = kuring_record { key: key.as_ptr().cast(), key_len: 1, ..record(b"", Some(7)) };
        let sent = kuring_record { headers: &header, header_count: 1, ..keyed };
        ok(kuring_try_claim(rig.topic, &sent, 1000, &mut claimed));
        (key[0], name[0]) = (b'x', b'x');
        std::hint::black_box((&key, &name));
        assert_eq!(claimed.capacity, 1000);
        write(&claimed, b"abc");
        let mut moved = std::mem::replace(&mut claimed, blank());
        ok(kuring_claim_commit(&mut moved, 3));
        assert!(moved.value.is_null() && moved.capacity == 0);
    });
    assert_eq!(counted.count_total, 0);
    ok(unsafe { kuring_flush(rig.producer, PATIENCE_MS) });
    rig.poll(&mut heard);
    assert_eq!(heard, [(7, KURING_OK, 0, false)]);
    let log = rig.cluster.records("t", 1).unwrap();
    assert_eq!((log[0].key(), log[0].value()), (Some(&b"k"[..]), Some(&b"abc"[..])));
    assert_eq!(log[0].headers().collect::<Vec<_>>(), [("h", Some(&b"k"[..]))]);
}

#[test]
fn a_claim_ends_once_and_only_a_good_commit_sends() {
    let (rig, mut heard, mut claimed) = (Rig::new(&[]), Vec::new(), blank());
    unsafe {
        fails(kuring_claim_commit(&mut claimed, 0), KURING_MISUSE, "ended");
        ok(kuring_claim(rig.topic, &record(b"", Some(1)), 4, &mut claimed));
        ok(kuring_claim_withdraw(&mut claimed));
        fails(kuring_claim_withdraw(&mut claimed), KURING_MISUSE, "ended");

        ok(kuring_claim(rig.topic, &record(b"", Some(2)), 4, &mut claimed));
        fails(kuring_claim_commit(&mut claimed, 5), KURING_INVALID_RECORD, "claim more");
        fails(kuring_claim_commit(&mut claimed, 4), KURING_MISUSE, "ended");

        ok(kuring_claim(rig.topic, &record(b"", Some(3)), 0, &mut claimed));
        ok(kuring_claim_commit(&mut claimed, 0));

        claimed.value = (&raw mut heard).cast();
        fails(
            kuring_try_claim(rig.topic, &record(b"", None), usize::MAX, &mut claimed),
            KURING_TOO_LARGE,
            "",
        );
        assert!(claimed.value.is_null());
        fails(
            kuring_try_claim(rig.topic, &record(b"v", None), 1, &mut claimed),
            KURING_INVALID_RECORD,
            "value",
        );
        fails(kuring_try_claim(rig.topic, null(), 1, &mut claimed), KURING_MISUSE, "NULL");
        ok(kuring_flush(rig.producer, PATIENCE_MS));
    }
    rig.poll(&mut heard);
    assert_eq!((heard, rig.values()), (vec![(3, KURING_OK, 0, false)], vec![Vec::new()]));
}

#[test]
fn a_transaction_commits_its_claims_and_fails_with_one_that_is_withdrawn() {
    let (rig, mut open, mut claimed) =
        (Rig::new(&[(c"transactional.id", c"c")]), null_mut(), blank());
    let empty = record(b"", None);
    unsafe {
        ok(kuring_begin(rig.producer, &mut open));
        fails(
            kuring_claim(rig.topic, &empty, 8, &mut claimed),
            KURING_MISUSE,
            "kuring_transaction_",
        );
        for claim in [kuring_transaction_claim, kuring_transaction_try_claim] {
            ok(claim(open, rig.topic, &empty, 8, &mut claimed));
            write(&claimed, b"a");
            ok(kuring_claim_commit(&mut claimed, 1));
        }
        ok(kuring_commit(open));
        kuring_transaction_free(open);

        ok(kuring_begin(rig.producer, &mut open));
        ok(kuring_transaction_claim(open, rig.topic, &empty, 8, &mut claimed));
        ok(kuring_claim_withdraw(&mut claimed));
        fails(kuring_commit(open), KURING_ABORTED, "");
        kuring_transaction_free(open);
    }
    assert_eq!(rig.values(), [b"a", b"a"]);
}
