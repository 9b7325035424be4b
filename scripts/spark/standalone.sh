#!/usr/bin/env bash
# Runs a standalone Spark cluster on loopback until stdin closes, and prints its URL.
#
#   standalone.sh DIR
#
# Its two workers have addresses of their own, so Spark takes them for two hosts. Each offers 16
# cores and two GPUs, whatever the machine has.
set -euo pipefail

cache=$(cd "$(dirname "$0")/../.." && pwd)/.cache
export SPARK_HOME=$cache/spark/home SPARK_SCALA_VERSION=2.13
cd "$1"

daemons=()
finish() {
  kill "${daemons[@]}" 2>/dev/null || true
  wait
}
trap finish EXIT

# daemon CLASS ADDRESS ARGUMENT...
daemon() {
  SPARK_LOCAL_IP=$2 SPARK_LOCAL_HOSTNAME=$2 java -Xmx256m -cp "$SPARK_HOME/jars/*" \
    -XX:SharedArchiveFile="$cache/spark-classes/spark.jsa" \
    -Dspark.master.rest.enabled=false -Dspark.worker.resource.gpu.amount=2 -Dspark.worker.resourcesFile=gpus.json \
    "org.apache.spark.deploy.$1" --host "$2" --port 0 --webui-port 0 "${@:3}" >"$2.log" 2>&1 </dev/null &
  daemons+=($!)
}

# await PATTERN ADDRESS prints the match in a daemon's log.
await() {
  until grep -s -o -m 1 "$1" "$2.log"; do
    kill -0 "${daemons[@]}" || { cat ./*.log >&2; exit 1; }
    sleep 0.1
  done
}

echo '[{"id": {"componentName": "spark.worker", "resourceName": "gpu"}, "addresses": ["0", "1"]}]' >gpus.json
daemon master.Master 127.0.0.1
url=$(await 'spark://[0-9.:]*' 127.0.0.1)
for address in 127.0.0.2 127.0.0.3; do
  daemon worker.Worker "$address" --cores 16 --memory 16g --work-dir "work-$address" "$url"
done
for address in 127.0.0.2 127.0.0.3; do
  await 'Successfully registered' "$address" >/dev/null
done
echo "$url"
cat >/dev/null
