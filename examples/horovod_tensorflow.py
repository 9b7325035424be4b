"""Fits a line with Horovod over gloo. It needs neither horovodrun nor MPI.

    muster launch --workers 2 --horovod -- python examples/horovod_tensorflow.py

Horovod must have been built with HOROVOD_WITH_GLOO=1.
"""

import os
from pathlib import Path

# On some paths TensorFlow asks the GCE metadata host. This program needs nothing from it.
os.environ["GCE_METADATA_IP"] = os.environ["GCE_METADATA_HOST"] = "127.0.0.1:9"

import horovod.tensorflow as hvd
import tensorflow as tf

TRUE_WEIGHTS = [2.0, -3.0]


def main() -> None:
    hvd.init()
    if gpus := tf.config.list_physical_devices("GPU"):
        # A task may see all of its host's GPUs, or only its own.
        tf.config.set_visible_devices(gpus[hvd.local_rank() % len(gpus)], "GPU")
    total = hvd.allreduce(tf.constant(hvd.rank() + 1), op=hvd.Sum)

    tf.random.set_seed(hvd.rank())  # Each rank draws data of its own.
    weights = tf.Variable(tf.random.normal([2]))
    hvd.broadcast_variables([weights], root_rank=0)
    for _ in range(100):
        x = tf.random.normal([64, 2])
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((tf.linalg.matvec(x, weights) - tf.linalg.matvec(x, TRUE_WEIGHTS)) ** 2)
        weights.assign_sub(0.1 * hvd.allreduce(tape.gradient(loss, weights), op=hvd.Average))

    fitted = " ".join(f"{w:.2f}" for w in weights.numpy())
    print(f"rank {hvd.rank()}: all-reduce of 1..{hvd.size()}: {int(total)}, weights {fitted}")
    if hvd.rank() == 0:
        Path(os.environ["MUSTER_METRIC_FILE"]).write_text(f"{float(loss)}\n")
    hvd.shutdown()


if __name__ == "__main__":
    main()
