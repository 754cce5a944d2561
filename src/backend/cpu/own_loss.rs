//! Calling a loss that is not the engine's, from inside the loss kernel.

use fearless_simd::Simd;

use super::simd::{Block, Codec, Vector};
use crate::backend::MAX_DIM;

/// A sample's three vectors, or the gradients on them.
pub struct Triple<S: Simd> {
    pub user: Vector<S>,
    pub positive: Vector<S>,
    pub hard: Vector<S>,
}

/// A loss on one sample, in the place of BPR. Training minimises its mean over the batch.
pub trait PairLoss: Send + Sync {
    /// The loss of the embeddings `[user, positive, negative]`. It writes its gradient on each of them into `gradients`,
    /// which start at zero.
    fn loss(&self, vectors: [&[f64]; 3], gradients: [&mut [f64]; 3]) -> f64;
}

/// Returns a caller's loss, and replaces `gradient` by that of its mean.
#[inline(always)]
pub fn own_loss<C: Codec>(
    codec: C,
    own: &dyn PairLoss,
    (dim, samples): (usize, usize),
    pooled: &Triple<C::S>,
    gradient: &mut Triple<C::S>,
) -> f32 {
    let mut row = [0.0; MAX_DIM];
    let mut values = vec![0.0; 6 * dim];
    for (values, vector) in values.chunks_mut(dim).zip([&pooled.user, &pooled.positive, &pooled.hard]) {
        for (block, value) in vector[..codec.blocks()].iter().enumerate() {
            value.store(&mut row, block);
        }
        values.iter_mut().zip(&row).for_each(|(value, &single)| *value = single.into());
    }
    let mut parts = values.chunks_mut(dim);
    let [user, positive, hard, gradients @ ..]: [_; 6] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let loss = own.loss([user, positive, hard], gradients);
    let vectors = [&mut gradient.user, &mut gradient.positive, &mut gradient.hard];
    for (values, vector) in values[3 * dim..].chunks(dim).zip(vectors) {
        row.iter_mut().zip(values).for_each(|(single, value)| *single = (value / samples as f64) as f32);
        for (block, value) in vector[..codec.blocks()].iter_mut().enumerate() {
            *value = Block::load(codec.simd(), &row, block);
        }
    }
    loss as f32
}
