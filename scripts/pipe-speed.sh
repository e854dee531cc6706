#!/usr/bin/env bash
# Pipes a file of lines into kcat and into kuring, and prints the median times. Each run has a new
# counting broker, and fails unless that broker counts every line. Needs kcat and Bash 5.
#
# usage: pipe-speed.sh [MEGABYTES [ROUNDS [LINE_BYTES]]]
# KURING is the command to measure, and KCAT_FLAGS replaces kcat's tuning.
set -euo pipefail
export LC_ALL=C

megabytes=${1:-1000} rounds=${2:-5} line_bytes=${3:-100}
kuring=${KURING:-$(dirname "$0")/../target/release/kuring}
lines=$((megabytes * 1000000 / line_bytes))
guarantees=(-F none -X acks=all -X enable.idempotence=true)
tuned="-X delivery.report.only.error=true -X linger.ms=20 -X queue.buffering.max.messages=30000"
read -ra tuning <<< "${KCAT_FLAGS-$tuned}"

work=$(mktemp -d)
broker=
trap '[[ -z $broker ]] || kill "$broker"; rm -rf "$work"' EXIT

# Runs the tool $1 once, and adds its seconds to its file.
measure() {
    local address counts start
    "$kuring" mock --count-only --topic lines > "$work/broker" 2> /dev/null &
    broker=$!
    exec 3< "$work/broker"
    read -r address <&3
    local command=()
    case $1 in
        kcat) command=(kcat -P -b "$address" -t lines "${guarantees[@]}" "${tuning[@]}") ;;
        kuring-P) command=("$kuring" -P -b "$address" -t lines "${guarantees[@]}") ;;
        kuring-produce) command=("$kuring" produce --bootstrap-server "$address" --topic lines) ;;
    esac

    start=$EPOCHREALTIME
    # shellcheck disable=SC2002 # The pipe is what is measured.
    cat "$work/input" | "${command[@]}" 2> "$work/log" || { cat "$work/log" >&2; exit 1; }
    awk "BEGIN { print $EPOCHREALTIME - $start }" >> "$work/$1"

    kill "$broker"
    read -r counts <&3
    wait "$broker"
    broker=
    if [[ " $counts " != *" records=$lines "* ]]; then
        echo "$1 was given $lines lines, but the broker says: $counts" >&2
        exit 1
    fi
}

# The median, lowest and highest of the tool $1.
seconds() {
    sort -g "$work/$1" | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)], all[1], all[NR] }'
}

mkfifo "$work/broker"
# Writing the file also leaves it in the page cache.
awk -v lines="$lines" -v bytes="$line_bytes" 'BEGIN {
    while (length(filler) < bytes - 11) filler = filler "x"
    for (line = 0; line < lines; line++) printf "%010d%s\n", line, filler
}' > "$work/input"
sync "$work/input"

tools=(kcat kuring-P kuring-produce)
for ((round = 0; round < rounds; round++)); do
    for tool in "${tools[@]}"; do
        measure "$tool"
    done
done

echo "$lines lines of $line_bytes bytes, $rounds rounds"
read -r kcat_median _ <<< "$(seconds kcat)"
for tool in "${tools[@]}"; do
    seconds "$tool" | awk -v tool="$tool" -v kcat="$kcat_median" \
        '{ printf "%-15s %6.2f s (%.2f to %.2f), %.1f times as fast as kcat\n", tool, $1, $2, $3, kcat / $1 }'
done
