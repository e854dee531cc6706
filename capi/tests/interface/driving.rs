//! The program's own loop: the driver, the queue's descriptor, shards and send now.

use std::ffi::c_int;

use super::*;

fn is_readable(fd: c_int, timeout_ms: i64) -> bool {
    let mut wanted = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    unsafe { libc::poll(&mut wanted, 1, timeout_ms.min(PATIENCE_MS.into()) as c_int) == 1 }
}

fn driven(settings: &[(&CStr, &CStr)]) -> (Rig, *mut kuring_driver) {
    let cluster = Cluster::start(1).unwrap();
    cluster.create_topic("t", 2).unwrap();
    let (builder, mut driver) = (builder_for(&cluster), null_mut());
    let mut rig = Rig { cluster, producer: null_mut(), topic: null_mut() };
    unsafe {
        settings
            .iter()
            .for_each(|(key, value)| ok(kuring_builder_set(builder, key.as_ptr(), value.as_ptr())));
        ok(kuring_build_driven(builder, &mut rig.producer, &mut driver));
        kuring_builder_free(builder);
        ok(kuring_topic_new(rig.producer, c"t".as_ptr(), &mut rig.topic));
        ok(kuring_topic_ready(rig.topic, PATIENCE_MS));
    }
    (rig, driver)
}

#[test]
fn a_loop_on_the_drivers_descriptor_delivers_what_send_now_has_hurried() {
    let ((rig, driver), mut heard, mut fd) = (driven(&LINGERING), Vec::new(), -1);
    unsafe {
        ok(kuring_driver_fd(driver, &mut fd));
        for (token, arm) in (0..).zip([kuring_driver_before_sleep, kuring_driver_before_await]) {
            ok(kuring_try_send(rig.topic, &record(b"a", Some(token))));
            assert_eq!(
                allocation_counter::measure(|| ok(kuring_send_now(rig.producer))).count_total,
                0
            );
            wait_until(|| {
                let mut timeout_ns = -1;
                ok(arm(driver, &mut timeout_ns));
                assert!(timeout_ns >= 0);
                is_readable(fd, timeout_ns / 1_000_000);
                ok(kuring_driver_turn(driver, -1));
                rig.poll(&mut heard);
                heard.len() as u64 > token
            });
        }
        ok(kuring_close(rig.producer, PATIENCE_MS));
        wait_until(|| kuring_driver_turn(driver, 0) == KURING_CLOSED);
        ok(kuring_driver_free(driver));
        ok(kuring_driver_free(null_mut()));
    }
    assert_eq!(heard, [(0, KURING_OK, 0, false), (1, KURING_OK, 1, false)]);
}

#[test]
fn another_thread_is_refused_the_driver() {
    let (rig, driver) = driven(&[]);
    let shared = std::sync::atomic::AtomicPtr::new(driver);
    let stranger = std::thread::spawn(move || unsafe {
        let driver = shared.into_inner();
        for status in [
            kuring_driver_turn(driver, 0),
            kuring_driver_before_sleep(driver, &mut 0),
            kuring_driver_free(driver),
        ] {
            fails(status, KURING_MISUSE, "the thread that built it");
        }
    });
    stranger.join().unwrap();
    ok(unsafe { kuring_send(rig.topic, &record(b"a", None)) });
    ok(unsafe { kuring_driver_free(driver) });
    assert_eq!(rig.values(), [b"a"]);
}

#[test]
fn a_producer_that_is_freed_before_its_driver_sends_what_it_holds() {
    let (mut rig, driver) = driven(&LINGERING);
    unsafe {
        ok(kuring_send(rig.topic, &record(b"a", Some(1))));
        kuring_producer_free(std::mem::take(&mut rig.producer));
        assert_eq!(rig.values(), [b"a"]);
        ok(kuring_driver_free(driver));
    }
}

#[test]
fn a_shard_hears_only_its_own_records_and_its_descriptor_tells_when() {
    let (mut rig, mut heard) = (Rig::new(&LINGERING), Vec::new());
    let (mut shard, mut topic, mut fd, mut may_wait) = (null_mut(), null_mut(), -1, false);
    unsafe {
        ok(kuring_shard_new(rig.producer, &mut shard));
        ok(kuring_topic_new(shard, c"t".as_ptr(), &mut topic));
        ok(kuring_queue_fd(shard, &mut fd));
        ok(kuring_queue_arm(shard, &mut may_wait));
        ok(kuring_send(rig.topic, &record(b"a", Some(1))));
        ok(kuring_flush(rig.producer, PATIENCE_MS));
        assert!(may_wait && !is_readable(fd, 0));

        ok(kuring_send(topic, &record(b"b", Some(2))));
        ok(kuring_send_now(shard));
        assert!(is_readable(fd, i64::MAX));
        ok(kuring_queue_arm(shard, &mut may_wait));
        assert!(!may_wait);
        rig.poll(&mut heard);
        assert_eq!(heard, [(1, KURING_OK, 0, false)]);

        // The shard keeps the producer open.
        kuring_producer_free(std::mem::replace(&mut rig.producer, shard));
        kuring_topic_free(std::mem::replace(&mut rig.topic, topic));
        ok(kuring_send(topic, &record(b"c", Some(3))));
        ok(kuring_flush(shard, PATIENCE_MS));
    }
    rig.poll(&mut heard);
    assert_eq!(heard[1..], [(2, KURING_OK, 1, false), (3, KURING_OK, 2, false)]);
}
