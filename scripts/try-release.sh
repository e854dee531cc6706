#!/usr/bin/env bash
# Tries the working tree as a new user would: outside the checkout, and with the oldest Rust that
# Cargo.toml allows, which rustup fetches. Name trials as arguments to run only those.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."

trials=(git packages project no-c workspace)
crates=(kuring-core kuring-testkit kuring kuring-cli)
oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml).0
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

# One folder and one profile, so that the trials share what they build.
export CARGO_TARGET_DIR=$PWD/target/try-release CARGO_INCREMENTAL=0
export CARGO_PROFILE_DEV_DEBUG=false

old_cargo() {
    rustup run "$oldest" cargo "$@"
}

# Installs the command with the arguments' source, and sends three lines with it.
install_and_run() {
    local prefix said
    prefix=$(mktemp -d -p "$work")
    old_cargo install --quiet --debug --locked --root "$prefix" "$@"
    "$prefix/bin/kuring" --version | grep -x "kuring $version"
    said=$(seq 3 | "$prefix/bin/kuring" produce --embedded 2>&1) || { echo "$said" >&2; exit 1; }
    grep '^kuring: 3 records written' <<< "$said"
}

# Makes a project and enters it. Its test is the README's example. Arguments go to `cargo add`.
new_project() {
    cd "$(mktemp -d -p "$work")"
    old_cargo init --quiet --vcs none --lib --name newcomer
    old_cargo add --quiet kuring --git "$url" "$@"
    old_cargo add --quiet kuring-testkit --git "$url" --dev
    mkdir tests
    # shellcheck disable=SC2016 # These are Markdown's backticks.
    sed -n '/^```rust$/,/^```$/ { /^```/d; s/^fn main()/#[test] fn readme()/; p }' "$tree/README.md" > tests/readme.rs
}

test_project() {
    old_cargo test --quiet --test readme "$@" | grep '^test result: ok. 1 passed'
}

try_git() {
    install_and_run --git "$url" kuring-cli
}

try_packages() {
    local crate file patches=()
    # Packaging crates that depend on each other takes a newer Cargo than building them does.
    (cd "$tree" && cargo package --quiet --locked --no-verify "${crates[@]/#/--package=}")
    for crate in "${crates[@]}"; do
        tar -xzf "$CARGO_TARGET_DIR/package/$crate-$version.crate" --touch
        for file in LICENSE README.md; do
            [ -s "$crate-$version/$file" ] || { echo "$0: $crate has no $file" >&2; exit 1; }
        done
    done
    # They are in no registry, so each must be told where the others are.
    for crate in kuring-core kuring-testkit kuring; do
        patches+=(--config "patch.crates-io.$crate.path='$PWD/$crate-$version'")
    done
    (cd "kuring-cli-$version" && old_cargo update --quiet --workspace "${patches[@]}")
    install_and_run --path "kuring-cli-$version" "${patches[@]}"
    (cd "kuring-$version" && old_cargo test --quiet --doc --features json "${patches[@]:0:4}")
}

try_project() {
    new_project
    test_project
}

try_no_c() {
    export CC=false CXX=false
    new_project --no-default-features
    test_project
    test_project --features kuring/gzip,kuring/snappy,kuring/lz4,kuring/sasl,kuring/json,kuring/uuid
}

try_workspace() {
    cd "$tree"
    old_cargo check --quiet --locked --workspace --all-targets --keep-going
}

(($#)) || set -- "${trials[@]}"
for trial; do
    [[ " ${trials[*]} " == *" $trial "* ]] && continue
    echo "$0: there is no trial '$trial'; the trials are: ${trials[*]}" >&2
    exit 2
done
old_cargo --version 2> /dev/null || rustup toolchain install "$oldest" --profile minimal --no-self-update

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/kuring url=file://$work/kuring
git init --quiet "$tree"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x --touch -C "$tree"
git -C "$tree" add --all
git -C "$tree" -c user.name=kuring -c user.email= -c commit.gpgsign=false commit --quiet --message 'The working tree'

for trial; do
    echo "--> $trial"
    (cd "$work"; "try_${trial//-/_}")
done
