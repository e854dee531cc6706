#!/usr/bin/env bash
# Installs the libraries, builds the examples on them as a user would, and runs those on the Kafka that
# `KAFKA_SECURE=1 scripts/kafka.sh up` started. The C, the C++ and the Rust have AddressSanitizer, and
# the first two have UndefinedBehaviorSanitizer.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
RUSTC_BOOTSTRAP=1 RUSTFLAGS='-Zsanitizer=address -Zexternal-clangrt' \
    capi/install.sh "$work/installed" --target "$(rustc --print host-tuple)" --target-dir "$PWD/target/c"
# Nothing may depend on where it was installed.
prefix=$work/moved
mv "$work/installed" "$prefix"

flags='-Wall -Wextra -Wpedantic -Werror -g -fsanitize=address,undefined -fno-sanitize-recover=all'
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
read -ra cflags <<< "$flags $(pkg-config --cflags kuring)"
read -ra shared <<< "$(pkg-config --libs kuring) -Wl,-rpath,$prefix/lib"
read -ra static <<< "$(pkg-config --libs --static kuring | sed 's/-lkuring/-l:libkuring.a/')"

plain=$(scripts/kafka.sh brokers | cut -d, -f1)
secured=localhost:$((${plain#*:} + 3))
printf '%s\n' security.protocol=SASL_SSL "ssl.ca.location=$(scripts/kafka.sh certificates)/ca.crt" \
    sasl.mechanism=SCRAM-SHA-512 sasl.username=app sasl.password=app-secret > "$work/client.properties"

# read_back TOPIC FORMAT [KCAT OPTION ...]
read_back() {
    timeout 60 kcat -C -b "$plain" -t "$1" -q -X check.crcs=true -f "$2\n" "${@:3}"
}

# run_ticks PROGRAM BROKERS [PROPERTIES_FILE]
run_ticks() {
    local topic=c-${1##*/}-$$
    "$work/$1" "$2" "$topic" "${@:3}"
    # The commit's marker follows its answer, and kcat reads only up to it.
    read_back "$topic" '%k %h %s' -c 100002 |
        cmp - <(seq -f 'ACME venue=XNAS %.0f' 0 99999; printf 'ACME  %s\n' close settle)
}

# A program that was compiled with the released header must run on today's library.
check_c() {
    cc -std=c99 -I capi/tests/released "${cflags[@]}" capi/examples/ticks.c "${shared[@]}" -o "$work/released"
    cc -std=c11 "${cflags[@]}" capi/examples/ticks.c "${static[@]}" -o "$work/static"
    run_ticks released "$plain"
    run_ticks static "$secured" "$work/client.properties"
}

check_cmake() {
    cmake -S capi/examples -B "$work/build" --log-level=WARNING -DCMAKE_PREFIX_PATH="$prefix" \
        -DCMAKE_C_FLAGS="$flags" -DCMAKE_CXX_FLAGS="$flags"
    cmake --build "$work/build"
    [[ $(ldd "$work/build/ticks") == *"$prefix/lib/libkuring.so.0"* ]]
    [[ $(ldd "$work/build/gateway") != *libkuring* ]]

    local said wanted
    sed s/app-secret/wrong/ "$work/client.properties" > "$work/wrong.properties"
    said=$(! ASAN_OPTIONS=detect_leaks=0 "$work/build/ticks" "$secured" denied "$work/wrong.properties" 2>&1)
    grep 'WARN .*SASL_AUTHENTICATION_FAILED' <<< "$said"
    grep '^error: .*sasl.password' <<< "$said"

    for wanted in 0.0.1 999; do
        printf 'cmake_minimum_required(VERSION 3.16)\nproject(other NONE)\nfind_package(kuring %s REQUIRED)\n' \
            $wanted > "$work/CMakeLists.txt"
        said=$(! cmake -S "$work" -B "$work/other-$wanted" -DCMAKE_PREFIX_PATH="$prefix" 2>&1)
        grep -q 'considered but not accepted' <<< "$said"
    done
}

# check_gateway BACKEND BROKERS [SETTING ...]
check_gateway() {
    local topic=gateway-$1-$$ status=0
    scripts/kafka.sh topic "$topic" 4 1
    # The buffer is small, so that the gateway has to hold its input back.
    printf '%s\n' "io.backend=$1" buffer.memory=262144 "${@:3}" > "$work/gateway.properties"
    seq 50000 | awk '{ print "S" $1 % 7, $1, $1 * 31 % 1000 }' > "$work/fills"
    { sed '1000i BAD LINE' "$work/fills" | head -c -1; } |
        timeout 300 "$work/build/gateway" "$2" "$topic" "$work/gateway.properties" > "$work/said" 2>&1 || status=$?
    diff "$work/said" <(printf '%s\n' 'line 1000: it is not SYMBOL QUANTITY PRICE' '50000 written, 1 failed')
    ((status == 1))
    # A stable sort by key keeps each symbol's fills in the order of the log.
    read_back "$topic" '%k %s' -e | sort -s -k1,1 |
        cmp - <(awk '{ print $1, "35=8|55=" $1 "|32=" $2 "|31=" $3 }' "$work/fills" | sort -s -k1,1)
}

base64url() {
    printf %s "$1" | basenc --base64url -w0 | tr -d =
}

check_wrapper() {
    local topic=wrapper-$$ token
    token=$(base64url '{"alg":"none"}').$(base64url "{\"sub\":\"app\",\"iat\":$EPOCHSECONDS,\"exp\":$((EPOCHSECONDS + 3600))}").
    scripts/kafka.sh topic "$topic" 1 1
    # gcov can report a function that is never called only if the compiler has kept it.
    c++ -std=c++20 -fno-exceptions --coverage -fkeep-inline-functions "${cflags[@]}" "$PWD/capi/tests/wrapper.cpp" \
        "${shared[@]}" -o "$work/wrapper"
    "$work/wrapper" "$plain" "localhost:$((${plain#*:} + 2))" "$topic" "$work/buffer" "$token"
    read_back "$topic" '%k %h %S %s' -c 15 | diff - <(printf '%s\n' 'send  1 v' 'headers a=1,null=NULL 1 v' \
        'pieces  2 av' 'empty  0 ' 'tombstone  -1 ' 'claim  3 abc' 'again a=1,null=NULL 1 v' 'committed  1 '{1..5} \
        'kept  1 v' 'awaited  1 v' 'logged-in  1 v')

    gcov --stdout --relative-only --source-prefix "$prefix/include" "$work"/wrapper*.gcda > "$work/coverage"
    grep -q 'Source:kuring.hpp' "$work/coverage"
    if grep '#####' "$work/coverage"; then
        echo "$0: wrapper.cpp does not run those lines of the headers" >&2
        exit 1
    fi
}

check_c
check_cmake
check_gateway poll "$plain"
mapfile -t login < "$work/client.properties"
check_gateway auto "$secured" "${login[@]}"
check_wrapper
