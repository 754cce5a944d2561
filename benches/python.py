"""What Python adds to the library: `python benches/python.py [DATA]`, with the package installed."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

import mgcf_engine as mgcf


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def intake(rows: int = 10_000_000) -> None:
    random = np.random.default_rng(0)
    users, items = np.sort(random.integers(300_000, size=rows)), (50_000 * random.random(rows) ** 3).astype(np.int64)
    texts = [np.array([f"{kind}{n}" for n in range(300_000)], object) for kind in "ui"]
    times = np.datetime64("2024-01-01") + random.integers(3e7, size=rows).astype("timedelta64[s]")
    frames = {
        "integers": {"user": users, "item": items},
        "integers and times": {"user": users, "item": items, "time": times},
        "strings": {"user": texts[0][users], "item": texts[1][items]},
    }
    for name, columns in frames.items():
        frame, began = pd.DataFrame(columns), time.perf_counter()
        mgcf.train(frame, model="popular", split="1:0:0", progress=False)
        print(f"{rows:,} rows of {name}, to a model of popularity: {time.perf_counter() - began:.2f} s")


def main() -> None:
    data = sys.argv[1] if len(sys.argv) > 1 else "demo"
    intake()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "mgcf_engine", "train", data, "--epochs=4", "--out", f"{folder}/run"]
        print(
            f"train, by the command: {seconds(lambda: subprocess.run(command, check=True, capture_output=True)):.2f} s"
        )
        print(f"train, in Python: {seconds(lambda: mgcf.train(data, epochs=4, progress=False)):.2f} s")
        model = mgcf.load(f"{folder}/run")

    users = np.random.default_rng(0).choice(model.user_ids, 4000).tolist()
    model.recommend(users[0])["item"]
    each = np.array([seconds(lambda user=user: model.recommend(user)["item"]) for user in users])  # type: ignore[misc]
    print(f"one list: median {np.median(each) * 1e6:.0f} µs, 99th percentile {np.quantile(each, 0.99) * 1e6:.0f} µs")
    tiny = mgcf.train({"user": [1, 1, 2], "item": [1, 2, 3]}, split="1:0:0", epochs=1, blend=False, progress=False)
    print(f"a call on three items: {np.median([seconds(lambda: tiny.recommend(1)) for _ in users]) * 1e6:.1f} µs")

    def serve(threads: int) -> float:
        with ThreadPoolExecutor(threads) as pool:
            parts = [users[first::threads] for first in range(threads)]
            return seconds(lambda: list(pool.map(lambda part: [model.recommend(user)["item"] for user in part], parts)))

    print(f"two threads serve {serve(1) / serve(2):.2f} times as fast as one")


if __name__ == "__main__":
    main()
