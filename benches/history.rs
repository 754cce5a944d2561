//! How much of their Recall@20 users keep when the model never saw them, and they are served from their history.
//!
//! `cargo bench --bench history -- [DATA [EPOCHS]]`; the defaults are `demo` and 17. It trains without validation,
//! once on all users and once without a seeded tenth of them, and scores that tenth on their test items.

use anyhow::{Result, ensure};
use mgcf_engine::backend::Hit;
use mgcf_engine::config::Settings;
use mgcf_engine::data::{Csr, Dataset, Source};
use mgcf_engine::metrics::EvalSet;
use mgcf_engine::model::Model;
use mgcf_engine::random::{below, derive};
use mgcf_engine::serve::{Exclude, List, Recommender};
use mgcf_engine::train::{Hardware, Trainer};

const K: usize = 20;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let data = Source { no_valid: true, ..Source::new(arguments.next().unwrap_or("demo".into())) }.load()?;
    let settings = Settings { epochs: Some(arguments.next().map_or(Ok(17), |n| n.parse())?), ..Settings::default() };
    let absent = |user: u32| below(derive(1, 0), user, 10) == 0 && !data.train.row(user as usize).is_empty();
    let train = |pairs: Csr| -> Result<Model> {
        let test = Csr::empty(pairs.rows(), pairs.columns());
        let data = Dataset { train: pairs, test, evidence: Default::default(), ..data.clone() };
        Ok(Trainer::new(data, &settings, Hardware::default())?.train()?.model)
    };
    let (with, without) = (train(data.train.clone())?, train(data.train.filtered(|user, _| !absent(user)))?);
    let (with, without) = (Recommender::new(&with)?.excluding(Exclude::Train), Recommender::new(&without)?);

    let held_out = data.test.filtered(|user, _| absent(user));
    let eval_set = EvalSet::new(&held_out, vec![&data.train], &data.train);
    ensure!(!eval_set.users().is_empty(), "the data has no test pairs");
    let history =
        |user: u32| data.train.row(user as usize).iter().map(|&item| data.items.get(item)).collect::<Vec<_>>();
    // A history of nothing but items that went out with their users gets no list.
    let from_history = |recommender: &Recommender, user| {
        recommender.for_history(&history(user), K).map_or(Vec::new(), |(List { hits, .. }, _)| hits)
    };
    let trained = recall(&eval_set, |user| Ok(with.recommend(data.users.get(user), K)?.hits))?;
    println!("Recall@{K} of {} users", eval_set.users().len());
    for (name, recall) in [
        ("trained on", trained),
        ("trained on, served from history", recall(&eval_set, |user| Ok(from_history(&with, user)))?),
        ("never seen, served from history", recall(&eval_set, |user| Ok(from_history(&without, user)))?),
    ] {
        println!("{name:<34}{recall:>8.4}{:>8.1}%", 100.0 * recall / trained);
    }
    Ok(())
}

fn recall(eval_set: &EvalSet<'_>, list: impl Fn(u32) -> Result<Vec<Hit>>) -> Result<f64> {
    let metrics = eval_set.score(&[K], |users, _, k| {
        let mut hits = Vec::new();
        for &user in users {
            hits.extend(list(user)?.into_iter().chain(std::iter::repeat(Hit::default())).take(k));
        }
        Ok(hits)
    })?;
    Ok(metrics.unwrap_or_default()[&format!("recall@{K}")])
}
