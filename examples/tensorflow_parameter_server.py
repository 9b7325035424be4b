"""Fits a line with ParameterServerStrategy, while an evaluator scores each checkpoint.

    muster launch --workers 2 --ps 1 --evaluator -- python examples/tensorflow_parameter_server.py

Every task runs this program, and TF_CONFIG tells it its role. Workers and parameter servers never
return: muster stops them once the chief has finished.
"""

import argparse
import os
import time
from pathlib import Path

# On some paths TensorFlow asks the GCE metadata host. This program needs nothing from it.
os.environ["GCE_METADATA_IP"] = os.environ["GCE_METADATA_HOST"] = "127.0.0.1:9"

import tensorflow as tf

TRUE_WEIGHTS = [2.0, -3.0]
STEPS_PER_EPOCH = 50


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--wait-for", type=Path, help="hold the last epoch until this file exists")
    return parser.parse_args()


def make_state() -> tf.train.Checkpoint:
    return tf.train.Checkpoint(weights=tf.Variable([0.0, 0.0]), steps=tf.Variable(0, dtype=tf.int64))


def batch_loss(weights: tf.Variable) -> tf.Tensor:
    x = tf.random.normal([64, 2])
    return tf.reduce_mean((tf.linalg.matvec(x, weights) - tf.linalg.matvec(x, TRUE_WEIGHTS)) ** 2)


def serve(resolver: tf.distribute.cluster_resolver.ClusterResolver) -> None:
    tf.distribute.Server(resolver.cluster_spec(), resolver.task_type, resolver.task_id, "grpc").join()


def coordinate(
    resolver: tf.distribute.cluster_resolver.ClusterResolver, checkpoints: Path, args: argparse.Namespace
) -> None:
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        state = make_state()
    print(f"the weights live on {state.weights.device}")

    @tf.function
    def train_step() -> None:
        with tf.GradientTape() as tape:
            loss = batch_loss(state.weights)
        state.weights.assign_sub(0.05 * tape.gradient(loss, state.weights))
        state.steps.assign_add(1, use_locking=True)

    # The parameter servers' disks are not the chief's, so checkpoints go through the chief.
    options = tf.train.CheckpointOptions(experimental_io_device="/job:chief")
    manager = tf.train.CheckpointManager(state, checkpoints, max_to_keep=args.epochs)
    if manager.latest_checkpoint:
        state.restore(manager.latest_checkpoint, options)
    for epoch in range(int(state.steps) // STEPS_PER_EPOCH + 1, args.epochs + 1):
        while epoch == args.epochs and args.wait_for and not args.wait_for.exists():
            time.sleep(0.1)
        for _ in range(STEPS_PER_EPOCH):
            coordinator.schedule(train_step)
        coordinator.join()
        manager.save(epoch, options=options)
    print(f"after {int(state.steps)} steps the weights are", *(f"{w:.2f}" for w in state.weights.numpy()))
    Path(os.environ["MUSTER_METRIC_FILE"]).write_text(f"{float(batch_loss(state.weights))}\n")


def evaluate(checkpoints: Path, epochs: int) -> None:
    state = make_state()
    for path in tf.train.checkpoints_iterator(str(checkpoints)):
        try:
            state.restore(path).expect_partial()
        except tf.errors.NotFoundError:  # The chief has already replaced it.
            continue
        loss = float(batch_loss(state.weights))
        print(f"evaluated step {int(state.steps)}: loss {loss:.4f}")
        if state.steps >= epochs * STEPS_PER_EPOCH:
            Path(os.environ["MUSTER_METRIC_FILE"]).write_text(f"{loss}\n")
            return


def main() -> None:
    args = parse_args()
    checkpoints = Path(os.environ["MUSTER_OUTPUT_DIR"], "checkpoints")
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if resolver.task_type == "chief":
        coordinate(resolver, checkpoints, args)
    elif resolver.task_type == "evaluator":
        evaluate(checkpoints, args.epochs)
    else:
        serve(resolver)


if __name__ == "__main__":
    main()
