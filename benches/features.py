"""Times every command and Python call on three generated logs: `python benches/features.py [ENGINE]`.

The logs differ in shape as well as size, and have times. Training takes one epoch, so that all else shows.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import mgcf_engine as mgcf

# Users, items and rows: small and dense, a long catalogue, and many light users.
SHAPES = [(500, 300, 20_000), (3_000, 60_000, 200_000), (150_000, 8_000, 1_500_000)]
COMMANDS = [
    "inspect log.csv",
    "split log.csv --out parts",
    "train log.csv --epochs 1 --out run",
    "evaluate run",
    "recommend run --user 1",
    "recommend run --all --out lists.csv",
    "recommend run --histories today.csv --explain --out lists.csv",
    "similar run --all --out lists.csv",
    "export run --out vectors",
    "update run today.csv --out updated",
    "compare log.csv --models lightgcn,item-knn --seeds 1 --epochs 1 --out compared",
    "sweep log.csv --model lightgcn --grid layers=1,2 --epochs 1 --out swept",
]


def measure(engine: str, folder: Path, users: int, items: int, rows: int) -> dict[str, float]:
    times = {}

    def timed(name: str, work: Callable[[], object]) -> None:
        began = time.perf_counter()
        work()
        times[name] = time.perf_counter() - began

    def command(line: str) -> None:
        run = subprocess.run([engine, *line.split()], cwd=folder, capture_output=True, text=True, check=False)
        if run.returncode != 0:
            raise SystemExit(run.stderr)

    timed("`synth`", partial(command, f"synth --users {users} --items {items} --pairs {rows} --out log.csv"))
    log = pd.read_csv(folder / "log.csv")
    log["timestamp"] = 1_700_000_000 + np.random.default_rng(0).integers(10_000_000, size=rows)
    today = log.sample(rows // 100, random_state=0).assign(timestamp=1_710_000_000)
    log.to_csv(folder / "log.csv", index=False)
    today.to_csv(folder / "today.csv", index=False)
    for line in COMMANDS:
        flags = [word for word in line.split() if word in ("--user", "--all", "--histories", "--explain")]
        timed(f"`{' '.join([line.split()[0], *flags])}`", partial(command, line))

    timed("`mgcf.train`", lambda: mgcf.train(log, epochs=1, progress=False))
    timed("`mgcf.load`", lambda: mgcf.load(folder / "run"))
    model = mgcf.load(folder / "run")
    calls: dict[str, Callable[[], object]] = {
        "The first `recommend`": lambda: model.recommend(1),
        "`recommend` for 100 users": lambda: model.recommend(model.user_ids[:100]).to_pandas(),
        "`explain`, `similar`": lambda: (model.explain(1), model.similar(model.item_ids[0])),
        "`model.evaluate`": model.evaluate,
        "`save`": lambda: model.save(folder / "saved"),
        "`model.update`": lambda: model.update(today),
    }
    for name, call in calls.items():
        timed(name, call)
    return times


def main() -> None:
    engine, columns = sys.argv[1] if len(sys.argv) > 1 else "mgcf-engine", []
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(engine, Path(folder), *shape))
    print("| Seconds for users, items, rows |", " | ".join("; ".join(f"{n:,}" for n in it) for it in SHAPES), "|")
    print("|---|---:|---:|---:|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{times[name]:.2f}" for times in columns), "|")


if __name__ == "__main__":
    main()
