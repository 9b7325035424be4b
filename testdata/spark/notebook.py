"""Stands in for a notebook: one SparkContext, and a cell for each JSON list of arguments on stdin.

Cell N leaves its outcome in cell.N. SIGUSR1 cancels the cell's job group, as Zeppelin and Livy do.
"""

import contextlib
import io
import json
import signal
import sys
import threading
from pathlib import Path

import muster_spark
from pyspark import SparkContext

sc = SparkContext()
sc.setJobGroup("cell", "a cell")
signal.signal(signal.SIGUSR1, lambda *_: threading.Thread(target=sc.cancelJobGroup, args=["cell"]).start())

for number, line in enumerate(sys.stdin):
    outcome, shown = {"ui": f"{sc.uiWebUrl}/api/v1/applications/{sc.applicationId}"}, io.StringIO()
    try:
        with contextlib.redirect_stderr(shown):
            outcome["record"] = muster_spark.run(sc, json.loads(line))
    except (muster_spark.MusterError, KeyboardInterrupt) as error:
        outcome["error"] = f"{type(error).__name__}: {error}"
    Path("cell").write_text(json.dumps({**outcome, "shown": shown.getvalue()}))
    Path("cell").rename(f"cell.{number}")
sc.stop()
