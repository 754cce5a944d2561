"""Times the engine and the PyTorch baseline side by side, at equal settings, and prints the ratios.

The engine reads DATA and hands the baseline the same pairs. The baseline's step is timed in two modes: on the CPU
with gathered and with sampled products, and on a GPU eagerly and as a graph. On a GPU its sparse product is cuSPARSE.
With --models, it times a step of each of those instead, at its `paper` preset but for --dim, against eager PyTorch.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

BASELINE = Path(__file__).with_name("torch_baseline.py")
Timings = dict[str, float]


def timings(*command: str) -> Timings:
    """The JSON on the last line that a command prints."""
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"failed: {' '.join(command)}")
    parsed: Timings = json.loads(result.stdout.splitlines()[-1])
    return parsed


def show(work: str, engine: float, *baselines: float) -> None:
    cells = [f"{baseline:.3f} ({baseline / engine:.1f}x)" for baseline in baselines] + [""] * (2 - len(baselines))
    print(f"| {work:<36} | {engine:>10.3f} | {cells[0]:>20} | {cells[1]:>20} |", flush=True)


def compare_models(args: argparse.Namespace) -> None:
    print(f"| {'Milliseconds':<36} | {'Engine':>10} | {'PyTorch':>20} | {'':>20} |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for model in args.models:
            settings = [f"--model={model}", f"--dim={args.dim}", f"--device={args.device}"]
            engine = [str(args.engine), args.data, "--preset=paper", f"--runs={args.steps}", "--only-step"]
            ours = timings(*engine, *settings, f"--write-pairs={folder}/train.txt")
            baseline = [sys.executable, str(BASELINE.with_name("torch_others.py")), folder, f"--steps={args.steps}"]
            theirs = timings(*baseline, *settings, f"--batch={ours['batch']}")
            show(f"Step of {model} at batch {ours['batch']:,}", ours["step_ms"], theirs["step_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="a folder or file, as `train` takes it")
    parser.add_argument("--engine", type=Path, required=True, help="the built `step` benchmark")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch", type=int, nargs="*", default=[2048, 16384])
    parser.add_argument("--steps", default="15", help="timed steps")
    parser.add_argument("--rank-after", default="10", help="epochs to train before the engine's ranking is timed")
    parser.add_argument("--models", nargs="+", choices=["ngcf", "pinsage", "sgl", "gtn"])
    shared = {"dim": "64", "layers": "3", "candidates": "64"}
    for name, default in shared.items():
        parser.add_argument(f"--{name}", default=default)
    args = parser.parse_args()
    if args.models:
        return compare_models(args)
    settings = [f"--{name}={getattr(args, name)}" for name in [*shared, "device"]]
    engine = [str(args.engine), args.data, "--preset=paper", f"--runs={args.steps}", *settings]
    modes: dict[str, list[str]] = {"gathered": ["--gather"], "sampled": []}
    if args.device == "cuda":
        modes = {"eager": [], "graph": ["--graph"]}

    print(f"| {'Milliseconds':<36} | {'Engine':>10} |" + "".join(f" {'PyTorch, ' + mode:>20} |" for mode in modes))
    print("|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        baseline = [sys.executable, str(BASELINE), folder, f"--steps={args.steps}", *settings]
        for batch in args.batch:
            ours = timings(*engine, f"--batch={batch}", f"--write-pairs={folder}/train.txt")
            steps = [timings(*baseline, f"--batch={ours['batch']}", "--only=step", *mode) for mode in modes.values()]
            show(f"Step at batch {ours['batch']:,}", ours["step_ms"], *(run["step_ms"] for run in steps))
        ours = timings(*engine, f"--rank-after={args.rank_after}", f"--write-pairs={folder}/train.txt")
        theirs = timings(*baseline, "--only=others")
    show("Rank all users, top 20", 1e3 * ours["rank_all_s"], 1e3 * theirs["rank_all_s"])
    show("Sparse product, 16 bits against f32", ours["spmm_ms"], theirs["spmm_ms"])
    exact = timings(*engine, "--precision=f32")
    show("Sparse product, both in f32", exact["spmm_ms"], theirs["spmm_ms"])


if __name__ == "__main__":
    main()
