"""Times the engine and the PyTorch baseline side by side, at equal settings, and prints the ratios.

The engine reads DATA and hands the baseline the same pairs. On a GPU the baseline's faster mode counts, eager or
graph, and the sparse product is also set against cuSPARSE.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

BASELINE = Path(__file__).with_name("torch_baseline.py")
Timings = dict[str, float]


def timings(*command: str | Path) -> Timings:
    """The JSON on the last line that a command prints."""
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    parsed: Timings = json.loads(result.stdout.splitlines()[-1])
    return parsed


def show(work: str, engine: float, baseline: float) -> None:
    print(f"| {work:<44} | {engine:>10.3f} | {baseline:>11.3f} | {baseline / engine:>5.1f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="a folder or file, as `train` takes it")
    parser.add_argument("--engine", type=Path, required=True, help="the built `step` benchmark")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch", type=int, nargs="+", default=[2048, 16384])
    parser.add_argument("--steps", default="15", help="timed steps")
    parser.add_argument("--gather", action="store_true", help="pass --gather to the baseline")
    shared = {"dim": "64", "layers": "3", "candidates": "64"}
    for name, default in shared.items():
        parser.add_argument(f"--{name}", default=default)
    args = parser.parse_args()
    settings = [f"--{name}={getattr(args, name)}" for name in [*shared, "device"]]
    engine = [args.engine, args.data, "--preset=paper", f"--runs={args.steps}", *settings]
    modes = [[], ["--graph"]] if args.device == "cuda" else [["--gather"] if args.gather else []]

    print(f"| {'Work':<44} | Engine, ms | PyTorch, ms |  Ratio |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for batch in args.batch:
            ours = timings(*engine, f"--batch={batch}", f"--write-pairs={folder}/train.txt")
            baseline = [sys.executable, BASELINE, folder, f"--batch={ours['batch']}", f"--steps={args.steps}"]
            extras = [] if batch == args.batch[-1] else ["--step-only"]
            runs = [timings(*baseline, *settings, *mode, *extras) for mode in modes]
            theirs = {name: min(run[name] for run in runs) for name in runs[0]}
            show(f"Step at batch {ours['batch']:,}", ours["step_ms"], theirs["step_ms"])
    show("Rank all users, top 20", 1e3 * ours["rank_all_s"], 1e3 * theirs["rank_all_s"])
    show("Sparse product, 16 bits against f32", ours["spmm_ms"], theirs["spmm_ms"])
    exact = timings(*engine, "--precision=f32", f"--batch={args.batch[0]}")
    show("Sparse product, both in f32", exact["spmm_ms"], theirs["spmm_ms"])


if __name__ == "__main__":
    main()
