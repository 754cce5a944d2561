//! Recall, NDCG and the rest, from lists and held-out pairs.

mod eval_set;
mod groups;
mod user_scores;

pub use eval_set::EvalSet;
#[doc(hidden)]
pub use eval_set::Popular;
pub use groups::Groups;
pub use user_scores::UserScores;

/// Scores by name, such as `recall@20`.
pub type Metrics = std::collections::BTreeMap<String, f64>;
