#!/usr/bin/env bash
# Builds one peer's program under target/peers, and prints the command that runs it, a word a line.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")"
root=$(cd ../.. && pwd)
out=$root/target/peers

case ${1:?usage: build.sh PEER} in
    java)
        jars=$("$root/scripts/kafka.sh" classpath)
        [ "$out/java/JavaPeer.class" -nt java/JavaPeer.java ] ||
            javac -proc:none -cp "$jars" -d "$out/java" java/JavaPeer.java
        printf '%s\n' java -XX:+UseParallelGC -Xms512m -Xmx512m -XX:+AlwaysPreTouch -XX:+UseTransparentHugePages \
            -Dorg.slf4j.simpleLogger.defaultLogLevel=error -cp "$out/java:$jars" JavaPeer
        ;;
    franz-go)
        ./go.sh go build -buildvcs=false -o "$out/franz-go" .
        echo "$out/franz-go"
        ;;
    *)
        # `cargo run` leaves these set, and ring would be built again whenever they change.
        unset "${!CARGO_PKG_@}" "${!CARGO_MANIFEST_@}" OUT_DIR
        cargo build --release --locked --manifest-path rust/Cargo.toml --target-dir "$out" --bin "$1"
        echo "$out/release/$1"
        ;;
esac
