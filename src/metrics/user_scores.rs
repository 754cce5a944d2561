//! The quality of one list.

use crate::backend::Hit;

/// One user's scores at one K.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UserScores(pub [f64; 6]);

impl UserScores {
    /// The scores' names, in order.
    pub const NAMES: [&str; 6] = ["recall", "ndcg", "precision", "hit_rate", "map", "mrr"];

    /// Scores the first `k` places of a list against a user's held-out items, which are sorted and not empty.
    /// Average precision is divided by the number of held-out items, as in trec_eval.
    pub fn new(list: &[Hit], held_out: &[u32], k: usize) -> Self {
        let discount = |rank: usize| 1.0 / (rank as f64 + 1.0).log2();
        let (mut hits, mut gain, mut precisions, mut reciprocal) = (0.0, 0.0, 0.0, 0.0f64);
        for (hit, rank) in list.iter().zip(1..=k) {
            if !hit.is_empty() && held_out.binary_search(&hit.item()).is_ok() {
                hits += 1.0;
                gain += discount(rank);
                precisions += hits / rank as f64;
                reciprocal = reciprocal.max(1.0 / rank as f64);
            }
        }
        if hits == 0.0 {
            return Self::default();
        }
        let (wanted, ideal) = (held_out.len() as f64, (1..=k.min(held_out.len())).map(discount).sum::<f64>());
        Self([hits / wanted, gain / ideal, hits / k as f64, 1.0, precisions / wanted, reciprocal])
    }
}
