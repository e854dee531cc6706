#!/usr/bin/env bash
# Builds the C interface on Linux, and installs its headers, libraries, pkg-config file and CMake
# package under a prefix. Further arguments go to Cargo, in place of --release.
set -euo pipefail

mkdir -p "${1:?usage: install.sh PREFIX [CARGO OPTION ...]}"/{include/kuring,lib/pkgconfig,lib/cmake/kuring}
prefix=$(realpath "$1")
shift
(($#)) || set -- --release
cd "$(dirname "$0")"

# nodelete: a lookup or the token thread may outlive its producer, and so a dlclose.
messages=$(cargo rustc --lib --crate-type staticlib,cdylib --message-format json-render-diagnostics "$@" \
    -- -Clink-arg=-Wl,-soname,libkuring.so.0,-z,nodelete)
archive=$(grep -o '"[^"]*/libkuring_capi\.a"' <<< "$messages" | tr -d '"')
private='-lpthread -lm -ldl'
[[ $messages != *'"name":"libgssapi"'* ]] || private+=' -lgssapi_krb5 -lkrb5'
version=$(cargo pkgid | sed 's/.*[@#]//')

install -m 644 include/kuring.h include/kuring.hpp "$prefix/include"
install -m 644 include/kuring/*.hpp "$prefix/include/kuring"
install -m 644 "$archive" "$prefix/lib/libkuring.a"
install "${archive%.a}.so" "$prefix/lib/libkuring.so.0"
ln -sf libkuring.so.0 "$prefix/lib/libkuring.so"
libraries=${private//-l/}
for template in cmake/*.in; do
    sed "s/@VERSION@/$version/; s/@LIBRARIES@/${libraries// /;}/" "$template" \
        > "$prefix/lib/cmake/kuring/$(basename "$template" .in)"
done
cat > "$prefix/lib/pkgconfig/kuring.pc" <<PC
prefix=\${pcfiledir}/../..
includedir=\${prefix}/include
libdir=\${prefix}/lib

Name: kuring
Description: A Kafka producer for programs that cannot afford a slow send
Version: $version
Cflags: -I\${includedir}
Libs: -L\${libdir} -lkuring
Libs.private: $private
PC
