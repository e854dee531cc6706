#!/usr/bin/env bash
# Lints the Rust peers, builds every peer, and runs every row at a tiny size. Nothing depends on speed.
set -euo pipefail
cd "$(dirname "$0")/.."

# With --release, the build scripts that compile librdkafka and AWS-LC run once for both.
cargo clippy --release --locked --manifest-path bench/peers/rust/Cargo.toml --target-dir target/peers -- \
    -D warnings -D clippy::undocumented_unsafe_blocks
cargo test -p kuring-bench --features librdkafka --test harness librdkafka

out=target/side-by-side-check
rm -rf "$out"
cargo run -p kuring-bench --features librdkafka -- --rounds 1 --records 300 --out "$out" > /dev/null
[ -s "$out/table.md" ]
[ -s "$out/chart.svg" ]
# kacrab itself doubles records when it writes to three brokers.
if grep "Runs that failed" "$out/table.md" | grep -v "of kacrab, on real Kafka, 3 brokers"; then exit 1; fi
