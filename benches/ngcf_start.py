"""Gives an NGCF model the starting values that MixGCF's code draws, for `train --init`.

NGCF's first epochs depend much on its random weights, so its official curve can only be followed from these. The
model must be of data whose ids count from 0, as those of Yelp2018 do. Only its table and weights are replaced.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from xxhash import xxh3_64_intdigest

SEED = 2020


def xavier(rows: int, columns: int) -> np.ndarray:
    return torch.nn.init.xavier_uniform_(torch.empty(rows, columns)).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="the model.safetensors of any ngcf run on the data")
    parser.add_argument("out", type=Path, help="the model file to write")
    args = parser.parse_args()
    tensors = load_file(args.model)
    with safe_open(args.model, "numpy") as file:
        notes = file.metadata()
    config = json.loads(notes["content"])["config"]
    if config["model"] != "ngcf":
        parser.error(f"{args.model} is not an ngcf model")

    torch.manual_seed(SEED)
    dim, tables, weights = config["dim"], [], []
    for kind in ("user", "item"):
        pieces = np.split(tensors[f"{kind}_id_bytes"], tensors[f"{kind}_id_ends"][:-1].astype(int))
        ids = [int(piece.tobytes()) for piece in pieces]
        tables.append(xavier(max(ids) + 1, dim)[ids])
    for _ in range(config["layers"]):
        first, first_bias, second, second_bias = (xavier(rows, dim) for rows in (dim, 1, dim, 1))
        weights += [first, second, first_bias, second_bias]

    drawn = {"table": np.concatenate(tables), "weights": np.concatenate(weights)}
    checksums = {name: xxh3_64_intdigest(values.tobytes()) for name, values in drawn.items()}
    notes["checksums"] = json.dumps(json.loads(notes["checksums"]) | checksums)
    save_file(tensors | drawn, args.out, notes)


if __name__ == "__main__":
    main()
