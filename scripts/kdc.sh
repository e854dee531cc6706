#!/usr/bin/env bash
# An MIT Kerberos KDC on loopback, for tests. All that it has is in one folder, and it asks no DNS.
# Needs Debian's krb5-kdc, krb5-admin-server and krb5-user.
set -euo pipefail

usage() {
    cat >&2 <<'USAGE'
usage: kdc.sh FOLDER COMMAND

  up PORT                  make the realm KURING.TEST in a new folder, and start its KDC
  add NAME KEYTAB [FLAG ...]   add a principal with kadmin's flags, and write its keys to a keytab
  down                     stop the KDC and delete the folder

Clients need KRB5_CONFIG=FOLDER/krb5.conf. The KDC logs each request to FOLDER/kdc.log.
USAGE
    exit 2
}

(($# >= 2)) || usage
dir=$(realpath -m "$1") command=$2
shift 2
export KRB5_CONFIG=$dir/krb5.conf KRB5_KDC_PROFILE=$dir/kdc.conf PATH=$PATH:/usr/sbin

up() {
    mkdir "$dir"
    cat > "$KRB5_CONFIG" <<CONFIG
[libdefaults]
    default_realm = KURING.TEST
    dns_lookup_kdc = false
    dns_lookup_realm = false
    dns_uri_lookup = false
    dns_canonicalize_hostname = false
    rdns = false
    qualify_shortname = ""
    udp_preference_limit = 1
[realms]
    KURING.TEST = {
        kdc = 127.0.0.1:$1
    }
CONFIG
    cat > "$KRB5_KDC_PROFILE" <<CONFIG
[realms]
    KURING.TEST = {
        kdc_listen = 127.0.0.1:$1
        kdc_tcp_listen = 127.0.0.1:$1
        database_name = $dir/principals
        key_stash_file = $dir/stash
        max_renewable_life = 1d
        default_principal_flags = +preauth
    }
[logging]
    default = FILE:$dir/kdc.log
CONFIG
    kdb5_util create -s -P master-secret > /dev/null
    krb5kdc -P "$dir/kdc.pid"
}

add() {
    kadmin.local -p admin add_principal -randkey "${@:3}" "$1"
    kadmin.local -p admin ktadd -q -k "$2" "$1" > /dev/null
}

down() {
    [ -e "$KRB5_KDC_PROFILE" ] || return 0
    # Process ids are reused, so a process counts only if its command line names this folder.
    if [ -e "$dir/kdc.pid" ] && grep -qsF "$dir/kdc.pid" "/proc/$(cat "$dir/kdc.pid")/cmdline"; then
        kill -KILL "$(cat "$dir/kdc.pid")"
    fi
    rm -rf "$dir"
}

case $command:$# in
    up:1 | down:0) "$command" "$@" ;;
    add:*) (($# >= 2)) || usage; add "$@" ;;
    *) usage ;;
esac
