#!/usr/bin/env bash
# Runs one real broker for the benchmark, or $1, until standard input ends. It prints their addresses.
set -euo pipefail
kafka=$(dirname "$0")/../scripts/kafka.sh

trap '"$kafka" down' EXIT
# A deleted topic's files go at once, and not after a minute, so that the disk holds only one run.
KAFKA_SECURE=1 "$kafka" up "${1:-1}" log.segment.delete.delay.ms=100 log.initial.task.delay.ms=100
cat > /dev/null
