//! Encoding one record, and checksumming and compressing a batch.

use std::hint::black_box;

use criterion::{Bencher, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use kuring_bench::Pool;
use kuring_core::config::Compression;
use kuring_core::encoding::record::Measured;
use kuring_core::protocol::batch::{BatchSequence, Contents, crc32c, write_header};
use kuring_core::protocol::compression::Compressor;
use kuring_core::types::record::Record;
use kuring_fuzz::one_broker::UNIX_MILLIS;

/// Records are numbered as in batches of this many, so that offset deltas vary in length.
const BATCH_RECORDS: u64 = 1024;

fn encode(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("encode");
    group.throughput(Throughput::Elements(1));
    for value_len in [10, 100, 1000] {
        let pool = Pool::new(value_len);
        group.bench_function(format!("{value_len} B"), routine(|n| Record::new(pool.value(n))));
    }

    let pool = Pool::new(100);
    let keyed = |n| Record::new(pool.value(n)).key(pool.key(n));
    let traced = |n| keyed(n).header("trace", pool.key(n)).header("type", "order");
    group.bench_function("100 B, keyed", routine(keyed));
    group.bench_function("100 B, keyed, 2 headers", routine(traced));
}

fn routine<'a>(record: impl Fn(u64) -> Record<'a>) -> impl FnMut(&mut Bencher<'_>) {
    let (mut out, mut number) = (vec![0; 2048], 0);
    move |bencher| {
        bencher.iter(|| {
            number += 1;
            let record = record(number);
            let measured = Measured::new(black_box(&record), black_box(UNIX_MILLIS + 1));
            let place = measured.place((number % BATCH_RECORDS) as u32, UNIX_MILLIS);
            measured.write(place, black_box(&mut out[..place.size()]));
        });
    }
}

fn crc(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("crc");
    let contents = Contents { count: 1, base_timestamp: UNIX_MILLIS, max_timestamp: UNIX_MILLIS };
    for len in [256, 16 << 10, 1 << 20] {
        let mut batch = vec![0; len];
        fastrand::Rng::with_seed(1).fill(&mut batch);
        group.throughput(Throughput::Bytes(len as u64));
        group.bench_function(BenchmarkId::new("crc32c", len), |bencher| {
            bencher.iter(|| crc32c(black_box(&batch)));
        });
        group.bench_function(BenchmarkId::new("write_header", len), |bencher| {
            bencher.iter(|| write_header(black_box(&mut batch), contents, BatchSequence::NONE));
        });
    }
}

fn compress(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("compress");
    let pool = Pool::new(100);
    let codecs =
        [Compression::Gzip(6), Compression::Snappy, Compression::Lz4(9), Compression::Zstd(3)];
    for records in [160, 4000] {
        let values: Vec<u8> = (0..records).flat_map(|n| pool.value(n)).copied().collect();
        group.throughput(Throughput::Bytes(values.len() as u64));
        for codec in codecs {
            let mut compressor = Compressor::new(codec).expect("every codec's feature is on");
            let mut out = Vec::new();
            group.bench_function(BenchmarkId::new(format!("{codec:?}"), values.len()), |bencher| {
                bencher.iter(|| {
                    out.clear();
                    assert!(compressor.compress(black_box(&values), &mut out));
                });
            });
        }
    }
}

criterion_group!(benches, encode, crc, compress);
criterion_main!(benches);
