"""Fits a line with MirroredStrategy on all the GPUs of one executor.

    muster run --mirrored -- python examples/tensorflow_mirrored.py

Without a GPU it splits the CPU in two, so that there is still something to mirror.
"""

import os
from pathlib import Path

# On some paths TensorFlow asks the GCE metadata host. This program needs nothing from it.
os.environ["GCE_METADATA_IP"] = os.environ["GCE_METADATA_HOST"] = "127.0.0.1:9"

import tensorflow as tf

TRUE_WEIGHTS = [2.0, -3.0]


def devices() -> list[str]:
    kind = "GPU" if tf.config.list_physical_devices("GPU") else "CPU"
    if kind == "CPU":
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return [device.name for device in tf.config.list_logical_devices(kind)]


def main() -> None:
    strategy = tf.distribute.MirroredStrategy(devices())
    with strategy.scope():
        weights = tf.Variable([0.0, 0.0], aggregation=tf.VariableAggregation.MEAN)

    def replica_step() -> tf.Tensor:
        x = tf.random.normal([64, 2])
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((tf.linalg.matvec(x, weights) - tf.linalg.matvec(x, TRUE_WEIGHTS)) ** 2)
        weights.assign_sub(0.1 * tape.gradient(loss, weights))  # By the mean over the replicas.
        return loss

    @tf.function
    def train_step() -> tf.Tensor:
        return strategy.reduce("MEAN", strategy.run(replica_step), axis=None)

    losses = [float(train_step()) for _ in range(100)]
    print(
        f"on {strategy.num_replicas_in_sync} replicas the weights are", *(f"{w:.2f}" for w in weights.numpy())
    )
    if metric_file := os.environ.get("MUSTER_METRIC_FILE"):
        Path(metric_file).write_text(f"{losses[-1]}\n")


if __name__ == "__main__":
    main()
