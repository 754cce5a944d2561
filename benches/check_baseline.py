"""Checks the baseline's sampled product against the gathered one, in value and gradient. Needs PyTorch."""

import torch
from torch_baseline import SampledDots

torch.manual_seed(0)
queries, table = torch.randn(50, 8, requires_grad=True), torch.randn(30, 8, requires_grad=True)
rows, weights = torch.randint(29, (50, 12)), torch.randn(50, 12)
sampled, gathered = SampledDots.apply(queries, table, rows), torch.einsum("bd,bmd->bm", queries, table[rows])
torch.testing.assert_close(sampled, gathered)
torch.testing.assert_close(*(torch.autograd.grad(out, [queries, table], weights) for out in (sampled, gathered)))
print("the sampled product agrees")
