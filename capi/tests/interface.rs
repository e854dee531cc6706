//! The functions as C calls them, on the embedded cluster. `installed.sh` does so from real C.
#![allow(
    unsafe_code,
    clippy::undocumented_unsafe_blocks,
    reason = "all of it keeps the header's contract"
)]

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};

use kuring_capi::kuring_recovery::*;
use kuring_capi::kuring_status::*;
use kuring_capi::*;
use kuring_testkit::{Cluster, Fault, SaslConfig, SaslMechanism};

const PATIENCE_MS: u32 = 60_000;

/// A token, its status, its offset, and whether it may be written.
type Heard = (u64, kuring_status, i64, bool);

struct Rig {
    cluster: Cluster,
    producer: *mut kuring_producer,
    topic: *mut kuring_topic,
}

impl Rig {
    fn new(settings: &[(&CStr, &CStr)]) -> Self {
        Self::on(Cluster::start(1).unwrap(), settings)
    }

    fn on(cluster: Cluster, settings: &[(&CStr, &CStr)]) -> Self {
        let mut rig = Self { cluster, producer: null_mut(), topic: null_mut() };
        rig.cluster.create_topic("t", 2).unwrap();
        let bootstrap = CString::new(rig.cluster.bootstrap()).unwrap();
        let all = [&[(c"bootstrap.servers", &*bootstrap)], settings].concat();
        let all: Vec<_> = all
            .iter()
            .map(|(k, v)| kuring_setting { key: k.as_ptr(), value: v.as_ptr() })
            .collect();
        let is_transactional = settings.iter().any(|(key, _)| *key == c"transactional.id");
        let new =
            if is_transactional { kuring_producer_new_transactional } else { kuring_producer_new };
        unsafe {
            ok(new(null(), all.as_ptr(), all.len(), &mut rig.producer));
            ok(kuring_topic_new(rig.producer, c"t".as_ptr(), &mut rig.topic));
            ok(kuring_topic_ready(rig.topic, PATIENCE_MS));
        }
        rig
    }

    fn poll(&self, heard: &mut Vec<Heard>) {
        unsafe extern "C" fn hear(context: *mut c_void, outcome: *const kuring_outcome) {
            let (heard, outcome) = unsafe { (&mut *context.cast::<Vec<Heard>>(), &*outcome) };
            assert_eq!(outcome.error.is_null(), outcome.status == KURING_OK);
            heard.push((outcome.token, outcome.status, outcome.offset, outcome.may_be_written));
        }
        let (before, mut count) = (heard.len(), 0);
        ok(unsafe {
            kuring_poll(self.producer, usize::MAX, Some(hear), (&raw mut *heard).cast(), &mut count)
        });
        assert_eq!(heard.len(), before + count);
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        unsafe {
            kuring_producer_free(self.producer);
            kuring_topic_free(self.topic);
        }
    }
}

/// For partition 1.
fn record(value: &[u8], token: Option<u64>) -> kuring_record {
    kuring_record {
        flags: KURING_HAS_PARTITION | token.map_or(0, |_| KURING_HAS_TOKEN),
        partition: 1,
        token: token.unwrap_or(0),
        value: value.as_ptr().cast(),
        value_len: value.len(),
        ..unsafe { std::mem::zeroed() }
    }
}

#[track_caller]
fn ok(status: kuring_status) {
    assert_eq!(status, KURING_OK, "{}", last_error());
}

#[track_caller]
fn fails(status: kuring_status, expected: kuring_status, phrase: &str) {
    assert!(status == expected && last_error().contains(phrase), "{status:?}: {}", last_error());
}

fn last_error() -> String {
    unsafe { CStr::from_ptr(kuring_last_error()) }.to_string_lossy().into_owned()
}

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
fn bad_arguments_are_named() {
    let (rig, good) = (Rig::new(&[]), record(b"v", None));
    for (record, status, phrase) in [
        (kuring_record { value: null(), ..good }, KURING_MISUSE, "length is not 0"),
        (kuring_record { value_len: usize::MAX, ..good }, KURING_MISUSE, "negative"),
        (kuring_record { header_count: 1, ..good }, KURING_MISUSE, "NULL"),
        (kuring_record { flags: 8, ..good }, KURING_MISUSE, "flags"),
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
fn the_header_is_current() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let (path, mut header) = (root.join("include/kuring.h"), Vec::new());
    let builder =
        cbindgen::Builder::new().with_config(cbindgen::Config::from_root_or_default(root));
    builder.with_src(root.join("src/lib.rs")).generate().unwrap().write(&mut header);
    if std::env::var_os("KURING_UPDATE_DOCS").is_some() {
        std::fs::write(&path, &header).unwrap();
    }
    assert!(
        std::fs::read(path).is_ok_and(|written| written == header),
        "include/kuring.h is out of date; rewrite it with `KURING_UPDATE_DOCS=1 cargo test -p kuring-capi`"
    );
}

#[test]
fn settings_can_name_a_jaas_file() {
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/client.conf");
    std::fs::write(path, "KafkaClient { PlainLoginModule required username=a password=b; };")
        .unwrap();
    let sasl = SaslConfig::new(SaslMechanism::Plain).user("a", "b");
    let settings = [
        (c"security.protocol", c"SASL_PLAINTEXT"),
        (c"sasl.mechanism", c"PLAIN"),
        (c"java.security.auth.login.config", &CString::new(path).unwrap()),
    ];
    let rig = Rig::on(Cluster::builder().sasl(sasl).start().unwrap(), &settings);
    assert!(rig.cluster.stats().logins() > 0);
}
