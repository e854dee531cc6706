//! Health and metrics.

use super::*;

fn health(rig: &Rig) -> kuring_health {
    let mut health = std::mem::MaybeUninit::uninit();
    ok(unsafe { kuring_producer_health(rig.producer, health.as_mut_ptr()) });
    unsafe { health.assume_init() }
}

#[test]
fn health_follows_the_cluster_and_problems_name_their_place() {
    let rig = Rig::on(Cluster::start(1).unwrap(), &[(c"io.backend", c"poll")]);
    wait_until(|| health(&rig).state == kuring_state::KURING_STATE_READY);
    let well = health(&rig);
    assert_eq!((well.cause[0], well.oldest_record_age_ms, well.uses_io_uring), (0, -1, false));

    rig.cluster.inject(Fault::error(19).times(usize::MAX)).unwrap();
    ok(unsafe { kuring_send(rig.topic, &record(b"a", None)) });
    wait_until(|| {
        let mut is_found = false;
        let mut look = |problem: &kuring_problem| {
            let partitions =
                unsafe { std::slice::from_raw_parts(problem.partitions, problem.partition_count) };
            is_found |= (text(problem.topic).as_deref(), partitions) == (Some("t"), &[1])
                && (problem.broker, problem.broker_code) == (-1, 19)
                && text(problem.text).unwrap().contains("NOT_ENOUGH_REPLICAS");
        };
        let (visit, context) = callback(&mut look);
        ok(unsafe { kuring_problems(rig.producer, visit, context) });
        is_found
    });
    wait_until(|| {
        let ill = health(&rig);
        ill.state == kuring_state::KURING_STATE_DEGRADED
            && ill.oldest_record_age_ms > 0
            && text(ill.cause.as_ptr()).unwrap().contains("NOT_ENOUGH_REPLICAS")
    });
    fails(unsafe { kuring_close(rig.producer, 0) }, KURING_UNDELIVERED, "");
    wait_until(|| health(&rig).state == kuring_state::KURING_STATE_CLOSED);
}

#[test]
fn metrics_come_by_name_and_as_a_page() {
    use kuring_metric_kind::*;
    let rig = Rig::new(&LINGERING);
    (0..3).for_each(|_| ok(unsafe { kuring_send(rig.topic, &record(b"a", None)) }));
    ok(unsafe { kuring_close(rig.producer, PATIENCE_MS) });

    let mut samples = std::collections::BTreeMap::new();
    let mut keep = |sample: &kuring_sample| {
        let buckets = unsafe { std::slice::from_raw_parts(sample.buckets, sample.bucket_count) };
        let last =
            buckets.last().map(|bucket| (bucket.seconds, bucket.count, sample.sum_seconds > 0.0));
        assert!(text(sample.help).unwrap().ends_with('.'));
        let name = [sample.name, sample.label, sample.label_value].into_iter().filter_map(text);
        samples.insert(name.collect::<Vec<_>>().join(" "), (sample.kind, sample.value, last));
    };
    let (visit, context) = callback(&mut keep);
    ok(unsafe { kuring_metrics(rig.producer, visit, context) });
    assert_eq!(samples["kuring_records_written_total"], (KURING_COUNTER, 3.0, None));
    assert_eq!(samples["kuring_records_pending"], (KURING_GAUGE, 0.0, None));
    let latency = (KURING_HISTOGRAM, 1.0, Some((f64::INFINITY, 1, true)));
    assert_eq!(samples["kuring_delivery_latency_seconds"], latency);
    assert_eq!(samples["kuring_topic_records_written_total topic t"].1, 3.0);

    unsafe extern "C" fn copy(page: *mut c_void, start: *const c_char, len: usize) {
        let page = unsafe { &mut *page.cast::<String>() };
        *page = text(start).unwrap();
        assert_eq!(page.len(), len);
    }
    let mut page = String::new();
    ok(unsafe { kuring_prometheus(rig.producer, Some(copy), (&raw mut page).cast()) });
    assert!(
        page.lines()
            .any(|line| line.starts_with("kuring_records_written_total{") && line.ends_with(" 3"))
    );
}
