#!/usr/bin/env bash
# One real broker on loopback that stands in for the services of docs/services.md, and a Kerberos
# KDC. Needs what kafka.sh and kdc.sh need.
set -euo pipefail

usage() {
    cat >&2 <<'USAGE'
usage: services.sh COMMAND

  up                       replace the broker and the KDC with new ones
  down                     stop both and delete their data
  kdc [ARG ...]            run kdc.sh on that KDC; with no argument, print its folder
  java CLASS [ARG ...]     run a class of scripts/services, with Kafka's and AWS's jars

The variables of kafka.sh choose the cluster, and that script serves for all else. The KDC listens on
KAFKA_PORT + 19, and these listeners come after the broker's own:

  +1 SASL_SSL as Amazon MSK: AWS_MSK_IAM and its OAUTHBEARER tokens, with the keys in MskServer.java
  +2 SASL_PLAINTEXT with GSSAPI
  +3 SASL_SSL with GSSAPI, PLAIN, SCRAM-SHA-512, and OAUTHBEARER with unsigned tokens
  +4 SSL that needs a client certificate
USAGE
    exit 2
}

scripts=$(dirname "$0")
base=${KAFKA_PORT:-19000}
kdc=${TMPDIR:-/tmp}/kdc-$base
msk_version=2.4.0
msk_jars=${XDG_CACHE_HOME:-$HOME/.cache}/kafka-jars/aws-msk-iam-auth-$msk_version
classes=$kdc/classes

fetch_msk_jars() {
    [ ! -e "$msk_jars/complete" ] || return 0
    mkdir -p "$msk_jars"
    cat > "$msk_jars/pom.xml" <<POM
<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId><artifactId>msk</artifactId><version>1</version>
<dependencies><dependency><groupId>software.amazon.msk</groupId><artifactId>aws-msk-iam-auth</artifactId>
<version>$msk_version</version></dependency></dependencies></project>
POM
    mvn -q -B -Dstyle.color=never -f "$msk_jars/pom.xml" dependency:copy-dependencies -DoutputDirectory="$msk_jars" >&2
    touch "$msk_jars/complete"
}

# They replace the listeners that kafka.sh gives a secured broker.
settings() {
    local port=$((base + 10)) name module=org.apache.kafka.common.security
    local listeners=PLAINTEXT://127.0.0.1:$port
    for name in MSK SASL_PLAINTEXT SASL_SSL MUTUAL; do
        listeners+=,$name://localhost:$((++port))
    done
    local unsigned="$module.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\";"
    local kerberos="com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true"
    kerberos+=" keyTab=\"$kdc/broker.keytab\" principal=\"kafka/localhost\";"
    # Event Hubs and Google have users and passwords of unusual shapes.
    local users="user_app=\"app-secret\" \"user_app@project.iam.gserviceaccount.com\"=\"c2Vj+/cmV0-secret==\""
    users+=" \"user_\$ConnectionString\"=\"Endpoint=sb://localhost/;SharedAccessKeyName=send;SharedAccessKey=a+b/c-secret=\""
    cat <<CONFIG
advertised.listeners=$listeners
listeners=$listeners,CONTROLLER://127.0.0.1:$base
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,MSK:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL,MUTUAL:SSL
listener.name.msk.sasl.enabled.mechanisms=AWS_MSK_IAM,OAUTHBEARER
listener.name.msk.aws_msk_iam.sasl.jaas.config=MskServer required;
listener.name.msk.oauthbearer.sasl.jaas.config=$unsigned
listener.name.msk.oauthbearer.sasl.server.callback.handler.class=MskServer\$TokenValidator
sasl.kerberos.service.name=kafka
listener.name.sasl_plaintext.sasl.enabled.mechanisms=GSSAPI
listener.name.sasl_plaintext.gssapi.sasl.jaas.config=$kerberos
listener.name.sasl_ssl.sasl.enabled.mechanisms=GSSAPI,PLAIN,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.gssapi.sasl.jaas.config=$kerberos
listener.name.sasl_ssl.plain.sasl.jaas.config=$module.plain.PlainLoginModule required $users;
CONFIG
}

up() {
    down
    fetch_msk_jars
    "$scripts/kdc.sh" "$kdc" up $((base + 19))
    "$scripts/kdc.sh" "$kdc" add kafka/localhost "$kdc/broker.keytab"
    javac -J-XX:TieredStopAtLevel=1 -proc:none -cp "$("$scripts/kafka.sh" classpath)" -d "$classes" "$scripts"/services/*.java
    local lines
    mapfile -t lines < <(settings)
    KAFKA_SECURE=1 KAFKA_CLASSPATH=$classes KAFKA_OPTS="${KAFKA_OPTS:-} -Djava.security.krb5.conf=$kdc/krb5.conf" \
        "$scripts/kafka.sh" up 1 "${lines[@]}"
}

down() {
    "$scripts/kafka.sh" down
    "$scripts/kdc.sh" "$kdc" down
}

# AWS's library is kept from asking a metadata service for keys or a region.
run_java() {
    exec env -u AWS_CONTAINER_CREDENTIALS_RELATIVE_URI -u AWS_CONTAINER_CREDENTIALS_FULL_URI AWS_EC2_METADATA_DISABLED=true \
        java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dorg.slf4j.simpleLogger.defaultLogLevel=error \
        -Djava.security.krb5.conf="$kdc/krb5.conf" -cp "$classes:$msk_jars/*:$("$scripts/kafka.sh" classpath)" "$@"
}

command=${1:-}
shift || usage
case $command:$# in
    up:0 | down:0) "$command" ;;
    kdc:0) echo "$kdc" ;;
    kdc:*) "$scripts/kdc.sh" "$kdc" "$@" ;;
    java:[1-9]*) run_java "$@" ;;
    *) usage ;;
esac
