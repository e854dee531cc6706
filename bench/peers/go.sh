#!/usr/bin/env bash
# Runs `go` or `gofmt` in the franz-go program's folder, from a Go that is new enough for it.
set -euo pipefail
cd "$(dirname "$0")/franz-go"

wanted=$(sed -n 's/^go //p' go.mod)
found=$(GOTOOLCHAIN=local go env GOVERSION 2> /dev/null || true)
if ! printf '%s\n' "$wanted" "${found#go}" | sort --version-sort --check=quiet; then
    prefix=${XDG_CACHE_HOME:-$HOME/.cache}/kuring/go-$wanted
    if [ ! -x "$prefix/bin/go" ]; then
        if ! command -v micromamba > /dev/null; then
            echo "go.sh: franz-go needs Go $wanted or newer; install that, or micromamba to fetch it" >&2
            exit 1
        fi
        micromamba create -qy -p "$prefix" -c conda-forge "go-nocgo>=$wanted" >&2
    fi
    unset GOROOT
    PATH=$prefix/bin:$PATH
fi
CGO_ENABLED=0 exec "$@"
