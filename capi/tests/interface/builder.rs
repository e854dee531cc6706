//! Settings, and the callbacks that a producer keeps.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::*;

#[derive(Default)]
struct Calls {
    made: AtomicUsize,
    released: AtomicUsize,
}

impl Calls {
    /// It is never freed, since a producer's threads may outlive a test that fails.
    fn leaked() -> (&'static Self, *mut c_void) {
        let calls = Box::leak(Box::<Self>::default());
        (calls, (&raw const *calls).cast_mut().cast())
    }
}

unsafe extern "C" fn release(calls: *mut c_void) {
    unsafe { &*calls.cast::<Calls>() }.released.fetch_add(1, SeqCst);
}

/// Starts a producer that logs in with `provide`, and returns what waiting for a topic comes to.
fn log_in(provide: kuring_token_provider) -> (kuring_status, String) {
    let sasl = SaslConfig::new(SaslMechanism::OAuthBearer).token("good");
    let cluster = Cluster::builder().sasl(sasl).start().unwrap();
    let (builder, (calls, context)) = (builder_for(&cluster), Calls::leaked());
    let mut rig = Rig { cluster, producer: null_mut(), topic: null_mut() };
    let ready = unsafe {
        ok(kuring_builder_set(builder, c"security.protocol".as_ptr(), c"SASL_PLAINTEXT".as_ptr()));
        ok(kuring_builder_set(builder, c"sasl.mechanism".as_ptr(), c"OAUTHBEARER".as_ptr()));
        ok(kuring_builder_token_provider(builder, provide, context, Some(release)));
        ok(kuring_build(builder, &mut rig.producer));
        kuring_builder_free(builder);
        ok(kuring_topic_new(rig.producer, c"t".as_ptr(), &mut rig.topic));
        (kuring_topic_ready(rig.topic, PATIENCE_MS), last_error())
    };
    assert!(calls.made.load(SeqCst) > 0 && calls.released.load(SeqCst) == 0);
    drop(rig);
    wait_until(|| calls.released.load(SeqCst) == 1);
    ready
}

/// A token provider that counts its calls, and then runs the body.
macro_rules! provider {
    ($answer:ident => $body:expr) => {{
        unsafe extern "C" fn provide(calls: *mut c_void, $answer: *mut kuring_bearer) {
            unsafe {
                (*calls.cast::<Calls>()).made.fetch_add(1, SeqCst);
                $body;
            }
        }
        Some(provide)
    }};
}

#[test]
fn a_token_provider_logs_in_and_is_released_once() {
    let (status, why) = log_in(provider!(answer => {
        let extension = kuring_setting { key: c"cluster".as_ptr(), value: c"a".as_ptr() };
        ok(kuring_bearer_set(answer, c"good".as_ptr(), u64::MAX, &extension, 1))
    }));
    assert_eq!(status, KURING_OK, "{why}");
}

#[test]
fn the_login_says_why_a_token_provider_gave_none() {
    let cases: [(kuring_token_provider, _); 4] = [
        (
            provider!(answer => ok(kuring_bearer_fail(answer, c"the vault is sealed".as_ptr()))),
            "the vault is sealed",
        ),
        (provider!(_answer => {}), "without calling kuring_bearer_set"),
        (
            provider!(answer => kuring_bearer_set(answer, null(), 1, null(), 0)),
            "kuring_bearer_set failed",
        ),
        (
            provider!(answer => {
                let extension = kuring_setting { key: c"no key".as_ptr(), value: c"a".as_ptr() };
                kuring_bearer_set(answer, c"good".as_ptr(), 60_000, &extension, 1)
            }),
            "extension",
        ),
    ];
    for (provide, phrase) in cases {
        let (status, why) = log_in(provide);
        assert!(status == KURING_AUTHENTICATION && why.contains(phrase), "{status:?}: {why}");
    }
}

#[test]
fn a_context_is_released_when_it_is_refused_or_replaced() {
    let ((calls, context), mut builder) = (Calls::leaked(), null_mut());
    let provide: kuring_token_provider = provider!(_answer => {});
    unsafe {
        ok(kuring_builder_new(null(), null(), 0, &mut builder));
        fails(
            kuring_builder_token_provider(null(), provide, context, Some(release)),
            KURING_MISUSE,
            "NULL",
        );
        fails(
            kuring_builder_token_provider(builder, None, context, Some(release)),
            KURING_MISUSE,
            "NULL",
        );
        ok(kuring_builder_token_provider(builder, provide, context, Some(release)));
        assert_eq!(calls.released.load(SeqCst), 2);
        ok(kuring_builder_token_provider(builder, provide, context, None));
        fails(kuring_build(builder, &mut null_mut()), KURING_CONFIG, "bootstrap.servers");
        kuring_builder_free(builder);
    }
    assert_eq!(calls.released.load(SeqCst), 3);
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

#[test]
fn the_hook_runs_on_the_new_thread_and_is_released_once() {
    unsafe extern "C" fn hook(calls: *mut c_void, name: *const c_char) {
        assert_eq!(text(name).as_deref(), std::thread::current().name());
        if text(name).unwrap() == "kuring-sender" {
            unsafe { &*calls.cast::<Calls>() }.made.fetch_add(1, SeqCst);
        }
    }
    let cluster = Cluster::start(1).unwrap();
    let (builder, (calls, context), mut producer) =
        (builder_for(&cluster), Calls::leaked(), null_mut());
    unsafe {
        ok(kuring_builder_on_thread_start(builder, Some(hook), context, Some(release)));
        ok(kuring_build(builder, &mut producer));
        kuring_builder_free(builder);
        wait_until(|| calls.made.load(SeqCst) == 1);
        kuring_producer_free(producer);
    }
    wait_until(|| calls.released.load(SeqCst) == 1);
}
