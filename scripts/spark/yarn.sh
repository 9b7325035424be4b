#!/usr/bin/env bash
# Runs a real YARN on loopback until stdin closes. scripts/env/hadoop.sh installs its jars.
#
#   yarn.sh DIR
#
# It writes a client's DIR/conf/yarn-site.xml and prints "yarn". It then answers the lines "status APP"
# and "kill APP" with that application's state and final status.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
hadoop=$here/../../.cache/hadoop
JAVA_HOME=$(dirname "$(dirname "$(readlink -f "$(command -v java)")")")
export JAVA_HOME SPARK_LOCAL_IP=127.0.0.1

cd "$1"
mkdir -p conf
exec java -Xmx512m --add-opens java.base/java.lang=ALL-UNNAMED -Djava.io.tmpdir="$PWD" \
  -cp "$hadoop/classes:$hadoop/lib/*" "$here/Yarn.java" conf
