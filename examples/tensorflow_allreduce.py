"""Trains a small classifier with MultiWorkerMirroredStrategy, and resumes from its last checkpoint.

    muster launch --workers 2 -- python examples/tensorflow_allreduce.py

The loop is written out because Keras 3's fit() does not run under this strategy.
"""

import argparse
import hashlib
import os
import tempfile
import time
from pathlib import Path

# On some paths TensorFlow asks the GCE metadata host. This program needs nothing from it.
os.environ["GCE_METADATA_IP"] = os.environ["GCE_METADATA_HOST"] = "127.0.0.1:9"

import keras
import tensorflow as tf

BATCH_PER_REPLICA = 64


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--step-seconds", type=float, default=0.05, help="pause after each step, to watch")
    parser.add_argument("--save-every", type=int, default=50, help="steps between checkpoints")
    parser.add_argument("--wait-for", type=Path, help="after training, stay until this file exists")
    return parser.parse_args()


def batch(step: tf.Tensor, replica: tf.Tensor, size: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns points of the plane, labelled 1 inside a circle. No straight line separates them."""
    seed = tf.stack([tf.cast(step, tf.int32), tf.cast(replica, tf.int32)])
    points = tf.random.stateless_uniform([size, 2], seed, -1, 1)
    return points, tf.cast(tf.reduce_sum(points**2, axis=1, keepdims=True) < 0.6, tf.float32)


def main() -> None:
    args = parse_args()
    output = Path(os.environ.get("MUSTER_OUTPUT_DIR") or tempfile.mkdtemp())
    strategy = tf.distribute.MultiWorkerMirroredStrategy()  # Reads TF_CONFIG.
    is_lead = strategy.extended.should_checkpoint
    replicas = strategy.num_replicas_in_sync

    @tf.function
    def roll_call() -> tf.Tensor:
        own = strategy.run(lambda: tf.distribute.get_replica_context().replica_id_in_sync_group + 1)
        return strategy.reduce("SUM", own, axis=None)

    print(f"all-reduce of 1..{replicas}: {int(roll_call())}")

    keras.utils.set_random_seed(0)
    with strategy.scope():
        model = keras.Sequential([keras.Input([2]), keras.layers.Dense(32, "relu"), keras.layers.Dense(1)])
        optimizer = keras.optimizers.Adam(0.05)
        optimizer.build(model.trainable_variables)

    def replica_step(step: tf.Tensor) -> tf.Tensor:
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        points, labels = batch(step, replica, BATCH_PER_REPLICA)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, model(points))) / replicas
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    @tf.function
    def train_step(step: tf.Tensor) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(replica_step, [step]), axis=None)

    # Every worker restores the lead's checkpoint. Only the lead writes.
    saved_step = tf.Variable(0)
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer, step=saved_step)
    manager = tf.train.CheckpointManager(checkpoint, output / "checkpoints", max_to_keep=2)
    if manager.restore_or_initialize():
        print(f"resumed after step {int(saved_step)}")
    writer = tf.summary.create_file_writer(str(output / "train")) if is_lead else None

    for step in range(int(saved_step) + 1, args.steps + 1):
        loss = float(train_step(tf.constant(step)))
        if step == 1 or step % 20 == 0:
            print(f"step {step}: loss {loss:.4f}")
        if writer:
            with writer.as_default():
                tf.summary.scalar("loss", loss, step=step)
            writer.flush()
        if is_lead and (step % args.save_every == 0 or step == args.steps):
            saved_step.assign(step)
            manager.save(step)
        time.sleep(args.step_seconds)

    points, labels = batch(tf.constant(0), tf.constant(0), 1000)  # Training starts at step 1.
    accuracy = float(((model(points).numpy() > 0) == labels.numpy()).mean())
    print(f"accuracy: {accuracy}")
    print(f"weights: {hashlib.sha256(b''.join(w.tobytes() for w in model.get_weights())).hexdigest()}")
    if metric_file := os.environ.get("MUSTER_METRIC_FILE"):
        Path(metric_file).write_text(f"{accuracy}\n")

    while args.wait_for and not args.wait_for.exists():
        time.sleep(0.1)
    roll_call()  # No worker leaves while the lead is still saving.


if __name__ == "__main__":
    main()
