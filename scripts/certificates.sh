#!/usr/bin/env bash
# Makes the certificates of a secured test cluster in a folder, with the tools that users make
# theirs with. Needs openssl 3 and the JDK's keytool.
set -euo pipefail
cd "${1:?usage: certificates.sh FOLDER}"

curve=(-newkey ec -pkeyopt ec_paramgen_curve:P-256)

# issue NAME ISSUER DAYS EXTENSIONS [KEY OPTION ...]. NAME.pem has the key, and then the certificate.
# The common name is NAME, unless `subject` is set.
issue() {
    local name=$1 issuer=$2 days=$3 extensions=()
    [ -z "$4" ] || extensions=(-extfile "$name.extensions")
    echo "$4" > "$name.extensions"
    shift 4
    openssl req -new "$@" -nodes -subj "/CN=${subject:-$name}" -keyout "$name.key" |
        openssl x509 -req -CA "$issuer.crt" -CAkey "$issuer.key" -days "$days" "${extensions[@]}" -out "$name.crt"
    cat "$name.key" "$name.crt" > "$name.pem"
}

store() {
    keytool -J-XX:TieredStopAtLevel=1 -noprompt "$@"
}

for name in ca other-ca; do
    openssl req -x509 "${curve[@]}" -nodes -days 30 -subj "/CN=$name" -keyout $name.key -out $name.crt
done
here=subjectAltName=DNS:localhost,IP:127.0.0.1
issue expired ca 0 $here "${curve[@]}"
issue broker ca 30 $here "${curve[@]}"
issue misnamed ca 30 subjectAltName=DNS:elsewhere.invalid "${curve[@]}"
issue stranger other-ca 30 basicConstraints=CA:FALSE "${curve[@]}"
# With no extensions, OpenSSL before 3.2 writes X.509 version 1.
issue bare ca 30 '' "${curve[@]}"
# The client is trusted only if it also sends the certificate in the middle.
issue middle ca 30 basicConstraints=critical,CA:TRUE "${curve[@]}"
issue client middle 30 basicConstraints=CA:FALSE -newkey rsa:2048
tee -a client.pem < middle.crt >> client.crt
# Trusted certificates that may or may not issue others, and a broker's certificate from each.
issue leaf ca 30 extendedKeyUsage=clientAuth "${curve[@]}"
issue signs-only ca 30 keyUsage=keyCertSign "${curve[@]}"
issue never-signs ca 30 $'basicConstraints=CA:TRUE\nkeyUsage=digitalSignature' "${curve[@]}"
for name in leaf stranger signs-only never-signs middle; do
    issue "by-$name" $name 30 $here "${curve[@]}"
done
# Brokers' certificates as the usual tutorials make them.
subject=localhost issue v1 ca 30 '' "${curve[@]}"
subject=localhost issue v1-expired ca 0 '' "${curve[@]}"
subject=localhost issue v1-revoked ca 30 '' "${curve[@]}"
subject=localhost issue v1-by-leaf bare 30 '' "${curve[@]}"
cat bare.crt >> v1-by-leaf.pem
subject=localhost issue common-name ca 30 extendedKeyUsage=serverAuth -newkey rsa:2048
for name in self other-self; do
    openssl req -x509 "${curve[@]}" -nodes -days 30 -subj /CN=localhost -keyout $name.key -out $name.crt
    cat $name.key $name.crt > $name.pem
done
touch index
printf '%s\n' '[ca]' default_ca=it '[it]' database=index default_md=sha256 > ca.cnf
openssl ca -config ca.cnf -cert ca.crt -keyfile ca.key -revoke v1-revoked.crt
openssl ca -config ca.cnf -cert ca.crt -keyfile ca.key -gencrl -crldays 30 -out ca.crl

openssl pkcs8 -topk8 -in client.key -v1 PBE-SHA1-3DES -passout pass:key-secret -out client-pbes1.key
openssl pkcs8 -topk8 -in client.key -v1 PBE-MD5-DES -provider legacy -provider default -passout pass:key-secret \
    -outform DER -out client-md5.der
openssl pkcs8 -topk8 -in client.key -v2 aes256 -passout pass:key-secret -out client-encrypted.key
openssl rsa -in client.key -traditional -out client-pkcs1.key
openssl rsa -in client.key -traditional -aes256 -passout pass:key-secret -out client-old-encryption.key
openssl ec -in bare.key -out bare-sec1.key
openssl pkcs12 -export -in client.pem -name client -passout pass:store-secret -out client.p12
for name in leaf broker; do
    openssl pkcs12 -export -in $name.pem -certfile ca.crt -passout pass:store-secret -out $name-with-chain.p12
done
openssl pkcs12 -export -nokeys -in ca.crt -passout pass:store-secret -out ca-unmarked.p12

from_client=(-importkeystore -srckeystore client.p12 -srcstorepass store-secret -srcalias client -deststorepass store-secret)
store "${from_client[@]}" -deststoretype JKS -destkeypass key-secret -destkeystore client.jks
store "${from_client[@]}" -deststoretype JCEKS -destkeypass key-secret -destkeystore client.jceks
store -J-Dkeystore.pkcs12.legacy "${from_client[@]}" -deststoretype PKCS12 -destkeystore client-legacy.p12
store -importcert -file ca.crt -storepass store-secret -storetype JKS -keystore ca.jks
store -importcert -file ca.crt -storepass store-secret -storetype PKCS12 -keystore ca.p12
store -importkeystore -srckeystore leaf-with-chain.p12 -srcstorepass store-secret -deststorepass store-secret \
    -deststoretype JKS -destkeystore leaf-with-chain.jks
cp leaf-with-chain.p12 leaf-and-ca.p12
store -importcert -file ca.crt -storepass store-secret -keystore leaf-and-ca.p12
