//! Lists of items for users, and for histories that the model never saw.

use crate::options::choice;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use bstr::{BStr, ByteSlice};

use super::lists::Eligible;
use super::{Found, List, named};
use crate::backend::Device;
use crate::backend::Hit;
use crate::data::Csr;
use crate::error::UnknownId;
use crate::metrics::Popular;
use crate::model::Model;
use crate::score::{Scorer, Who};

choice! {
    /// Which of a user's own items their list leaves out.
    #[derive(Default)]
    pub enum Exclude {
        /// Every item that the user has, in any split, and in rows that a filter dropped
        #[default]
        Known = "known",
        /// Training and validation items, as the test score does
        Train = "train",
        /// Nothing
        None = "none",
    }
}

impl Exclude {
    /// The pairs that are left out.
    pub(super) fn parts(self, model: &Model) -> Vec<&Csr> {
        match self {
            Self::Known => vec![&model.train, &model.valid, &model.test],
            Self::Train => vec![&model.train, &model.valid],
            Self::None => Vec::new(),
        }
    }
}

/// Recommends with one model. Build it once, and ask it from any number of threads.
///
/// An item without a training pair is never recommended, and a list is shorter than `k` if too few items are left.
pub struct Recommender {
    model: Arc<Model>,
    scorer: Scorer,
    trained_items: Vec<u32>,
    eligible: Eligible,
    exclude: Exclude,
    /// How many items of the history to name for each recommendation.
    reasons: usize,
    popular: OnceLock<Popular>,
    /// The model's seen pairs, among its own users and items.
    seen: OnceLock<Csr>,
}

impl Recommender {
    /// Recommends any item, on the CPU.
    pub fn new(model: impl Into<Arc<Model>>) -> Result<Self> {
        Self::on(&super::device::cpu()?, model, None)
    }

    /// Recommends on `device`, and with `only` no items but those, as [`Found::items`] gives them.
    pub fn on(device: &Device, model: impl Into<Arc<Model>>, only: Option<&Found<'_>>) -> Result<Self> {
        let model = model.into();
        let graph = model.graph();
        let trained_items = graph.pairs.occupied_columns();
        let allowed = |item: &u32| only.is_none_or(|only| only.indices.binary_search(item).is_ok());
        let eligible = trained_items.iter().copied().filter(allowed).collect();
        let eligible = Eligible::new(eligible)?;
        let scorer = Scorer::new(device, graph, model.blend.as_ref(), &eligible.items)?;
        let popular = OnceLock::new();
        Ok(Self {
            model,
            scorer,
            trained_items,
            eligible,
            exclude: Exclude::default(),
            reasons: 0,
            popular,
            seen: OnceLock::new(),
        })
    }

    /// The model that it recommends with.
    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    /// Sets what lists leave out; at first that is [`Exclude::Known`].
    pub fn excluding(self, exclude: Exclude) -> Self {
        Self { exclude, ..self }
    }

    /// Has each recommendation name up to `count` items of the history as its [reasons](List::because). If no part
    /// of the model's score is a sum over the history, lists are then errors that say so.
    pub fn explaining(self, count: usize) -> Self {
        Self { reasons: count, ..self }
    }

    /// The best `k` items for a user. An unknown id is an error, and a user without a training pair gets a
    /// [fallback](List::fallback).
    pub fn recommend(&self, user: impl AsRef<[u8]>, k: usize) -> Result<List<'_>> {
        self.ensure_users(&[&user])?;
        let index = self.find_user(user.as_ref());
        let id = self.model.users.get(index.unwrap_or_default());
        Ok(self.block(&[(id, index)], k)?.remove(0))
    }

    /// Fails, naming them, if any of these ids is not a user of the model.
    pub fn ensure_users(&self, users: &[impl AsRef<[u8]>]) -> Result<()> {
        let unknown = self.select(users, |index| index.is_none());
        ensure!(unknown.is_empty(), UnknownId(format!("the model has no user {}", named(&unknown))));
        Ok(())
    }

    /// Those of `users` who would get a [fallback](List::fallback): the unknown, and any without a training pair.
    pub fn fallbacks<'u>(&self, users: &'u [impl AsRef<[u8]>]) -> Vec<&'u BStr> {
        self.select(users, |index| self.with_embedding(index).is_none())
    }

    /// A list for each of `users`, in order, a block at a time. Some may be [`fallbacks`](Self::fallbacks).
    pub fn for_users<'s>(
        &'s self,
        users: &'s [impl AsRef<[u8]> + Sync],
        k: usize,
    ) -> impl Iterator<Item = Result<Vec<List<'s>>>> + Send {
        users.chunks(self.eligible.block(k)).map(move |users| {
            let users: Vec<_> = users.iter().map(|id| (id.as_ref(), self.find_user(id.as_ref()))).collect();
            self.block(&users, k)
        })
    }

    /// A list for every user with a training pair, a block at a time.
    pub fn for_all(&self, k: usize) -> impl Iterator<Item = Result<Vec<List<'_>>>> + Send {
        let mut users = self.trained().occupied_rows().into_iter().map(|user| (self.model.users.get(user), Some(user)));
        std::iter::from_fn(move || {
            let users: Vec<_> = users.by_ref().take(self.eligible.block(k)).collect();
            (!users.is_empty()).then(|| self.block(&users, k))
        })
    }

    /// The best `k` items for someone who has the items in `history`, and the ids in it that were of no use. The
    /// list leaves the history out, unless nothing is to be excluded. A history with no usable item is an error.
    pub fn for_history<'h>(&self, history: &'h [impl AsRef<[u8]>], k: usize) -> Result<(List<'_>, Vec<&'h BStr>)> {
        let model = &self.model;
        let Found { indices, unknown } = Found::among(&model.items, &self.trained_items, history);
        ensure!(!history.is_empty(), "the history is empty");
        ensure!(
            !indices.is_empty(),
            UnknownId(format!("the model was trained on no item of the history: {}", named(&unknown)))
        );

        let items = model.items.len();
        let history = Csr::from_parts(items, vec![0, indices.len() as u32], indices)?;
        let excluded = if self.exclude == Exclude::None { &Csr::empty(1, items) } else { &history };
        let (hits, reasons) = self.rank(Who::Histories(&history), excluded, k)?.next().unwrap_or_default();
        Ok((List { id: None, fallback: false, hits, reasons, names: &model.items }, unknown))
    }

    /// The hits of each of `who`, with their reasons.
    fn rank(&self, who: Who<'_>, excluded: &Csr, k: usize) -> Result<impl Iterator<Item = (Vec<Hit>, Vec<Vec<Hit>>)>> {
        let lists = self.eligible.rank(excluded.rows(), k, |k| self.scorer.top_k(who, excluded, k))?;
        let reasons = if self.reasons > 0 { self.scorer.explain(who, &lists, self.reasons)? } else { Vec::new() };
        Ok(lists.into_iter().zip(reasons.into_iter().chain(std::iter::repeat(Vec::new()))))
    }

    fn trained(&self) -> &Csr {
        &self.scorer.graph.pairs
    }

    fn find_user(&self, id: &[u8]) -> Option<u32> {
        self.model.users.find(id)
    }

    fn select<'u>(&self, users: &'u [impl AsRef<[u8]>], wanted: impl Fn(Option<u32>) -> bool) -> Vec<&'u BStr> {
        users.iter().map(|id| id.as_ref().as_bstr()).filter(|id| wanted(self.find_user(id))).collect()
    }

    fn with_embedding(&self, user: Option<u32>) -> Option<u32> {
        user.filter(|&user| !self.trained().row(user as usize).is_empty())
    }

    /// The lists of some users, each given as an id and its index.
    fn block<'u>(&'u self, users: &[(&'u [u8], Option<u32>)], k: usize) -> Result<Vec<List<'u>>> {
        let (model, mut parts) = (&self.model, self.exclude.parts(&self.model));
        let remembers = self.exclude == Exclude::Known && !model.seen.pairs.is_empty();
        parts.extend(remembers.then(|| self.seen.get_or_init(|| model.seen.among(&model.users, &model.items))));
        let ranked: Vec<u32> = users.iter().filter_map(|&(_, user)| self.with_embedding(user)).collect();
        let excluded = Csr::united_rows(&parts, &ranked);
        let mut ranked = self.rank(Who::Users(&ranked), &excluded, k)?;
        let list = |&(id, user): &(&'u [u8], _)| {
            let personal = self.with_embedding(user).and_then(|_| ranked.next());
            let fallback = personal.is_none();
            let popular = || {
                let mut own = Csr::united_rows(&parts, user.as_slice()).indices().to_vec();
                own.extend(if remembers { model.seen.items_of(id, &model.items) } else { Vec::new() });
                own.sort_unstable();
                (self.popular(&own, k), Vec::new())
            };
            let (hits, reasons) = personal.unwrap_or_else(popular);
            List { id: Some(id.as_bstr()), fallback, hits, reasons, names: &model.items }
        };
        Ok(users.iter().map(list).collect())
    }

    /// The `k` most popular of the eligible items, without the sorted ones in `own`.
    fn popular(&self, own: &[u32], k: usize) -> Vec<Hit> {
        let eligible = |_, item| self.eligible.items.binary_search(&item).is_ok();
        let popular = self.popular.get_or_init(|| match self.eligible.items.len() == self.trained_items.len() {
            true => Popular::new(self.trained()),
            false => Popular::new(&self.trained().filtered(eligible)),
        });
        popular.without(own).take(k).collect()
    }
}
