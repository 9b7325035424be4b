"""Trains through preemptions without losing or repeating a step.

    muster launch --workers 2 -- python examples/tensorflow_preemption.py

On SIGTERM, PreemptionCheckpointHandler has the workers agree on a step, save and exit. The program also
saves as soon as MUSTER_PREEMPT_FILE appears, in case the machine goes before its deadline.
"""

import argparse
import os
import time
from pathlib import Path

# This keeps TensorFlow from the GCE metadata host. If it found one, the handler would ignore SIGTERM.
os.environ["GCE_METADATA_IP"] = os.environ["GCE_METADATA_HOST"] = "127.0.0.1:9"

import tensorflow as tf

TRUE_WEIGHTS = [2.0, -3.0]


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--step-seconds", type=float, default=0.2, help="pause after each step")
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    notice_file = Path(os.environ["MUSTER_PREEMPT_FILE"])
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        weights = tf.Variable([0.0, 0.0], aggregation=tf.VariableAggregation.MEAN)
        # Every replica adds the number of every step, so a step lost or repeated shows in the total.
        checksum = tf.Variable(0, dtype=tf.int64, aggregation=tf.VariableAggregation.SUM)
    step = tf.Variable(0, dtype=tf.int64)

    def replica_step(number: tf.Tensor) -> None:
        x = tf.random.normal([64, 2])
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((tf.linalg.matvec(x, weights) - tf.linalg.matvec(x, TRUE_WEIGHTS)) ** 2)
        weights.assign_sub(0.02 * tape.gradient(loss, weights))
        checksum.assign_add(number)

    @tf.function
    def train_step() -> None:
        strategy.run(replica_step, [step.assign_add(1)])

    checkpoint = tf.train.Checkpoint(weights=weights, checksum=checksum, step=step)
    manager = tf.train.CheckpointManager(checkpoint, Path(os.environ["MUSTER_OUTPUT_DIR"], "checkpoints"), 3)

    def save(reason: str) -> None:
        # Each worker holds whole copies of these variables, so the lead can save on its own.
        if strategy.extended.should_checkpoint:
            manager.save(int(step))
            print(f"saved step {int(step)} at the {reason}")

    # The handler restores the latest checkpoint, on every worker.
    handler = tf.distribute.experimental.PreemptionCheckpointHandler(
        strategy.cluster_resolver,
        manager,
        termination_config=tf.distribute.experimental.TerminationConfig(save_fn=lambda: save("stop")),
    )

    noticed = False
    while step < args.steps:
        handler.run(train_step)
        print(f"step {int(step)}")
        was_noticed, noticed = noticed, notice_file.exists()
        if noticed and not was_noticed:
            save("notice")
        time.sleep(args.step_seconds)

    save("finish")
    print(f"checksum {checksum.numpy()}, weights", *(f"{w:.2f}" for w in weights.numpy()))
    Path(os.environ["MUSTER_METRIC_FILE"]).write_text(f"{checksum.numpy()}\n")


if __name__ == "__main__":
    main()
