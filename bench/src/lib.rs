//! The keys and values that every benchmark sends.

pub use kuring_bench_job::Pool;
