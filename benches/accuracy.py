"""Draws test recall against wall time on the CPU: the ALS of `implicit`, the graph filter, `auto` and `best`.

Every method ends up fitted to all of the training pairs. Its time is that of fitting and of the top 20 for every test
user, without reading or writing files. The engine's time also holds its validation, its second training and its
metrics; that of ALS does not hold its tuning, which chooses regularisation and alpha on the validation pairs.

Each result is kept in OUT/DATA/ and is not measured again. A finished run of `train` at OUT/DATA/auto or
OUT/DATA/best, or a link to one, is taken as it is.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from matplotlib.ticker import LogLocator
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

K = 20
FACTORS = 64
TUNING_ITERATIONS = 8
ENGINE = {
    "filter": ["--model=filter", "--no-valid"],
    "fitted-filter": ["--model=filter", "--preset=best", "--refit"],
    "auto": ["--refit"],
    "best": ["--preset=best", "--refit"],
}
Record = dict[str, float]


def kept(path: Path, measure: Callable[[], Record]) -> Record:
    """The record in a file, which is measured first if it is not there."""
    if not path.exists():
        path.write_text(json.dumps(measure()) + "\n")
    record: Record = json.loads(path.read_text())
    return record


def median_run(measure: Callable[[], Record], repeats: int) -> Record:
    runs = [measure() for _ in range(repeats)]
    return runs[0] | {"seconds": statistics.median(run["seconds"] for run in runs)}


@dataclass
class Bench:
    data: Path
    folder: Path
    engine: Path
    threads: int

    def call(self, command: str, *flags: str) -> None:
        result = subprocess.run([self.engine, command, self.data, *flags], capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise SystemExit(result.stderr)

    def run_engine(self, name: str, again: bool) -> Record:
        run = self.folder / name
        if again or not (run / "summary.json").exists():
            hardware = ["--device=cpu", f"--threads={self.threads}"]
            self.call("train", *ENGINE[name], *hardware, f"--out={run}", "--overwrite")
        summary = json.loads((run / "summary.json").read_text())
        if (summary["device"], summary["threads"]) != ("cpu", self.threads):
            raise SystemExit(f"{run} did not run on {self.threads} CPU threads")
        return {"seconds": summary["seconds"]} | {key: summary["test"][f"{key}@{K}"] for key in ("recall", "ndcg")}

    @cached_property
    def parts(self) -> list[Any]:
        """The engine's own train, validation and test pairs, as matrices of one shape."""
        self.call("split", f"--out={self.folder / 'split'}", "--overwrite")
        files = [self.folder / "split" / f"{part}.csv" for part in ("train", "valid", "test")]
        tables = [np.loadtxt(file, dtype=str, delimiter=",", quotechar='"', skiprows=1, ndmin=2) for file in files]
        users, items = (np.unique(ids, return_inverse=True)[1] for ids in np.concatenate(tables).T)
        part_of = np.repeat(range(3), [len(table) for table in tables])
        shape = (users.max() + 1, items.max() + 1)
        chosen = [part_of == part for part in range(3)]
        return [csr_matrix((np.ones(own.sum(), np.float32), (users[own], items[own])), shape) for own in chosen]

    def run_als(self, tuning: bool, iterations: int, alpha: float, regularization: float) -> Record:
        train, valid, test = self.parts
        train, held_out = (train, valid) if tuning else (train + valid, test)
        users = np.flatnonzero(np.diff(held_out.indptr))
        began = time.perf_counter()
        # As the library advises, BLAS has one thread while the fit has all. Ranking is a matrix product.
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(
                FACTORS, regularization, alpha, iterations=iterations, num_threads=self.threads, random_state=0
            )
            model.fit(train, show_progress=False)
        with threadpool_limits(self.threads, "blas"):
            lists = model.recommend(users, train[users], N=K)[0]
        seconds = time.perf_counter() - began
        hits = np.asarray(held_out[np.repeat(users, K), lists.ravel()]).reshape(lists.shape)
        wanted, discounts = np.diff(held_out.indptr)[users], 1 / np.log2(np.arange(2, K + 2))
        ndcg = hits @ discounts / np.cumsum(discounts)[np.minimum(wanted, K) - 1]
        return {"seconds": seconds, "recall": float(np.mean(hits.sum(1) / wanted)), "ndcg": float(np.mean(ndcg))}

    def tune_als(self) -> Record:
        """Doubles or halves alpha and the regularisation for as long as validation recall rises."""

        def recall(point: tuple[float, float]) -> float:
            path = self.folder / f"als-valid-{point[0]:g}-{point[1]:g}.json"
            return kept(path, partial(self.run_als, True, TUNING_ITERATIONS, *point))["recall"]

        best = (32.0, 64.0)
        while True:
            moves = [(2, 1), (0.5, 1), (1, 2), (1, 0.5), (2, 2), (0.5, 0.5)]
            nearby = ((best[0] * alpha, best[1] * regularization) for alpha, regularization in moves)
            better = next((point for point in nearby if recall(point) > recall(best)), None)
            if better is None:
                return {"alpha": best[0], "regularization": best[1]}
            best = better

    def measure(self, methods: list[str], iterations: list[int], repeats: int) -> dict[str, Record]:
        self.folder.mkdir(parents=True, exist_ok=True)
        points = {}
        if "als" in methods:
            tuned = self.tune_als()
            print(f"ALS on {self.data}: {tuned}")
            for count in iterations:
                once = partial(self.run_als, False, count, tuned["alpha"], tuned["regularization"])
                points[f"als {count}"] = kept(self.folder / f"als-{count}.json", partial(median_run, once, repeats))
        for name in (name for name in ENGINE if name in methods):
            quick = name == "filter"
            runs = partial(median_run, partial(self.run_engine, name, quick), repeats if quick else 1)
            points[name] = kept(self.folder / f"{name}.json", runs)
        return points


def draw(results: dict[str, dict[str, Record]], path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "accuracy", "font.size": 9})
    figure, axes = plt.subplots(1, len(results), figsize=(4.4 * len(results), 3.2), layout="constrained", squeeze=False)
    for plot, (data, points) in zip(axes[0], results.items(), strict=True):
        als = {name: point for name, point in points.items() if name not in ENGINE}
        ours = {name: point for name, point in points.items() if name in ENGINE}
        for label, series, style in [("implicit ALS, by iterations", als, "C1.-"), ("mgcf-engine", ours, "C0o")]:
            places = [(point["seconds"], point["recall"]) for point in series.values()]
            plot.plot([x for x, _ in places], [y for _, y in places], style, label=label)
            for name, place in zip(series, places, strict=True):
                plot.annotate(name.removeprefix("als "), place, (0, 6), textcoords="offset points", ha="center")
        times = [point["seconds"] for point in points.values()]
        plot.set(title=data, xlabel="Seconds to fit and rank", ylabel=f"Test Recall@{K}", xscale="log")
        plot.set_xlim(min(times) / 2, 2 * max(times))
        plot.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        plot.xaxis.set_minor_formatter("")
        plot.xaxis.set_major_formatter("{x:g}")
        plot.margins(y=0.15)
        plot.grid(alpha=0.3)
    figure.legend(*axes[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+", help="folders or files, as `train` takes them")
    parser.add_argument("--engine", type=Path, default=Path("target/release/mgcf-engine"), help="the binary")
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"), help="the folder for runs and results")
    parser.add_argument("--plot", type=Path, help="the SVG file to write")
    parser.add_argument("--methods", nargs="+", choices=["als", *ENGINE], default=["als", *ENGINE])
    parser.add_argument("--iterations", type=int, nargs="*", default=[2, 4, 8, 15], help="of ALS")
    parser.add_argument("--repeats", type=int, default=3, help="ALS and the filter take the median time of this many")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    if min(args.repeats, args.threads, *args.iterations) < 1:
        parser.error("--repeats, --threads and --iterations must be at least 1")
    results = {}
    for data in args.data:
        bench = Bench(data, args.out / data.stem, args.engine.absolute(), args.threads)
        results[data.stem] = bench.measure(args.methods, args.iterations, args.repeats)
    print(f"| Data | Method | Seconds | Recall@{K} | NDCG@{K} |\n|---|---|---:|---:|---:|")
    for data, points in results.items():
        for name, point in points.items():
            print(f"| {data} | {name} | {point['seconds']:.2f} | {point['recall']:.4f} | {point['ndcg']:.4f} |")
    if args.plot and all(results.values()):
        draw(results, args.plot)


if __name__ == "__main__":
    main()
