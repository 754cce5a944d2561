"""Writes baselines.json: three training steps of NGCF, PinSage, SGL and GTN on golden.py's tiny graph.

The equations are written out literally (matrices are dense, GTN keeps a row for every pair) in float64 and
differentiated by autograd, so the file shares no shortcut with the engine.

    python baselines.py > baselines.json
"""

import json
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from golden import ITEMS, USERS, interactions, normalised_adjacency
from torch import Tensor

DIM, BATCH, STEPS, NODES = 5, 7, 3, USERS + ITEMS
Flags = dict[str, Any]
SHARED: Flags = {"dim": DIM, "batch": BATCH, "lr": 0.01, "epsilon": 1e-4, "l2": 0.01}
MIXED: Flags = {"negatives": "mixed", "candidates": 4}
CASES: list[Flags] = [
    {"model": "ngcf", "layers": 3},
    {"model": "ngcf", "layers": 2} | MIXED,
    {"model": "pinsage", "layers": 2, "neighbours": 3},
    {"model": "pinsage", "layers": 1, "neighbours": 3} | MIXED,
    {"model": "sgl", "layers": 3, "contrast-weight": 0.1, "temperature": 0.2, "group": 4},
    {"model": "gtn", "layers": 3, "clip": 0.1, "dropout": 0.2},
    {"model": "gtn", "layers": 2, "clip": 4.0, "dropout": 0.0} | MIXED,
]


def derive(key: int, index: int) -> int:
    z = (key + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def unit(key: int, index: int) -> float:
    """With `derive`, the draws of src/random.rs, which decide what dropout keeps."""
    for part in (lambda x: x ^ key % 2**32, lambda x: (x + (key >> 32)) % 2**32):
        index = part(index)
        index = (index ^ index >> 16) * 0x85EBCA6B % 2**32
        index = (index ^ index >> 13) * 0xC2B2AE35 % 2**32
        index ^= index >> 16
    return (index >> 8) / 2**24


def ngcf(table: Tensor, weights: Iterator[Tensor], adjacency: Tensor, layers: int) -> list[Tensor]:
    own, parts = table, [table]
    for _ in range(layers):
        w1, w2, b1, b2 = (next(weights) for _ in range(4))
        smoothed = adjacency @ own
        own = F.leaky_relu(smoothed @ w1 + b1 + (own * smoothed) @ w2 + b2, 0.2)
        parts.append(F.normalize(own, dim=1))
    return parts


def pinsage(table: Tensor, weights: Iterator[Tensor], neighbours: Tensor, layers: int) -> list[Tensor]:
    own = table
    for _ in range(layers):
        q, b, w, b_out = (next(weights) for _ in range(4))
        own = F.normalize(F.relu(torch.cat([neighbours @ F.relu(own @ q + b), own], dim=1) @ w + b_out), dim=1)
    return [table, own]


def light(table: Tensor, adjacency: Tensor, layers: int) -> list[Tensor]:
    return [torch.linalg.matrix_power(adjacency, n) @ table for n in range(layers + 1)]


def gtn(table: Tensor, seen: Tensor, flags: Flags, step: int) -> list[Tensor]:
    users, items = seen.nonzero().T
    scale = (torch.cat([seen.sum(dim=1), seen.sum(dim=0)]) + 1).rsqrt()
    incidence = (F.one_hot(USERS + items, NODES) - F.one_hot(users, NODES)) * scale
    z = torch.zeros(len(users), DIM)
    for _ in range(flags["layers"]):
        z = (z + 0.5 * incidence @ (table - incidence.T @ z)).clamp(-flags["clip"], flags["clip"])
    clipped = (z.abs() == flags["clip"]).double().mean()
    assert flags["clip"] == 4 or 0.1 < clipped < 0.9
    key = derive(derive(0, 2), step)
    kept = [[unit(derive(key, node), column) >= flags["dropout"] for column in range(DIM)] for node in range(NODES)]
    return [table, (table - incidence.T @ z) * torch.tensor(kept) / (1 - flags["dropout"])]


def info_nce(left: Tensor, right: Tensor, nodes: Tensor, flags: Flags) -> Tensor:
    left, right, terms = F.normalize(left, dim=1), F.normalize(right, dim=1), []
    for group in nodes.split(flags["group"]):
        others = (left[group] @ right[group.unique()].T / flags["temperature"]).logsumexp(dim=1)
        terms.append(others - (left[group] * right[group]).sum(dim=1) / flags["temperature"])
    return torch.cat(terms).mean()


def vectors(parts: Tensor, model: str) -> Tensor:
    """From ... x layer x dim."""
    pooled = {"ngcf": parts.flatten(-2), "pinsage": parts.sum(dim=-2), "gtn": parts[..., -1, :]}
    return pooled.get(model, parts.mean(dim=-2))


def losses(parts: Tensor, batch: dict[str, Tensor], model: str) -> dict[str, Tensor]:
    user, item = parts[batch["users"]], parts[USERS + batch["items"]]  # batch x layer x dim
    alpha = batch["alphas"][:, None, :, None]
    mixed = alpha * item[:, None] + (1 - alpha) * parts[USERS + batch["candidates"]]
    query = user if model == "ngcf" else vectors(user, model)[:, None].expand_as(user)
    slot = torch.einsum("bld,bmld->bml", query, mixed).argmax(dim=1)
    chosen = mixed.gather(1, slot[:, None, :, None].expand(-1, 1, -1, DIM))[:, 0]
    margin = (vectors(user, model) * (vectors(chosen, model) - vectors(item, model))).sum(dim=1)
    l2 = SHARED["l2"] * sum(x[:, 0].square().sum() for x in (user, item, chosen)) / (2 * BATCH)
    return {"winners": batch["candidates"].gather(1, slot), "bpr": F.softplus(margin).mean(), "l2": l2}


def run(flags: Flags, seen: Tensor, start: Tensor, views: list[Tensor], neighbours: Tensor) -> dict[str, Any]:
    model, layers, table = flags["model"], flags["layers"], start.clone().requires_grad_()
    heights = {"ngcf": [DIM, DIM, 1, 1], "pinsage": [DIM, 1, 2 * DIM, 1]}.get(model, []) * layers
    weights = (torch.rand(sum(heights), DIM, dtype=torch.float32) - 0.4).double().requires_grad_()
    case = {"flags": [f"--{name}={value}" for name, value in (SHARED | flags).items()], "weights": weights.tolist()}
    adam, steps = torch.optim.Adam([table, weights], lr=SHARED["lr"], eps=SHARED["epsilon"]), []
    for step in range(STEPS):
        if model == "ngcf":
            parts = ngcf(table, iter(weights.split(heights)), normalised_adjacency(seen), layers)
        elif model == "pinsage":
            parts = pinsage(table, iter(weights.split(heights)), neighbours, layers)
        else:
            parts = (
                gtn(table, seen, flags, step) if model == "gtn" else light(table, normalised_adjacency(seen), layers)
            )
        users, items = seen.nonzero()[torch.randint(int(seen.sum()), (BATCH,))].T
        candidates = torch.multinomial((~seen[users]).double(), flags.get("candidates", 1), replacement=True)
        alphas = torch.rand(BATCH, len(parts), dtype=torch.float32).double() * ("negatives" in flags)
        batch = {"users": users, "items": items, "candidates": candidates, "alphas": alphas}
        result = losses(torch.stack(parts, dim=1), batch, model) | {"contrast": torch.zeros(())}
        if model == "sgl":
            left, right = (torch.stack(light(table, normalised_adjacency(v), layers)).mean(dim=0) for v in views)
            result["contrast"] = info_nce(left, right, users, flags) + info_nce(left, right, USERS + items, flags)
        adam.zero_grad()
        (result["bpr"] + result["l2"] + flags.get("contrast-weight", 0) * result["contrast"]).backward()
        adam.step()
        on_weights = weights.grad if heights else weights
        after = {"gradient": torch.cat([table.grad, on_weights]), "after": torch.cat([table, weights])}
        steps.append({name: value.tolist() for name, value in (batch | result | after).items()})
    return case | {"steps": steps}


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(7)
    seen = interactions()
    start = (torch.rand(NODES, DIM, dtype=torch.float32) - 0.5).double()
    views = [seen & (torch.rand(USERS, ITEMS) < 0.7) for _ in range(2)]
    visits = torch.rand(NODES, NODES)
    neighbours = F.normalize(visits * (visits >= visits.topk(3).values[:, -1:]), p=1, dim=1)
    golden = {
        "users": USERS,
        "items": ITEMS,
        "pairs": seen.nonzero().tolist(),
        "table": start.tolist(),
        "views": [view.nonzero().tolist() for view in views],
        "neighbours": neighbours.nonzero().tolist(),
        "neighbour_weights": neighbours[neighbours > 0].tolist(),
        "cases": [run(flags, seen, start, views, neighbours) for flags in CASES],
    }
    print(json.dumps(golden))


if __name__ == "__main__":
    main()
