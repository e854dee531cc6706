//! What a batch costs, apart from its records: claiming its pages, and building its request.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Bencher, Criterion, Throughput, criterion_group, criterion_main};
use kuring_bench::Pool;
use kuring_core::accumulator::Sink;
use kuring_core::types::record::Record;
use kuring_fuzz::one_broker::OneBroker;

/// Each record is its partition's first, so it claims a run above those of the partitions before.
fn page_allocation(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("page allocation");
    for (partitions, batch_size) in [(1, "2048"), (1, "1048576"), (1000, "2048"), (1000, "8192")] {
        let mut rig = OneBroker::counting(&[("batch.size", batch_size)], Sink::None, partitions);
        group.throughput(Throughput::Elements(partitions as u64));
        group.bench_function(format!("{partitions} runs of {batch_size} B"), |bencher| {
            time_and_flush(bencher, &mut rig, |_| (), |rig| fill(rig, partitions, 1, b""));
        });
    }
}

/// One turn of the sender: it takes each partition's batch, stamps and checksums it, and writes
/// the request.
fn request_building(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("request building");
    let pool = Pool::new(100);
    for (partitions, records) in [(1, 1), (1, 100), (16, 100), (1000, 1)] {
        let mut rig = OneBroker::counting(&[("linger.ms", "0")], Sink::None, partitions);
        group.throughput(Throughput::Elements(partitions as u64));
        group.bench_function(format!("{partitions} batches of {records} records"), |bencher| {
            let prepare = |rig: &mut OneBroker| fill(rig, partitions, records, pool.value(0));
            time_and_flush(bencher, &mut rig, prepare, OneBroker::turn);
        });
    }
}

fn fill(rig: &OneBroker, partitions: i32, records: i32, value: &[u8]) {
    for number in 0..partitions * records {
        let record = Record::new(value).partition(number % partitions);
        rig.append(black_box(&record)).expect("they fit in the slab");
    }
}

fn time_and_flush(
    bencher: &mut Bencher<'_>,
    rig: &mut OneBroker,
    prepare: impl Fn(&mut OneBroker),
    timed: impl Fn(&mut OneBroker),
) {
    bencher.iter_custom(|count| {
        let once = |_| {
            prepare(rig);
            let start = Instant::now();
            timed(rig);
            let elapsed = start.elapsed();
            rig.flush().expect("every record is written");
            elapsed
        };
        (0..count).map(once).sum::<Duration>()
    });
}

criterion_group!(benches, page_allocation, request_building);
criterion_main!(benches);
