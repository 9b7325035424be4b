# Two workers under Docker Compose. Not tested with Compose itself; see docs/deployment.md.
#
#   MUSTER_SECRET=$(head -c 32 /dev/urandom | base64) docker compose up
#
# The image is yours, with muster copied in and ENTRYPOINT ["/muster", "run", "--"].
x-worker: &worker
  image: training
  command: [python, train.py]
  volumes: ["./muster-runs:/runs"]
  stop_grace_period: 40s

x-job: &job
  MUSTER_SERVE: "true"
  MUSTER_JOIN: worker0:7077
  MUSTER_WORKERS: "2"
  MUSTER_LOGDIR: /runs
  MUSTER_GRACE: 25s
  MUSTER_SECRET: ${MUSTER_SECRET:?set MUSTER_SECRET}

services:
  worker0:
    <<: *worker
    environment: {<<: *job, MUSTER_INDEX: "0"}
  worker1:
    <<: *worker
    environment: {<<: *job, MUSTER_INDEX: "1"}
