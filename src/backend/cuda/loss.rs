//! Launches `kernels/loss.cu`.

use anyhow::Result;

use super::Cuda;
use super::launch::{Grid, LayerArgs, Ptr, arguments, variant};
use crate::backend::{Loss, Pooling};

arguments!(LossArgs[232] {
    layers: LayerArgs, pairs: Ptr, candidates: Ptr, alphas: Ptr, winners: Ptr,
    losses: Ptr, ego: Ptr, deep: Ptr, targets: Ptr, shares: Ptr, directions: Ptr, anchors: Ptr, weights: Ptr,
    size: u32, width: u32, l2: f32, weight: f32, temperature: f32, q: f32, lambda: f32, unused: u32,
});

pub fn loss(cuda: &Cuda, op: Loss<'_, Cuda>) -> Result<()> {
    let Loss { layers, batch, winners, l2, rince, losses, gradients } = op;
    let mut args = LossArgs {
        layers: layers.into(),
        pairs: batch.pairs.ptr(),
        candidates: batch.candidates.ptr(),
        alphas: batch.alphas.ptr(),
        winners: winners.ptr(),
        losses: losses.ptr(),
        ego: gradients.ego.words.ptr(),
        deep: gradients.deep.words.ptr(),
        targets: gradients.targets.ptr(),
        shares: gradients.groups.weights.ptr(),
        size: batch.size as u32,
        width: batch.width as u32,
        l2,
        ..bytemuck::Zeroable::zeroed()
    };
    if let Some(term) = rince {
        args.directions = term.units.directions.words.ptr();
        (args.anchors, args.weights) = (term.anchors.words.ptr(), term.weights.ptr());
        (args.weight, args.temperature, args.q, args.lambda) = (term.weight, term.temperature, term.q, term.lambda);
    }
    let kernel = if layers.pooling == Pooling::Joined { "joined_loss" } else { "loss" };
    cuda.launch(&variant(kernel, layers.layout()), Grid::warps(batch.size), args)
}
