//! Recall, NDCG and the rest, from lists and held-out pairs.

mod eval_set;
mod user_scores;

pub use eval_set::EvalSet;
pub(crate) use eval_set::Popular;
pub use user_scores::UserScores;

/// Scores by name, such as `recall@20`.
pub type Metrics = std::collections::BTreeMap<String, f64>;

/// A paired test, one-sided at the 5% level: whether the users' scores rose by more than chance would explain.
pub(crate) fn is_clear_gain(before: &[f64], after: &[f64]) -> bool {
    let (gains, users) = (after.iter().zip(before).map(|(after, before)| after - before), after.len() as f64);
    let mean = gains.clone().sum::<f64>() / users;
    let error = (gains.map(|gain| (gain - mean).powi(2)).sum::<f64>() / (users - 1.0) / users).sqrt();
    mean > 1.645 * error
}
