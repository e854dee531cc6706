#!/usr/bin/env bash
# Checks that api/ lists the public API of kuring and kuring-testkit. With --update, rewrites it.
set -euo pipefail
cd "$(dirname "$0")/.."

if (($# > 1)) || [[ ${1:---update} != --update ]]; then
    echo "usage: $0 [--update]" >&2
    exit 2
fi
target=${CARGO_TARGET_DIR:-target}
lister=(--manifest-path scripts/public-api/Cargo.toml)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# JSON is an unstable output. Only rustdoc is told to allow it, or Cargo would rebuild dependencies.
printf '%s\n' '#!/bin/sh' 'RUSTC_BOOTSTRAP=1 exec rustdoc "$@"' > "$work/rustdoc"
chmod +x "$work/rustdoc"
rm -f "$target"/doc/kuring*.json
RUSTDOC=$work/rustdoc RUSTDOCFLAGS='-D warnings -Z unstable-options --output-format json' \
    cargo doc --quiet --workspace --lib --no-deps \
    --features kuring/avro,kuring/json,kuring/metrics,kuring/oidc,kuring/protobuf,kuring/uuid,kuring-testkit/tls

cargo fmt --check "${lister[@]}"
cargo clippy --quiet --locked "${lister[@]}" --target-dir "$target/public-api" -- -D warnings
list() {
    cargo run --quiet --locked "${lister[@]}" --target-dir "$target/public-api" -- "$@"
}
mkdir "$work/api"
list "$target"/doc/{kuring,kuring_core}.json > "$work/api/kuring.txt"
list "$target/doc/kuring_testkit.json" > "$work/api/kuring-testkit.txt"

if (($#)); then
    cp "$work"/api/* api
elif ! diff -ru api "$work/api"; then
    echo "$0: the public API has changed; if that is meant, run $0 --update" >&2
    exit 1
fi
