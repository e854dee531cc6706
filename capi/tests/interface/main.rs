//! The functions as C calls them, on the embedded cluster. `installed.sh` does so from real C.
#![allow(
    unsafe_code,
    clippy::undocumented_unsafe_blocks,
    reason = "all of it keeps the header's contract"
)]

mod builder;
mod bursts;
mod claims;
mod driving;
mod header;
mod monitoring;
mod outcomes;
mod recovering;
mod sending;
mod transactions;

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use kuring_capi::kuring_recovery::*;
use kuring_capi::kuring_status::*;
use kuring_capi::*;
use kuring_testkit::{Cluster, Fault, SaslConfig, SaslMechanism};

const PATIENCE_MS: u32 = 60_000;

/// Settings under which nothing is sent until it is hurried.
const LINGERING: [(&CStr, &CStr); 2] =
    [(c"linger.ms", c"600000"), (c"delivery.timeout.ms", c"900000")];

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
        rig.restart(settings);
        rig
    }

    /// Frees the producer, if there is one, and makes another.
    fn restart(&mut self, settings: &[(&CStr, &CStr)]) {
        let bootstrap = CString::new(self.cluster.bootstrap()).unwrap();
        let all = [&[(c"bootstrap.servers", &*bootstrap)], settings].concat();
        let all: Vec<_> = all
            .iter()
            .map(|(k, v)| kuring_setting { key: k.as_ptr(), value: v.as_ptr() })
            .collect();
        let is_transactional = settings.iter().any(|(key, _)| *key == c"transactional.id");
        let new =
            if is_transactional { kuring_producer_new_transactional } else { kuring_producer_new };
        unsafe {
            kuring_producer_free(self.producer);
            kuring_topic_free(self.topic);
            ok(new(null(), all.as_ptr(), all.len(), &mut self.producer));
            ok(kuring_topic_new(self.producer, c"t".as_ptr(), &mut self.topic));
            ok(kuring_topic_ready(self.topic, PATIENCE_MS));
        }
    }

    /// The values in partition 1.
    fn values(&self) -> Vec<Vec<u8>> {
        let log = self.cluster.records("t", 1).unwrap();
        log.iter().map(|record| record.value().unwrap().to_vec()).collect()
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

fn text(start: *const c_char) -> Option<String> {
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_str().unwrap().to_owned())
}

/// The C callback and the context that call a closure.
fn callback<T, F: FnMut(&T)>(
    closure: &mut F,
) -> (Option<unsafe extern "C" fn(*mut c_void, *const T)>, *mut c_void) {
    unsafe extern "C" fn call<T, F: FnMut(&T)>(context: *mut c_void, item: *const T) {
        unsafe { (*context.cast::<F>())(&*item) }
    }
    (Some(call::<T, F>), (&raw mut *closure).cast())
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_millis(PATIENCE_MS.into());
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn builder_for(cluster: &Cluster) -> *mut kuring_builder {
    let (bootstrap, mut builder) = (CString::new(cluster.bootstrap()).unwrap(), null_mut());
    let setting = kuring_setting { key: c"bootstrap.servers".as_ptr(), value: bootstrap.as_ptr() };
    ok(unsafe { kuring_builder_new(null(), &setting, 1, &mut builder) });
    builder
}
