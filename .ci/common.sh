# shellcheck shell=bash
# What .ci/run and .ci/full share. They source it from the repository's root.

export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
# .cargo/config.toml asks for more, but real brokers and the stress runs need the CPUs themselves.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(nproc)}
# Away from the script's default port, so that a developer's own cluster is left alone.
export KAFKA_PORT=${KAFKA_PORT:-19900}

# Calls step_NAME for each of the caller's arguments, or else for each of `steps`.
run_steps() {
    (($#)) || set -- "${steps[@]:?}"
    local known="${steps[*]} ${extra_steps[*]:-}"
    for step; do
        [[ " $known " == *" $step "* ]] && continue
        echo "$0: there is no step '$step'; the steps are: $known" >&2
        exit 2
    done
    trap finish EXIT
    for step; do
        echo "==> $step"
        began=$SECONDS
        "step_${step//-/_}"
        durations+=("$(printf '%5d s  %s' $((SECONDS - began)) "$step")")
        echo "==> $step passed in $((SECONDS - began)) s"
    done
    step=
}

finish() {
    [ -z "${services_are_ours:-}" ] || scripts/services.sh down
    [ -z "${kafka_is_ours:-}" ] || scripts/kafka.sh down
    [ -z "${second_kafka_port:-}" ] || KAFKA_PORT=$second_kafka_port KAFKA_DIR='' scripts/kafka.sh down
    printf '%s\n' "" "${durations[@]}"
    [ -z "$step" ] || printf '%5d s  %s FAILED\n' $((SECONDS - began)) "$step"
    printf '%5d s  in all\n' $SECONDS
}

# Installs the Debian packages of the commands that are missing. Each is COMMAND or COMMAND:PACKAGE.
need() {
    local wanted packages=()
    for wanted; do
        command -v "${wanted%:*}" > /dev/null || packages+=("${wanted#*:}")
    done
    ((${#packages[@]})) || return 0
    if ((EUID != 0)); then
        echo "$0: install ${packages[*]}, or run this as root on Debian" >&2
        exit 1
    fi
    # Both lanes of .ci/run install, and only one apt-get may run at a time.
    {
        flock 9
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${packages[@]}"
    } 9< .ci/common.sh
}

need_java() {
    need javac:default-jdk-headless mvn:maven
}

# What it takes to compile the feature `kerberos`.
need_kerberos() {
    need krb5-config:libkrb5-dev pkg-config
    [ -n "$(find /usr/lib* -maxdepth 3 -name libclang.so)" ] || need libclang-dev
}

# Prints the folder of a virtual environment named $1, into which pip has installed the rest.
python_environment() {
    local folder=$PWD/target/python/$1
    python3 -c 'import ensurepip' 2> /dev/null || need python3-venv >&2
    [ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "${@:2}" >&2
    echo "$folder"
}

# Applies a jq filter to each package of the workspace.
each_package() {
    need jq >&2
    cargo metadata --no-deps --format-version 1 | jq -r ".packages[] | $1"
}

# Runs a Cargo command that links nothing, without compiling the C and C++ of librdkafka, zstd and
# libFuzzer. Their bindings come ready-made, so all of our code is still checked.
cargo_without_c() {
    local target
    target=target.$(rustc --print host-tuple)
    CUSTOM_LIBFUZZER_PATH=/dev/null cargo "$1" --config "$target.rdkafka.rustc-link-lib=['rdkafka']" \
        --config "$target.zstd.rustc-link-lib=['zstd']" "${@:2}"
}

# Checks each package on its own and without its tests, so that nothing else turns a feature on for it.
# The jq filter $1 gives the flags of each check, and has the package's features in `$features`.
check_features() {
    need_kerberos
    local sets flags
    sets=$(each_package "(.features | del(.default) | keys) as \$features
        | \"-p \(.name) --no-default-features\" + ($1)")
    while read -ra flags; do
        echo "cargo check ${flags[*]}"
        cargo_without_c check --quiet "${flags[@]}"
    done <<< "$sets"
}

# The programs that stop brokers for long, need a cluster of a special kind, or start their own.
run_apart='real_(certificates|chaos|failover|ingestion|logins|prepared|registry|settings|versus_java)'
run_apart+='|security|services'

start_kafka() {
    need kcat openssl
    need_java
    kafka_is_ours=1
    scripts/kafka.sh up "$@"
}

# Runs the test programs that require the feature real-kafka, on a new cluster of $1 brokers: those
# whose names match the pattern $2, and do not match $3. Further arguments go to the test harness.
#
# Cargo runs one program at a time, so a test that kills brokers is alone if it has its own.
real_kafka_tests() {
    local brokers=$1 included=$2 excluded=$3 chosen
    shift 3
    chosen=$(each_package ".targets[] | select(.\"required-features\" | index(\"real-kafka\")).name
        | select(test(\"^($included)$\") and (test(\"^($excluded)$\") | not)) | \"--test=\" + .")
    mapfile -t chosen <<< "${chosen:?no test program matches $included}"
    # With --workspace, other people's crates get the features that they were already built with.
    local test=(cargo test --workspace --features real-kafka "${chosen[@]}")
    "${test[@]}" --no-run
    start_kafka "$brokers"
    "${test[@]}" --no-fail-fast -- "$@"
    scripts/kafka.sh down
}
