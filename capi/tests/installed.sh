#!/usr/bin/env bash
# Installs the libraries, builds the example on each as a user would, and runs it on the Kafka that
# `KAFKA_SECURE=1 scripts/kafka.sh up` started. Both the C and the Rust have AddressSanitizer.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
RUSTC_BOOTSTRAP=1 RUSTFLAGS='-Zsanitizer=address -Zexternal-clangrt' \
    capi/install.sh "$work" --target "$(rustc --print host-tuple)" --target-dir "$PWD/target/c"

export PKG_CONFIG_PATH=$work/lib/pkgconfig
read -ra cflags <<< "-Wall -Wextra -Wpedantic -Werror -g -fsanitize=address $(pkg-config --cflags kuring)"
read -ra shared <<< "$(pkg-config --libs kuring) -Wl,-rpath,$work/lib"
read -ra static <<< "$(pkg-config --libs --static kuring | sed 's/-lkuring/-l:libkuring.a/')"
cc -std=c99 "${cflags[@]}" capi/examples/ticks.c "${shared[@]}" -o "$work/shared"
cc -std=c11 "${cflags[@]}" capi/examples/ticks.c "${static[@]}" -o "$work/static"
echo '#include <kuring.h>
int main() { return kuring_flush(nullptr, 0) == KURING_MISUSE ? 0 : 1; }' |
    c++ "${cflags[@]}" -x c++ - "${shared[@]}" -o "$work/c++"
"$work/c++"

plain=$(scripts/kafka.sh brokers | cut -d, -f1)
secured=localhost:$((${plain#*:} + 3))
printf '%s\n' security.protocol=SASL_SSL "ssl.ca.location=$(scripts/kafka.sh certificates)/ca.crt" \
    sasl.mechanism=SCRAM-SHA-512 sasl.username=app sasl.password=app-secret > "$work/client.properties"

# run PROGRAM BROKERS [PROPERTIES_FILE]
run() {
    local topic=c-$1-$$
    "$work/$1" "$2" "$topic" "${@:3}"
    # The commit's marker follows its answer, and kcat reads only up to it.
    timeout 60 kcat -C -b "$plain" -t "$topic" -q -c 100002 -X check.crcs=true -f '%k %h %s\n' |
        cmp - <(seq -f 'ACME venue=XNAS %.0f' 0 99999; printf 'ACME  %s\n' close settle)
}

run shared "$plain"
run static "$secured" "$work/client.properties"

sed -i s/app-secret/wrong/ "$work/client.properties"
said=$(! ASAN_OPTIONS=detect_leaks=0 "$work/shared" "$secured" denied "$work/client.properties" 2>&1)
grep 'WARN .*SASL_AUTHENTICATION_FAILED' <<< "$said"
grep '^error: .*sasl.password' <<< "$said"
