//! The real append, alone: the clock stops while the sender empties the slab.
//!
//! It has no wall-clock read, which `kuring`'s `send` adds for a record with no timestamp.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Bencher, Criterion, Throughput, criterion_group, criterion_main};
use kuring_bench::Pool;
use kuring_core::intake::Sink;
use kuring_core::record::Record;
use kuring_fuzz::rig::Rig;
use kuring_testkit::internal::ModelConfig;

/// The values between two flushes add up to this, well within the default `buffer.memory`.
const BURST_LEN: usize = 1 << 20;

fn append(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("append");
    group.throughput(Throughput::Elements(1));
    for value_len in [10, 100, 1000, 10_000] {
        let pool = Pool::new(value_len);
        let name = format!("{value_len} B");
        group.bench_function(name, routine(1, value_len, |n| Record::new(pool.value(n))));
    }

    let pool = Pool::new(100);
    let plain = |n| Record::new(pool.value(n));
    let keyed = |n| plain(n).key(pool.key(n));
    let traced = |n| plain(n).header("trace", pool.key(n)).header("type", "order");
    group.bench_function("100 B, keyless, 16 partitions", routine(16, 100, plain));
    group.bench_function("100 B, keyed, 16 partitions", routine(16, 100, keyed));
    group.bench_function("100 B, 2 headers", routine(1, 100, traced));
    group.bench_function("100 B, token", routine(1, 100, |n| plain(n).token(n)));
}

/// The rig lasts through warm-up and all samples, so that batches have grown to their steady size.
fn routine<'a>(
    partitions: i32,
    value_len: usize,
    record: impl Fn(u64) -> Record<'a>,
) -> impl FnMut(&mut Bencher<'_>) {
    let broker =
        ModelConfig { default_partitions: partitions, count_only: true, ..Default::default() };
    let mut rig = Rig::new(&[], Sink::Listener(Box::new(|_, _| {})), broker);
    rig.ready().expect("the broker is healthy");
    let burst = BURST_LEN / value_len;
    move |bencher| {
        bencher.iter_custom(|count| {
            let mut elapsed = Duration::ZERO;
            for first in (0..count).step_by(burst) {
                let start = Instant::now();
                for number in first..count.min(first + burst as u64) {
                    rig.append(black_box(&record(number))).expect("a burst fits in the slab");
                }
                elapsed += start.elapsed();
                rig.flush().expect("every record is written");
            }
            elapsed
        });
    }
}

criterion_group!(benches, append);
criterion_main!(benches);
