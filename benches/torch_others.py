"""NGCF, PinSage, SGL and GTN as a careful PyTorch user would write them, with their authors' settings.

As in torch_baseline.py, products are CSR in both directions and Adam is fused. Each dense layer is one product, only
the batch's rows are normalised and joined, and SGL contrasts within the batch.

    python torch_others.py DATA_DIR --model ngcf [--device cuda] [--batch 1024] [--dim 64]

The last line printed is JSON: the median step in milliseconds.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_baseline import median_seconds, read_pairs


class Product(torch.autograd.Function):
    """A product with a sparse matrix whose transpose is at hand."""

    @staticmethod
    def forward(ctx: Any, matrices: list[Tensor], x: Tensor) -> Tensor:
        ctx.transposed = matrices[1]
        return matrices[0] @ x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, ctx.transposed @ grad.contiguous()


def both_ways(rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> list[Tensor]:
    matrix = torch.sparse_coo_tensor(torch.stack([rows, columns]), values, shape)
    forms = (form.coalesce().to_sparse_csr() for form in (matrix, matrix.T))
    return [torch.sparse_csr_tensor(m.crow_indices().int(), m.col_indices().int(), m.values(), m.shape) for m in forms]


def adjacency(pairs: Tensor, nodes: int) -> list[Tensor]:
    rows, columns = torch.cat([pairs, pairs.flip(0)], dim=1)
    scale = rows.bincount(minlength=nodes).clamp(min=1).rsqrt()
    return both_ways(rows, columns, scale[rows] * scale[columns], (nodes, nodes))


class Ngcf(nn.Module):
    def __init__(self, pairs: Tensor, nodes: int, dim: int) -> None:
        super().__init__()
        self.graph, self.layers = adjacency(pairs, nodes), nn.ModuleList(nn.Linear(2 * dim, dim) for _ in range(3))

    def forward(self, own: Tensor, batch: Tensor) -> tuple[Tensor, Tensor | float]:
        parts = [own.index_select(0, batch)]
        for layer in self.layers:
            smoothed = Product.apply(self.graph, own)
            own = F.leaky_relu_(layer(torch.cat([smoothed, own * smoothed], dim=1)), 0.2)
            parts.append(F.normalize(own.index_select(0, batch), dim=1))
        return torch.cat(parts, dim=1), 0.0


class PinSage(nn.Module):
    """Its neighbours are the most visited ones of 1,000 steps of a walk with restart, as in the engine."""

    def __init__(self, pairs: Tensor, nodes: int, dim: int, count: int = 50) -> None:
        super().__init__()
        graph = adjacency(pairs, nodes)[0]
        offsets, beside, kept = graph.crow_indices().long(), graph.col_indices().long(), []
        degrees = offsets.diff()
        for starts in degrees.nonzero()[:, 0].split(4096):
            at, visits = starts, []
            for _ in range(20 * count):
                at = beside[offsets[at] + (torch.rand(len(at)) * degrees[at]).long().clamp(max=degrees[at] - 1)]
                visits.append(at)
                at = torch.where(torch.rand(len(at)) < 0.5, starts, at)
            seen = torch.stack(visits, dim=1).sort(dim=1).values
            places = torch.arange(seen.shape[1])
            tallies = (torch.searchsorted(seen, seen, right=True) - places) * (seen != starts[:, None])
            best = (tallies * (torch.searchsorted(seen, seen) == places)).topk(count)
            shares = F.normalize(best.values.float(), p=1, dim=1)
            parts = (starts[:, None].expand_as(shares), seen.gather(1, best.indices), shares)
            kept.append([part[shares > 0] for part in parts])
        rows, columns, values = (torch.cat(parts) for parts in zip(*kept, strict=True))
        self.graph = both_ways(rows, columns, values, (nodes, nodes))
        self.q = nn.ModuleList(nn.Linear(dim, dim) for _ in range(2))
        self.w = nn.ModuleList(nn.Linear(2 * dim, dim) for _ in range(2))

    def forward(self, table: Tensor, batch: Tensor) -> tuple[Tensor, Tensor | float]:
        own = table
        for q, w in zip(self.q, self.w, strict=True):
            features = [Product.apply(self.graph, F.relu_(q(own))), own]
            if w is self.w[-1]:
                features = [part.index_select(0, batch) for part in features]
            own = F.normalize(F.relu_(w(torch.cat(features, dim=1))), dim=1)
        return table.index_select(0, batch) + own, 0.0


class Sgl(nn.Module):
    def __init__(self, pairs: Tensor, nodes: int, dim: int) -> None:
        super().__init__()
        views = [pairs[:, torch.rand(pairs.shape[1]) >= 0.1] for _ in range(2)]
        self.graphs = [adjacency(kept, nodes) for kept in [pairs, *views]]

    def forward(self, table: Tensor, batch: Tensor) -> tuple[Tensor, Tensor | float]:
        users, items = (nodes.unique() for nodes in batch.chunk(3)[:2])
        anchors, pooled = torch.cat([users, items]), []
        for graph, rows in zip(self.graphs, [batch, anchors, anchors], strict=True):
            layers = [table]
            for _ in range(3):
                layers.append(Product.apply(graph, layers[-1]))
            pooled.append(sum(layer.index_select(0, rows) for layer in layers) / 4)
        left, right = (F.normalize(view, dim=1).split([len(users), len(items)]) for view in pooled[1:])
        terms = (F.cross_entropy(a / 0.2 @ b.T, torch.arange(len(a))) for a, b in zip(left, right, strict=True))
        return pooled[0], 0.1 * sum(terms)


class Gtn(nn.Module):
    def __init__(self, pairs: Tensor, nodes: int, dim: int) -> None:
        super().__init__()
        count, scale = pairs.shape[1], (pairs.flatten().bincount(minlength=nodes) + 1).rsqrt()
        values = torch.cat([-scale[pairs[0]], scale[pairs[1]]])
        self.incidence = both_ways(torch.arange(count).repeat(2), pairs.flatten(), values, (count, nodes))

    def forward(self, table: Tensor, batch: Tensor) -> tuple[Tensor, Tensor | float]:
        x, z = table, None
        for _ in range(3):
            flow = Product.apply(self.incidence, 0.5 * x)
            z = F.hardtanh(flow if z is None else flow.add_(z), -4, 4)
            x = table - Product.apply(self.incidence[::-1], z)
        return F.dropout(x.index_select(0, batch), 0.1), 0.0


def main() -> None:
    models = {"ngcf": Ngcf, "pinsage": PinSage, "sgl": Sgl, "gtn": Gtn}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", choices=models, required=True)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    for name, default in {"batch": 2048, "dim": 64, "steps": 15}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = True

    pairs = read_pairs(args.data / "train.txt").to(args.device)
    if args.device == "cuda":
        torch.set_default_device("cuda")
    users, items = (int(n) + 1 for n in pairs.max(dim=1).values)
    pairs[1] += users
    model = models[args.model](pairs, users + items, args.dim)
    table = nn.init.xavier_uniform_(torch.empty(users + items, args.dim)).requires_grad_()
    adam, before = torch.optim.Adam([table, *model.parameters()], fused=True), table.detach().clone()

    def step() -> None:
        drawn = pairs[:, torch.randint(pairs.shape[1], (args.batch,))]
        batch = torch.cat([drawn.flatten(), users + torch.randint(items, (args.batch,))])
        vectors, own_term = model(table, batch)
        user, positive, negative = vectors.chunk(3)
        loss = F.softplus((user * (negative - positive)).sum(dim=1)).mean() + own_term
        adam.zero_grad()
        (loss + 1e-4 * table.index_select(0, batch).square().sum() / (2 * args.batch)).backward()
        adam.step()

    seconds = median_seconds(step, args.device, args.steps)
    if not table.isfinite().all() or table.equal(before):
        raise SystemExit("the timed steps did not train the table")
    print(json.dumps({"step_ms": 1e3 * seconds}))


if __name__ == "__main__":
    main()
