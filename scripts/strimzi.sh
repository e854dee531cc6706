#!/usr/bin/env bash
# Prints the class path of Strimzi's OAuth client, which it fetches once with Maven.
set -euo pipefail

version=0.17.1
jars=${XDG_CACHE_HOME:-$HOME/.cache}/kafka-jars/strimzi-oauth-$version
mkdir -p "$jars"
if [ ! -e "$jars/complete" ]; then
    cat > "$jars/pom.xml" <<POM
<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId><artifactId>strimzi</artifactId><version>1</version>
<dependencies><dependency><groupId>io.strimzi</groupId><artifactId>kafka-oauth-client</artifactId><version>$version</version>
</dependency></dependencies></project>
POM
    mvn -q -B -Dstyle.color=never -f "$jars/pom.xml" dependency:copy-dependencies -DoutputDirectory="$jars" >&2
    touch "$jars/complete"
fi
echo "$jars/*"
