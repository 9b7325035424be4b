"""Prints the median seconds of one PyTorch job on a warm Spark: under muster, as a bare barrier stage, and
under TorchDistributor. Its arguments are the number of repeats, a free port and a log directory.
"""

import os
import statistics
import subprocess
import sys
import time

import muster_spark
from pyspark import BarrierTaskContext
from pyspark.ml.torch.distributor import TorchDistributor
from pyspark.sql import SparkSession

repeats, port, logdir = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
train = os.path.join(os.path.dirname(os.path.abspath(__file__)), "all_reduce.py")
python = sys.executable


def under_muster() -> None:
    args = ["--workers", "2", "--tensorboard", "off", "--logdir", logdir, "--", python, train]
    if muster_spark.run(spark.sparkContext, args)["exit_code"] != 0:
        raise SystemExit("the job failed")


def barrier_task(_: object) -> list[int]:
    context = BarrierTaskContext.get()
    context.barrier()
    ranks = {"RANK": str(context.partitionId()), "WORLD_SIZE": "2"}
    env = {**os.environ, **ranks, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    return [subprocess.run([python, train], env=env, check=True).returncode]


def bare() -> None:
    spark.sparkContext.parallelize([0, 1], 2).barrier().mapPartitions(barrier_task).collect()


def distributor() -> None:
    TorchDistributor(num_processes=2, local_mode=False, use_gpu=False).run(train)


ways = [under_muster, bare, distributor]
times: list[list[float]] = [[] for _ in ways]
for _ in range(int(repeats) + 1):
    for way, taken in zip(ways, times):
        start = time.monotonic()
        way()
        taken.append(time.monotonic() - start)
# The first round warms Spark up.
print("medians", *(statistics.median(taken[1:]) for taken in times), flush=True)
