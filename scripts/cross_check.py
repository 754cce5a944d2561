"""Checks a run against independent tools: `python scripts/cross_check.py RUN`.

safetensors opens the model file, NumPy loads the export and reproduces the scores of `recommend`, and ranx reproduces
the metrics of `evaluate`. It needs those three packages, and a run with test pairs.
"""

import argparse
import json
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import ranx
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file

KS = (5, 20, 50)
METRICS = ("recall", "ndcg", "precision", "hit_rate", "map", "mrr")

Tensors = dict[str, NDArray[Any]]
Lists = dict[int, dict[int, float]]
"""Each user's items with their scores, best first, by index."""


def call(*command: str | Path) -> bytes:
    """Runs a command, and returns its standard output."""
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def rows(values: NDArray[Any], offsets: list[int]) -> list[NDArray[Any]]:
    """Cuts an array at its row offsets."""
    return [values[start:end] for start, end in pairwise(offsets)]


def pairs(model: Tensors, part: str) -> list[NDArray[Any]]:
    """Each user's items in one part."""
    return rows(model[f"{part}_items"], model[f"{part}_offsets"].tolist())


def ids(model: Tensors, side: str) -> list[bytes]:
    """The ids of the users or of the items."""
    offsets = [0, *model[f"{side}_id_ends"].tolist()]
    return [row.tobytes() for row in rows(model[f"{side}_id_bytes"], offsets)]


def recommend(engine: Path, run: Path, model: Tensors) -> Lists:
    """The lists that the test score is taken on."""
    users, items = ({name: index for index, name in enumerate(ids(model, side))} for side in ("user", "item"))
    flags = ["--all", "--exclude=train", "--format=tsv", f"-k{max(KS)}"]
    lists: Lists = {}
    for line in call(engine, "recommend", run, *flags).splitlines()[1:]:
        user, _, item, score = line.split(b"\t")
        lists.setdefault(users[user], {})[items[item]] = float(score)
    return lists


def check_export(engine: Path, run: Path, model: Tensors, lists: Lists) -> None:
    """The exported rows have the model's ids, and their dot products are its scores."""
    with tempfile.TemporaryDirectory() as folder:
        call(engine, "export", run, "--out", folder)
        users, items = (np.load(f"{folder}/{s}_vectors.npy") for s in ("user", "item"))
        for side in ("user", "item"):
            found = Path(folder, f"{side}_ids.txt").read_bytes().splitlines()
            assert_array_equal(found, ids(model, side))
    dots = [items[list(hits)].astype(float) @ users[u] for u, hits in lists.items()]
    scores = [score for hits in lists.values() for score in hits.values()]
    # The engine sums in float32.
    assert_allclose(np.concatenate(dots), scores, 1e-5, 1e-5, equal_nan=False)
    print(f"NumPy reproduces {len(scores)} scores")


def check_metrics(engine: Path, run: Path, model: Tensors, lists: Lists) -> None:
    """ranx gives the engine's metrics for the engine's lists."""
    wanted = {
        str(user): {str(item): 1 for item in items} for user, items in enumerate(pairs(model, "test")) if len(items)
    }
    # Places stand in for scores, because ranx breaks ties in its own way.
    ranked = {str(user): {str(item): -float(place) for place, item in enumerate(hits)} for user, hits in lists.items()}
    names = [f"{metric}@{k}" for k in KS for metric in METRICS]
    qrels = ranx.Qrels(wanted)
    theirs = ranx.evaluate(qrels, ranx.Run(ranked), names, make_comparable=True)
    flags = ["--json", "-k", ",".join(map(str, KS))]
    ours = json.loads(call(engine, "evaluate", run, *flags))["test"]
    for name in names:
        print(f"{name:<14}{ours[name]:.12f}  ranx {theirs[name]:.12f}")
        assert_allclose(ours[name], theirs[name], 0, 1e-12, equal_nan=False)


def main() -> None:
    """Runs every check, and raises at the first that fails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run's folder, or a model file")
    parser.add_argument("--engine", type=Path, default="target/release/mgcf-engine")
    args = parser.parse_args()
    file = args.run / "model.safetensors" if args.run.is_dir() else args.run
    model = load_file(file)
    print(f"safetensors opens {len(model)} tensors")
    lists = recommend(args.engine, args.run, model)
    with safe_open(file, "numpy") as opened:
        score = json.loads(opened.metadata()["content"])["score"]
    if score == "dot":
        check_export(args.engine, args.run, model, lists)
    else:
        print("The score is not the dot product of the vectors, so the export is not checked")
    check_metrics(args.engine, args.run, model, lists)


if __name__ == "__main__":
    main()
