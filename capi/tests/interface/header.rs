//! The header, and what it promises to programs that are already written.

use super::*;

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

/// The header's declarations, each as its lines without comments.
fn declarations(header: &str) -> Vec<Vec<&str>> {
    let code = |paragraph| {
        str::lines(paragraph).filter(|line| !line.trim_start().starts_with("//")).collect()
    };
    header.split("\n\n").map(code).collect()
}

#[test]
fn all_that_the_released_header_declares_is_unchanged() {
    let now = declarations(include_str!("../../include/kuring.h"));
    for old in declarations(include_str!("../released/kuring.h")) {
        // These two say that they may grow at the end.
        let may_grow = ["enum kuring_status", "typedef struct kuring_outcome {"];
        let kept = match old.first().is_some_and(|line| may_grow.contains(line)) {
            true => {
                let (start, end) =
                    old.split_at(old.iter().position(|line| line.starts_with('}')).unwrap());
                now.iter().any(|new| new.starts_with(start) && new.ends_with(end))
            }
            false => now.contains(&old),
        };
        assert!(kept, "{old:#?}");
    }
}

#[test]
fn the_version_is_the_packages() {
    let version = kuring_version();
    let numbers = format!("{}.{}.{}", version / 1_000_000, version / 1000 % 1000, version % 1000);
    assert_eq!(numbers, env!("CARGO_PKG_VERSION"), "change src/version.rs");
}

#[test]
fn a_null_handle_or_place_is_refused() {
    let (rig, name) = (Rig::new(&[]), c"t".as_ptr());
    unsafe {
        for status in [
            kuring_builder_new(null(), null(), 1, &mut null_mut()),
            kuring_builder_set(null(), name, name),
            kuring_build(null(), &mut null_mut()),
            kuring_build_transactional(null(), &mut null_mut()),
            kuring_builder_on_thread_start(null(), None, null_mut(), None),
            kuring_build_driven(null(), &mut null_mut(), &mut null_mut()),
            kuring_build_transactional_driven(null(), null_mut(), null_mut()),
            kuring_driver_turn(null(), 0),
            kuring_driver_fd(null(), &mut 0),
            kuring_driver_before_sleep(null(), &mut 0),
            kuring_driver_before_await(null(), null_mut()),
            kuring_claim(rig.topic, &record(b"", None), 1, null_mut()),
            kuring_claim_commit(null_mut(), 0),
            kuring_claim_withdraw(null_mut()),
            kuring_send_now(null()),
            kuring_shard_new(null(), &mut null_mut()),
            kuring_queue_fd(rig.producer, null_mut()),
            kuring_queue_arm(rig.producer, null_mut()),
            kuring_bearer_set(null_mut(), name, 1, null(), 0),
            kuring_bearer_fail(null_mut(), name),
            kuring_partition_count(null(), name, &mut 0),
            kuring_partition_count(rig.producer, null(), &mut 0),
            kuring_partition_count(rig.producer, name, null_mut()),
            kuring_purge(null(), name, 0, null_mut()),
            kuring_mark_new(null(), &mut null_mut()),
            kuring_mark_new(rig.producer, null_mut()),
            kuring_mark_wait(null(), 0),
            kuring_transaction_mark(null(), &mut null_mut()),
            kuring_transaction_flush(null(), 0),
            kuring_producer_health(rig.producer, null_mut()),
            kuring_problems(rig.producer, None, null_mut()),
            kuring_metrics(rig.producer, None, null_mut()),
            kuring_prometheus(rig.producer, None, null_mut()),
        ] {
            assert_eq!(status, KURING_MISUSE);
        }
    }
}
