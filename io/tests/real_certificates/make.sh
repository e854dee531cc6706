#!/usr/bin/env bash
# Makes the files that cases.txt names, in the folder $1, as users make theirs. Needs openssl 3.0 and
# keytool. A store's password is store-secret, and a key's own is key-secret.
set -euo pipefail
cd "${1:?usage: make.sh FOLDER}"

curve=(-newkey ec -pkeyopt ec_paramgen_curve:P-256)
legacy=(-provider legacy -provider default)
here=subjectAltName=DNS:localhost
authority=basicConstraints=critical,CA:TRUE

# issue NAME ISSUER COMMON-NAME [EXTENSION ...], where the ISSUER may be NAME. With no extension the
# certificate is of version 1. `key`, `days` and `hash` override the defaults. NAME.pem has the key
# and the chain, and so has NAME.p12.
issue() {
    local name=$1 issuer=$2 subject=$3 signer=(-CA "$2.crt" -CAkey "$2.key") extensions=() options=("${curve[@]}")
    shift 3
    [ -z "${key:-}" ] || read -ra options <<< "-newkey $key"
    [ "$issuer" != "$name" ] || signer=(-key "$name.key")
    printf '%s\n' "$@" > "$name.extensions"
    (($# == 0)) || extensions=(-extfile "$name.extensions")
    openssl req -new "${options[@]}" -nodes -subj "/CN=$subject" -keyout "$name.key" -out "$name.csr"
    openssl x509 -req -in "$name.csr" "${signer[@]}" -days "${days:-30}" ${hash:+"-$hash"} "${extensions[@]}" -out "$name.crt"
    cp "$name.crt" "$name.chain"
    # A root is left out, as it usually is.
    [ "$issuer" = "$name" ] || [ -e "$issuer.root" ] || cat "$issuer.chain" >> "$name.chain"
    cat "$name.key" "$name.chain" > "$name.pem"
    openssl pkcs12 -export -in "$name.pem" -name "$name" -passout pass:store-secret -out "$name.p12"
}

root() {
    touch "$1.root"
    issue "$1" "$1" "${@:2}"
}

store() {
    keytool -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -noprompt "$@"
}

# copy FROM TO TYPE [OPTION ...]
copy() {
    store -importkeystore -srckeystore "$1" -srcstorepass store-secret -destkeystore "$2" -deststoretype "$3" \
        -deststorepass store-secret "${@:4}"
}

# Authorities.
key=rsa:2048 root ca ca $authority
root other other $authority
key=rsa:2048 root impostor ca $authority
root v1-ca v1-ca
days=0 root expired-ca expired-ca $authority
root usage-ca usage-ca keyUsage=keyCertSign
root short-ca short-ca $authority,pathlen:0
root fenced-ca fenced-ca $authority 'nameConstraints=critical,permitted;DNS:inside.test'
root namesake-ca localhost $authority
root other-namesake-ca localhost $authority
key=rsa:1024 root small-ca small-ca $authority
issue middle ca middle $authority
days=0 issue expired-middle ca expired-middle $authority
issue client-middle ca client-middle $authority extendedKeyUsage=clientAuth
issue deep-middle short-ca deep-middle $authority
issue last-middle ca last-middle $authority,pathlen:0
issue too-deep last-middle too-deep $authority
cat impostor.crt ca.crt > both-cas.crt
openssl x509 -in ca.crt -outform DER -out ca.der
openssl x509 -in ca.crt -addtrust serverAuth -out ca-for-servers.crt
openssl x509 -in ca.crt -addreject serverAuth -out ca-not-for-servers.crt

# Brokers. Each form has its twins that are expired, for another host, revoked, and signed by a leaf.
for form in good v1 common-name; do
    case $form in
        good) right=("$here") wrong=(subjectAltName=DNS:elsewhere.test) ;;
        v1) right=() wrong=() ;;
        common-name) right=(extendedKeyUsage=serverAuth) wrong=(extendedKeyUsage=serverAuth) ;;
    esac
    issue $form ca localhost "${right[@]}"
    issue $form-revoked ca localhost "${right[@]}"
    days=0 issue $form-expired ca localhost "${right[@]}"
    issue $form-misnamed ca elsewhere.test "${wrong[@]}"
    issue $form-by-leaf $form-misnamed localhost "${right[@]}"
done
issue self self localhost $here $authority
issue other-self other-self localhost $here $authority
days=0 issue self-expired self-expired localhost $here $authority
issue self-misnamed self-misnamed elsewhere.test $authority
issue self-v1 self-v1 localhost
issue overruled ca localhost subjectAltName=DNS:elsewhere.test
issue address-only ca localhost subjectAltName=IP:127.0.0.1
issue address-as-name ca 127.0.0.1
issue for-clients ca broker $here extendedKeyUsage=clientAuth
issue for-anything ca broker $here extendedKeyUsage=anyExtendedKeyUsage
key=rsa:2048 issue enciphers ca broker $here keyUsage=keyEncipherment
issue unknown-extension ca broker $here 1.2.3.4=critical,ASN1:NULL
issue namesake namesake-ca localhost
issue odd ca broker 'subjectAltName=DNS:localhost,DNS:kafka_1.a.test,DNS:kafka.a.test,DNS:b*.b.test,DNS:*.test,DNS:kafka.1,IP:::1'
for issuer in middle expired-middle client-middle deep-middle too-deep v1-ca expired-ca usage-ca small-ca; do
    issue by-$issuer $issuer broker $here
done
issue inside fenced-ca broker subjectAltName=DNS:a.inside.test
issue outside fenced-ca kafka.a.test
hash=sha1 issue sha1 ca broker $here
hash=md5 issue md5 ca broker $here
key=rsa:2048 issue rsa ca localhost
key=rsa:1024 issue rsa-1024 ca localhost
key=rsa-pss issue rsa-pss ca localhost
key=ed25519 issue ed25519 ca localhost
key='ec -pkeyopt ec_paramgen_curve:P-521' issue p-521 ca localhost
store -genkeypair -keyalg RSA -dname CN=localhost -alias broker -storepass store-secret -keystore keytool.p12
store -exportcert -rfc -alias broker -storepass store-secret -keystore keytool.p12 -file keytool.crt

# revoke ISSUER LIST [OPTION ...] writes LIST.crl, with what ISSUER has revoked so far.
revoke() {
    touch "$1.index"
    printf '%s\n' '[ca]' default_ca=it '[it]' "database=$1.index" default_md=sha256 unique_subject=no > "$1.cnf"
    openssl ca -config "$1.cnf" -cert "$1.crt" -keyfile "$1.key" -gencrl -crldays 30 -out "$2.crl" "${@:3}"
}
for name in good v1 common-name; do
    revoke ca ca -revoke $name-revoked.crt
done
revoke self self-clean
revoke self self -revoke self.crt
for name in ca self other impostor middle; do
    revoke $name $name
done
revoke ca stale -crl_lastupdate 20200101000000Z -crl_nextupdate 20200102000000Z
openssl crl -in ca.crl -outform DER -out ca-crl.der
cat other.crl ca.crl > both.crl

# Clients, and each way to write a key.
key=rsa:2048 issue client middle client extendedKeyUsage=clientAuth
issue ec-client ca ec-client extendedKeyUsage=clientAuth
days=0 issue lapsed ca lapsed extendedKeyUsage=clientAuth
issue stranger other stranger extendedKeyUsage=clientAuth
with_chain() { cat - "${2:-client}.chain" > "$1.pem"; }
pkcs8() { openssl pkcs8 -topk8 "${legacy[@]}" -in client.key -passout pass:key-secret "${@:2}" | with_chain "$1"; }
for scheme in MD5-DES SHA1-DES MD5-RC2-64 SHA1-RC2-64 SHA1-3DES SHA1-2DES SHA1-RC2-40 SHA1-RC2-128 SHA1-RC4-40 SHA1-RC4-128; do
    pkcs8 $scheme -v1 PBE-$scheme
done
pkcs8 aes -v2 aes256
pkcs8 aes-sha1 -v2 aes128 -v2prf hmacWithSHA1
pkcs8 aes-sha512 -v2 aes192 -v2prf hmacWithSHA512
pkcs8 des3 -v2 des3
pkcs8 scrypt -scrypt -scrypt_N 1024
openssl rsa -in client.key -traditional | with_chain pkcs1
for cipher in aes128 aes256 des3; do
    openssl rsa -in client.key -traditional -$cipher -passout pass:key-secret | with_chain pkcs1-$cipher
done
{ openssl ecparam -name prime256v1; openssl ec -in ec-client.key; } | with_chain sec1 ec-client
openssl ec -in ec-client.key -aes256 -passout pass:key-secret | with_chain sec1-aes256 ec-client
openssl pkey -in ec-client.key -outform DER -out ec-client-key.der
openssl x509 -in ec-client.crt -outform DER -out ec-client.der

# Each way to write a store.
pkcs12() { openssl pkcs12 -export "${legacy[@]}" -in rsa.pem -certfile ca.crt -passout pass:store-secret -out "$1.p12" "${@:2}"; }
pkcs12 legacy -legacy
pkcs12 des3 -certpbe PBE-SHA1-3DES -keypbe PBE-SHA1-3DES -macalg sha1
pkcs12 rc4 -certpbe PBE-SHA1-RC4-128 -keypbe PBE-SHA1-RC2-128
pkcs12 sha512 -macalg sha512 -certpbe aes-128-cbc -keypbe aes-128-cbc
pkcs12 one-round -noiter -nomaciter
pkcs12 no-mac -nomac
pkcs12 clear -certpbe NONE -keypbe NONE
pkcs12 no-password -passout pass:
pkcs12 accents -passout pass:é-secret
openssl pkcs12 -export -nokeys -in ca.crt -passout pass:store-secret -out ca-unmarked.p12
for type in jks jceks; do
    copy client.p12 client.$type $type -srcalias client -destkeypass key-secret
done
for name in first second third; do
    store -genseckey -keyalg AES -keysize 128 -alias $name -storepass store-secret -keypass key-secret -storetype jceks \
        -keystore client.jceks
done
copy client.p12 keytool-legacy.p12 pkcs12 -J-Dkeystore.pkcs12.legacy
for type in jks jceks p12; do
    store -importcert -file ca.crt -storepass store-secret -storetype ${type/p12/pkcs12} -keystore trust.$type
done
store -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE -J-Dkeystore.pkcs12.macAlgorithm=NONE \
    -importcert -file ca.crt -storepass store-secret -keystore trust-open.p12
store -importcert -file good.crt -storepass store-secret -storetype jks -keystore trust-good.jks

# Stores with several keys. Java tries the alias `zebra` before `apple`.
copy stranger.p12 two-issuers.jks jks -srcalias stranger -destalias zebra
copy ec-client.p12 two-issuers.jks jks -srcalias ec-client -destalias apple
copy ec-client.p12 lapsed-first.p12 pkcs12 -srcalias ec-client -destalias apple
copy lapsed.p12 lapsed-first.p12 pkcs12 -srcalias lapsed -destalias zebra
copy lapsed.p12 lapsed-last.p12 pkcs12 -srcalias lapsed -destalias apple
copy ec-client.p12 lapsed-last.p12 pkcs12 -srcalias ec-client -destalias zebra
copy client.p12 two-kinds.p12 pkcs12 -srcalias client -destalias zebra
copy lapsed.p12 two-kinds.p12 pkcs12 -srcalias lapsed -destalias apple
