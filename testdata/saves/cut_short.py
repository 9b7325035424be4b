"""Makes one whole save, and later one that ends after its first file. A second start prints what it finds."""

import argparse
import os
import signal
import threading
import time
from pathlib import Path

import torch

OUT = Path(os.environ["MUSTER_OUTPUT_DIR"])
weights = torch.nn.Parameter(torch.zeros(1))
optimizer = torch.optim.SGD([weights], lr=0.1)


def step() -> None:
    optimizer.step()
    time.sleep(0.05)


def train_until_told() -> None:
    while not Path("go").exists():
        step()


def save(name: str, number: int) -> None:
    torch.save({"number": number, "weights": torch.zeros(50_000)}, OUT / name)


def die_while_a_thread_saves() -> None:
    """The first save has only one file, so the first file of the second looks like a whole save."""
    first = threading.Thread(target=save, args=("model.pt", 1))
    first.start()
    first.join()
    train_until_told()
    written = threading.Event()

    def save_slowly() -> None:
        save("model.pt", 2)
        written.set()
        time.sleep(600)

    threading.Thread(target=save_slowly).start()
    written.wait()
    for _ in range(20):
        step()
    os.kill(os.getpid(), signal.SIGKILL)


def fail_in_the_save_for_a_stop() -> None:
    signal.signal(signal.SIGTERM, lambda *_: Path("go").touch())
    save("model.pt", 1)
    save("optimizer.pt", 1)
    train_until_told()
    save("model.pt", 2)
    raise ConnectionError("a peer has gone")


def main() -> None:
    ways = {"thread": die_while_a_thread_saves, "stop": fail_in_the_save_for_a_stop}
    parser = argparse.ArgumentParser()
    parser.add_argument("way", choices=ways)
    args = parser.parse_args()
    found = sorted(OUT.iterdir())
    if found:
        print(*(f"{path.name}={torch.load(path)['number']}" for path in found))
        return
    step()
    ways[args.way]()


if __name__ == "__main__":
    main()
