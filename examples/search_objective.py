r"""Stands in for training in a search: a made-up loss that is 0 at lr=0.01, layers=4, opt=rmsprop.

    muster launch --workers 4 --search evolution --direction min \
        --param lr=1e-5..1:log --param layers=1..12 --param opt=adam,rmsprop,sgd \
        -- python3 examples/search_objective.py --lr {lr} --layers {layers} --opt {opt}

It needs only the standard library.
"""

import argparse
import json
import math
import os
import time
from pathlib import Path

PENALTIES = {"rmsprop": 0.0, "adam": 0.5, "sgd": 1.0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--opt", choices=PENALTIES, default="rmsprop")
    parser.add_argument("--seconds", type=float, default=0, help="how long to pretend to train")
    args = parser.parse_args()
    if args.lr <= 0:
        parser.error("--lr must be above 0")

    time.sleep(args.seconds)
    loss = (math.log10(args.lr) + 2) ** 2 + (args.layers - 4) ** 2 / 4 + PENALTIES[args.opt]
    print(f"loss {loss:.6g}")
    if metric_file := os.environ.get("MUSTER_METRIC_FILE"):
        Path(metric_file).write_text(json.dumps({"metric": loss, "weights": 1024 * args.layers}))


if __name__ == "__main__":
    main()
