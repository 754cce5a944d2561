//! Scoring a model on its own test pairs, or on others.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::{Exclude, Format};
use crate::backend::{Device, Hit};
use crate::data::{Csr, Ids, ReadOptions, Report, Rows, read_new_pairs};
use crate::metrics::{EvalSet, UserScores};
use crate::metrics::{Groups, Metrics};
use crate::model::Model;
use crate::score::Blend;
use crate::score::{EmbeddedGraph, Scorer, Who};

type Hits = Result<Vec<Hit>>;

/// What is scored, and what is not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct HeldOut {
    /// The users whom the means are over.
    pub users: usize,
    /// Their pairs.
    pub pairs: usize,
    /// Pairs that were left out because the model trained on them.
    pub trained_pairs: usize,
    /// Other pairs that were left out because they are validation pairs, which lists never hold.
    pub valid_pairs: usize,
    /// The users without a training pair. They score zero, or with a second stage what the fallback scores.
    pub cold_users: usize,
    /// The pairs whose item has no training pair, which are misses.
    pub cold_item_pairs: usize,
}

/// A model's scores. They have the names that they have in `summary.json`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    /// What was scored.
    pub data: HeldOut,
    /// The model's scores.
    pub test: Metrics,
    /// The scores of the embeddings alone, if the model's score is a blend of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_unblended: Option<Metrics>,
    /// The scores of recommending the most popular items.
    pub test_popularity: Metrics,
    /// The model's scores for known and unknown users apart, and for repeats and new items.
    pub test_groups: Groups,
}

/// A model with the pairs to score it on. Lists leave out each user's training and validation items, unless
/// repeats count.
pub struct Evaluator<'a> {
    model: &'a Model,
    /// Users that only the test pairs have. Their rows follow the model's.
    new_users: Ids,
    /// These have one shape, which takes in the new users and items.
    test: Cow<'a, Csr>,
    /// The pairs that were trained on, and those that histories are drawn from.
    trained: [Arc<Csr>; 2],
    graph: EmbeddedGraph,
    seen: Vec<Cow<'a, Csr>>,
    left_out: HeldOut,
}

impl<'a> Evaluator<'a> {
    /// Scores the model's own test pairs, as training did.
    pub fn new(model: &'a Model) -> Result<Self> {
        ensure!(!model.test.is_empty(), "the model has no test pairs of its own; name a file of them");
        let seen = Exclude::Train.unless_repeats(model).parts(model).into_iter().map(Cow::Borrowed).collect();
        let (test, graph) = (Cow::Borrowed(&model.test), model.graph());
        Ok(Self {
            model,
            new_users: Ids::default(),
            test,
            trained: [graph.pairs.clone(), graph.past.pairs.clone()],
            graph,
            seen,
            left_out: HeldOut::default(),
        })
    }

    /// Reads and scores `rows`. Where repeats count, those whose user, item and time the model holds are left out.
    pub fn with_rows(model: &'a Model, rows: &Rows, options: &ReadOptions) -> Result<(Self, Report)> {
        let held = model.evidence.events.iter().flat_map(|parts| &parts[..2]);
        let holds = |user: &[u8], item: &[u8], time| {
            model
                .users
                .find(user)
                .zip(model.items.find(item))
                .is_some_and(|(user, item)| held.clone().any(|events| events.holds(user, item, time)))
        };
        let (users, items, pairs, report) =
            read_new_pairs(rows, options, model.evidence.rules.repeats.then_some(&holds))?;
        let name = || report.files.first().map(|file| file.path.clone()).unwrap_or_default();
        Ok((Self::with_pairs(model, &users, &items, &pairs).with_context(name)?, report))
    }

    /// Scores `pairs` over their own `users` and `items`, as [`read_pairs`](crate::data::read_pairs) gives them.
    /// The model's training and validation pairs among them are counted and left out, unless repeats count.
    pub fn with_pairs(model: &'a Model, users: &Ids, items: &Ids, pairs: &Csr) -> Result<Self> {
        let ((rows, new_users), (columns, new_items)) =
            (translate(users, &model.users), translate(items, &model.items));
        ensure!(
            new_users.len() < users.len() && new_items.len() < items.len(),
            "the model knows none of the {} in the test pairs; check their columns",
            if new_users.len() == users.len() { "users" } else { "items" }
        );
        let shape = (model.users.len() + new_users.len(), model.items.len() + new_items.len());
        let widened = |part: &Csr| Csr::from_pairs(shape.0, shape.1, part.pairs());
        let given = pairs.pairs().map(|(user, item)| (rows[user as usize], columns[item as usize]));
        let given = Csr::from_pairs(shape.0, shape.1, given);
        let graph = model.graph();
        let (trained, valid) = (widened(&graph.pairs), widened(&model.valid));
        let known = widened(&graph.past.pairs).into();
        if model.evidence.rules.repeats {
            let (test, trained) = (Cow::Owned(given), [trained.into(), known]);
            return Ok(Self { model, new_users, test, trained, graph, seen: Vec::new(), left_out: HeldOut::default() });
        }
        let inherited = model.inherited.among(users, items);
        let inherited = inherited.pairs().map(|(user, item)| (rows[user as usize], columns[item as usize]));
        let untrained = given.without(&trained).without(&Csr::from_pairs(shape.0, shape.1, inherited));
        let test = untrained.without(&valid);
        ensure!(!test.is_empty(), "all {} pairs are training or validation pairs of the model", given.len());
        let (trained_pairs, valid_pairs) = (given.len() - untrained.len(), untrained.len() - test.len());
        let left_out = HeldOut { trained_pairs, valid_pairs, ..HeldOut::default() };
        let seen = vec![Cow::Owned(trained.union(&valid))];
        Ok(Self { model, new_users, test: Cow::Owned(test), trained: [trained.into(), known], graph, seen, left_out })
    }

    /// What will be scored.
    pub fn held_out(&self) -> HeldOut {
        let (users, counts) = (self.test.occupied_rows(), self.trained[1].column_counts());
        HeldOut {
            users: users.len(),
            pairs: self.test.len(),
            cold_users: users.iter().filter(|&&user| self.trained[1].row(user as usize).is_empty()).count(),
            cold_item_pairs: self.test.indices().iter().filter(|&&item| counts[item as usize] == 0).count(),
            ..self.left_out
        }
    }

    /// The lengths of lists to score, rising: those `asked` for, or else 10, 20, 50 and the model's own.
    pub fn lengths(&self, asked: &[usize]) -> Vec<usize> {
        let usual = [10, 20, 50, self.model.config.k];
        BTreeSet::from_iter(if asked.is_empty() { &usual } else { asked }).into_iter().copied().collect()
    }

    /// Every metric at each of `ks`, from one ranking.
    pub fn score(&self, device: &Device, ks: &[usize]) -> Result<Evaluation> {
        self.score_each(device, ks, |_, _| Ok(()))
    }

    /// The same, showing `each` every user's id with their scores at each of `ks`.
    pub fn score_each(
        &self,
        device: &Device,
        ks: &[usize],
        each: impl FnMut(&[u8], &[UserScores]) -> Result<()>,
    ) -> Result<Evaluation> {
        self.score_watched(device, ks, each, |_, _| Ok(()))
    }

    /// The same, telling `proceed` before each block how many of how many users are ranked.
    pub fn score_watched(
        &self,
        device: &Device,
        ks: &[usize],
        mut each: impl FnMut(&[u8], &[UserScores]) -> Result<()>,
        proceed: impl Fn(usize, usize) -> Result<()>,
    ) -> Result<Evaluation> {
        ensure!(!ks.is_empty() && !ks.contains(&0), "lists must be at least one item long");
        let (model, known, eval_set) = (self.model, self.model.users.len() as u32, self.eval_set(1));
        let id = |user: u32| user.checked_sub(known).map_or_else(|| model.users.get(user), |n| self.new_users.get(n));
        let blended = model.blend.is_some() && model.config.trains();
        let unblended = || self.eval_set(0).score(ks, self.ranking(device, None, &|_, _| Ok(()))?);
        let (mut test_unblended, mut test_popularity) = (Ok(None), Ok(None));
        let test = rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                (test_unblended, test_popularity) =
                    rayon::join(|| if blended { unblended() } else { Ok(None) }, || eval_set.popularity(ks))
            });
            eval_set.score_each(ks, self.ranking(device, model.blend.as_ref(), &proceed)?, |user, _, scores| {
                each(id(user), scores)
            })
        })?;
        let ((test, test_groups), test_popularity) = test.zip(test_popularity?).context("there are no test pairs")?;
        let test_unblended = test_unblended?;
        Ok(Evaluation { data: self.held_out(), test, test_unblended, test_popularity, test_groups })
    }

    /// The model's own scores alone, showing `each` what [`EvalSet::score_each`] does.
    pub(crate) fn score_lists(
        &self,
        device: &Device,
        ks: &[usize],
        each: impl FnMut(u32, &[Hit], &[UserScores]) -> Result<()>,
    ) -> Result<Option<(Metrics, Groups)>> {
        self.eval_set(1).score_each(ks, self.ranking(device, self.model.blend.as_ref(), &|_, _| Ok(()))?, each)
    }

    /// The scores of other weights on the model's tables.
    pub(crate) fn score_blend(&self, device: &Device, ks: &[usize], blend: &Blend) -> Result<Option<Metrics>> {
        self.eval_set(1).score(ks, self.ranking(device, Some(blend), &|_, _| Ok(()))?)
    }

    fn eval_set(&self, known: usize) -> EvalSet<'_> {
        let fallback = self.model.blend.as_ref().map(|_| self.graph.past.fallback());
        EvalSet::new(&self.test, self.seen.iter().map(AsRef::as_ref).collect(), &self.trained[known])
            .with_fallback(fallback)
    }

    fn ranking(
        &self,
        device: &Device,
        blend: Option<&Blend>,
        proceed: &impl Fn(usize, usize) -> Result<()>,
    ) -> Result<impl FnMut(&[u32], &Csr, usize) -> Hits> {
        let eligible = if blend.is_some() { self.graph.listable() } else { self.graph.pairs.occupied_columns() };
        let (scorer, mut done, all) =
            (Scorer::new(device, self.graph.clone(), blend, &eligible)?, 0, self.test.occupied_rows().len());
        Ok(move |users: &[u32], excluded: &Csr, k| {
            proceed(done, all)?;
            done += users.len();
            // New users come last, and their lists are ignored, so any user can stand for them.
            let users: Vec<u32> = users.iter().map(|&user| user.min(self.model.users.len() as u32 - 1)).collect();
            scorer.top_k(Who::Users(&users), excluded, k)
        })
    }

    /// The same, writing a row of scores for every user to `out`.
    pub fn score_into(&self, device: &Device, ks: &[usize], out: &mut dyn Write, format: Format) -> Result<Evaluation> {
        let names: Vec<_> = ks.iter().flat_map(|k| UserScores::NAMES.map(|name| format!("{name}@{k}"))).collect();
        let (separator, json, mut row) = (format.separator(), format == Format::Jsonl, Vec::new());
        if !json {
            writeln!(out, "user{separator}{}", names.join(separator))?;
        }
        self.score_each(device, ks, |user, scores| {
            row.clear();
            row.extend_from_slice(if json { b"{\"user\": " } else { b"" });
            format.push_id(user, &mut row)?;
            for (name, score) in names.iter().zip(scores.iter().flat_map(|scores| scores.0)) {
                if json { write!(row, ", \"{name}\": {score:?}")? } else { write!(row, "{separator}{score:?}")? }
            }
            row.extend_from_slice(if json { b"}\n" } else { b"\n" });
            Ok(out.write_all(&row)?)
        })
    }
}

/// The index of each of `ids` among `known`, and the ids that are new, whose indices follow.
fn translate(ids: &Ids, known: &Ids) -> (Vec<u32>, Ids) {
    let mut new = Vec::new();
    let index = |id| {
        known.find(id).unwrap_or_else(|| {
            new.push(id);
            (known.len() + new.len() - 1) as u32
        })
    };
    (ids.iter().map(index).collect(), new.into_iter().collect())
}
