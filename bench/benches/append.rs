//! The real append, alone: the clock stops while the sender empties the slab.
//!
//! It has no wall-clock read, which `kuring`'s `send` adds for a record with no timestamp.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use criterion::{Bencher, Criterion, Throughput, criterion_group, criterion_main};
use kuring_bench::Pool;
use kuring_core::accumulator::{Caller, Sink};
use kuring_core::base::time::Time;
use kuring_core::types::record::Record;
use kuring_fuzz::one_broker::{OneBroker, UNIX_MILLIS};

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

/// Each way to send a message that has to be encoded first.
fn encoding(criterion: &mut Criterion) {
    const LEN: usize = 96;
    fn encode(number: u64, out: &mut [u8]) -> bool {
        let fields = out[..LEN].chunks_exact_mut(8).zip(number..);
        fields.for_each(|(field, value)| field.copy_from_slice(&value.to_le_bytes()));
        true
    }
    let mut group = criterion.benchmark_group("encode 96 B and append");
    group.throughput(Throughput::Elements(1));
    let rig = || OneBroker::counting(&[], Sink::None, 1);
    let copy = |rig: &OneBroker, number| {
        let mut value = [0; LEN];
        encode(number, &mut value);
        rig.append(&Record::new(&value)).expect("a burst fits in the slab");
    };
    let in_place = |rig: &OneBroker, number| {
        let ((accumulator, topic), caller) = (rig.way_in(), Lane(0, rig.now()));
        let record = Record::in_place(LEN, |value| encode(number, value));
        topic.append(accumulator, &record, &caller, None).expect("a burst fits in the slab");
    };
    let claim = |rig: &OneBroker, number| {
        let ((accumulator, topic), caller) = (rig.way_in(), Lane(0, rig.now()));
        let claim_any = || {
            let claimed = topic.claim_by(accumulator, Record::new(""), 1024, |record| {
                topic.append(accumulator, record, &caller, None).map_err(|it| it.error(topic))
            });
            claimed.expect("a burst fits in the slab")
        };
        let short = topic.claim_short(accumulator, &Record::new(""), 1024, &caller);
        let mut claim = short.unwrap_or_else(claim_any);
        encode(number, claim.value_mut());
        claim.commit(LEN).expect("it is within the claim");
    };
    group.bench_function("copied", bursts(rig(), LEN, copy));
    group.bench_function("in place", bursts(rig(), LEN, in_place));
    group.bench_function("in a claim of 1 KiB", bursts(rig(), LEN, claim));
}

fn partitioners(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("append, keyed, 16 partitions");
    group.throughput(Throughput::Elements(1));
    let pool = Pool::new(100);
    let keyed = |n| Record::new(pool.value(n)).key(pool.key(n));
    let rules = ["murmur2_random", "consistent_random", "fnv1a_random", "random"]
        .map(|name| ("partitioner", name));
    let round_robin =
        ("partitioner.class", "org.apache.kafka.clients.producer.RoundRobinPartitioner");
    for rule in rules.into_iter().chain([round_robin]) {
        let name = rule.1.rsplit('.').next().unwrap_or_default();
        group.bench_function(
            name,
            routine_on(OneBroker::counting(&[rule], Sink::None, 16), 100, keyed),
        );
    }
}

/// The time for all the threads' records together, including the threads' start.
fn threads(criterion: &mut Criterion) {
    const RECORDS: u64 = 64_000;
    let mut group = criterion.benchmark_group("append, keyless");
    group.throughput(Throughput::Elements(RECORDS));
    let pool = &Pool::new(100);
    for (threads, partitions) in [(1, 1), (2, 1), (4, 1), (2, 16), (4, 16)] {
        let mut rig = OneBroker::counting(&[], Sink::None, partitions);
        let mut once = |_| {
            let ((accumulator, topic), now, start) = (rig.way_in(), rig.now(), Instant::now());
            let append_share = |lane| {
                for number in 0..RECORDS / threads as u64 {
                    let record = Record::new(pool.value(number));
                    topic
                        .append(accumulator, &record, &Lane(lane, now), None)
                        .expect("they fit in the slab");
                }
            };
            thread::scope(|scope| {
                (0..threads).for_each(|lane| _ = scope.spawn(move || append_share(lane)))
            });
            let elapsed = start.elapsed();
            rig.flush().expect("every record is written");
            elapsed
        };
        group.bench_function(format!("{threads} threads, {partitions} partitions"), |bencher| {
            bencher.iter_custom(|count| (0..count).map(&mut once).sum());
        });
    }
}

struct Lane(usize, Time);

impl Caller for Lane {
    fn unix_millis(&self) -> i64 {
        UNIX_MILLIS
    }

    fn now(&self) -> Time {
        self.1
    }

    fn thread_number(&self) -> usize {
        self.0
    }
}

fn routine<'a>(
    partitions: i32,
    value_len: usize,
    record: impl Fn(u64) -> Record<'a>,
) -> impl FnMut(&mut Bencher<'_>) {
    let sink = Sink::listener(|_, _| {});
    routine_on(OneBroker::counting(&[], sink, partitions), value_len, record)
}

fn routine_on<'a>(
    rig: OneBroker,
    value_len: usize,
    record: impl Fn(u64) -> Record<'a>,
) -> impl FnMut(&mut Bencher<'_>) {
    bursts(rig, value_len, move |rig, number| {
        rig.append(black_box(&record(number))).expect("a burst fits in the slab");
    })
}

/// The rig lasts through warm-up and all samples, so that batches have grown to their steady size.
fn bursts(
    mut rig: OneBroker,
    value_len: usize,
    append: impl Fn(&OneBroker, u64),
) -> impl FnMut(&mut Bencher<'_>) {
    let burst = BURST_LEN / value_len;
    move |bencher| {
        bencher.iter_custom(|count| {
            let mut elapsed = Duration::ZERO;
            for first in (0..count).step_by(burst) {
                let start = Instant::now();
                for number in first..count.min(first + burst as u64) {
                    append(&rig, number);
                }
                elapsed += start.elapsed();
                rig.flush().expect("every record is written");
            }
            elapsed
        });
    }
}

criterion_group!(benches, append, encoding, partitioners, threads);
criterion_main!(benches);
