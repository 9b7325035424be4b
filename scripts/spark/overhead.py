"""Compares a muster job of two tasks that run `true` with a bare Spark stage that runs the same.

spark-submit --files bin/muster --py-files scripts/muster_spark.py scripts/spark/overhead.py
"""

import statistics
import subprocess
import tempfile
import time

import muster_spark
from pyspark import SparkContext

sc = SparkContext()
with tempfile.TemporaryDirectory() as logdir:
    args = ["--workers", "2", "--tensorboard", "off", "--logdir", logdir, "--", "true"]
    bare, wrapped = [], []
    for _ in range(11):
        start = time.monotonic()
        sc.parallelize([0, 1], 2).map(lambda _: subprocess.call("true")).collect()
        middle = time.monotonic()
        if muster_spark.run(sc, args)["exit_code"] != 0:
            raise SystemExit("the job failed")
        bare.append(middle - start)
        wrapped.append(time.monotonic() - middle)
for name, seconds in ("bare stage", bare), ("muster job", wrapped):
    print(f"{name}: {statistics.median(seconds[1:]):.2f} s")  # The first round waits for executors.
