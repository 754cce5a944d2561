//! Lists of items for users, and for histories that the model never saw.

use crate::options::choice;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use bstr::{BStr, ByteSlice};

use super::lists::Eligible;
use super::{Found, List, named};
use crate::backend::Device;
use crate::backend::Hit;
use crate::data::{Csr, Event, Events, Histories};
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
    /// This, or nothing for a model that lists repeats.
    pub(super) fn unless_repeats(self, model: &Model) -> Self {
        if model.evidence.rules.repeats { Self::None } else { self }
    }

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
/// An item with neither a pair nor tags is never recommended, and a list is shorter than `k` if too few items are left.
pub struct Recommender {
    model: Arc<Model>,
    scorer: Scorer,
    listable: Vec<u32>,
    eligible: Eligible,
    exclude: Exclude,
    /// How many items of the history to name for each recommendation.
    reasons: usize,
    popular: OnceLock<Popular>,
}

/// Someone whom a list is for.
#[derive(Clone, Copy)]
struct Asker<'a> {
    id: &'a [u8],
    user: Option<u32>,
    /// The histories that add to what the model has of them, and their row there.
    added: Option<(&'a Histories, usize)>,
}

impl Asker<'_> {
    fn events(&self) -> &[Event] {
        self.added.map_or(&[], |(histories, row)| histories.events.of(row))
    }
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
        let listable = graph.listable();
        let eligible = Eligible::new(&listable, only)?;
        let scorer = Scorer::new(device, graph, model.blend.as_ref(), &eligible.items)?;
        let exclude = Exclude::default().unless_repeats(&model);
        Ok(Self { model, scorer, listable, eligible, exclude, reasons: 0, popular: OnceLock::new() })
    }

    /// The model that it recommends with.
    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    /// Sets what lists leave out; at first that is [`Exclude::Known`], or nothing if the model lists repeats.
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
        Ok(self.block(&[Asker { id, user: index, added: None }], k)?.remove(0))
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
            let users: Vec<_> = users.iter().map(|id| self.asker(id.as_ref())).collect();
            self.block(&users, k)
        })
    }

    /// A list for every user with a training pair, a block at a time.
    pub fn for_all(&self, k: usize) -> impl Iterator<Item = Result<Vec<List<'_>>>> + Send {
        let mut users = self.trained().occupied_rows().into_iter().map(|user| Asker {
            id: self.model.users.get(user),
            user: Some(user),
            added: None,
        });
        std::iter::from_fn(move || {
            let users: Vec<_> = users.by_ref().take(self.eligible.block(k)).collect();
            (!users.is_empty()).then(|| self.block(&users, k))
        })
    }

    /// A list for each user of `histories`, a block at a time. For a user of the model, the rows add to what it has.
    pub fn for_histories<'s>(
        &'s self,
        histories: &'s Histories,
        k: usize,
    ) -> impl Iterator<Item = Result<Vec<List<'s>>>> + Send {
        let (count, block) = (histories.users.len(), self.eligible.block(k));
        (0..count).step_by(block).map(move |first| {
            let asker =
                |row: usize| Asker { added: Some((histories, row)), ..self.asker(histories.users.get(row as u32)) };
            self.block(&Vec::from_iter((first..count.min(first + block)).map(asker)), k)
        })
    }

    /// The best `k` items for someone who has the items in `history`, and the ids in it that were of no use. The
    /// list leaves the history out, unless nothing is to be excluded. A history with no usable item is an error.
    pub fn for_history<'h>(&self, history: &'h [impl AsRef<[u8]>], k: usize) -> Result<(List<'_>, Vec<&'h BStr>)> {
        let model = &self.model;
        let Found { indices, unknown } = Found::among(&model.items, &self.listable, history);
        ensure!(!history.is_empty(), "the history is empty");
        ensure!(
            !indices.is_empty(),
            UnknownId(format!("the model was trained on no item of the history: {}", named(&unknown)))
        );

        let items = model.items.len();
        let events = Events::new(1, indices.iter().map(|&item| (0, Event::plain(item))));
        let history = Csr::from_parts(items, vec![0, indices.len() as u32], indices)?;
        let excluded = if self.exclude == Exclude::None { &Csr::empty(1, items) } else { &history };
        let (hits, reasons) = self.rank(Who::Histories(&events, &[None]), excluded, k)?.next().unwrap_or_default();
        Ok((List { id: None, fallback: false, hits, reasons, model }, unknown))
    }

    /// The hits of each of `who`, with their reasons.
    fn rank(&self, who: Who<'_>, excluded: &Csr, k: usize) -> Result<impl Iterator<Item = (Vec<Hit>, Vec<Vec<Hit>>)>> {
        let mut reasons = Vec::new();
        let lists = self.eligible.rank(excluded.rows(), k, |k| {
            self.scorer.explained(who, excluded, k, self.reasons).map(|(hits, found)| {
                reasons = found;
                hits
            })
        })?;
        reasons.iter_mut().for_each(|reasons| reasons.truncate(k));
        Ok(lists.into_iter().zip(reasons.into_iter().chain(std::iter::repeat(Vec::new()))))
    }

    pub(crate) fn past(&self) -> &crate::score::Past {
        &self.scorer.graph.past
    }

    fn trained(&self) -> &Csr {
        &self.scorer.graph.past.pairs
    }

    fn asker<'a>(&self, id: &'a [u8]) -> Asker<'a> {
        Asker { id, user: self.find_user(id), added: None }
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

    /// The items that someone's list leaves out, in no order.
    fn left_out(&self, asker: &Asker<'_>) -> Vec<u32> {
        let (model, parts) = (&*self.model, self.exclude.parts(&self.model));
        let mut items: Vec<u32> = asker
            .user
            .iter()
            .flat_map(|&user| parts.iter().flat_map(move |part| part.row(user as usize)))
            .copied()
            .collect();
        items.extend(asker.events().iter().filter(|_| self.exclude != Exclude::None).map(|event| event.item));
        let seen = asker.added.map(|(histories, _)| &histories.seen).into_iter().chain([&model.seen]);
        items.extend(
            seen.filter(|_| self.exclude == Exclude::Known).flat_map(|seen| seen.items_of(asker.id, &model.items)),
        );
        items
    }

    fn block<'u>(&'u self, askers: &[Asker<'u>], k: usize) -> Result<Vec<List<'u>>> {
        let is_personal = |asker: &Asker<'_>| {
            self.with_embedding(asker.user).is_some() || asker.events().iter().any(|event| event.weight > 0.0)
        };
        let ranked: Vec<_> = askers.iter().filter(|asker| is_personal(asker)).collect();
        let left_out: Vec<_> = (0..)
            .zip(&ranked)
            .flat_map(|(row, asker)| self.left_out(asker).into_iter().map(move |item| (row, item)))
            .collect();
        let excluded = Csr::from_pairs(ranked.len(), self.model.items.len(), left_out.into_iter());
        let users: Vec<_> = ranked.iter().map(|asker| asker.user).collect();
        let events = Events::new(
            ranked.len(),
            (0..).zip(&ranked).flat_map(|(row, asker)| asker.events().iter().map(move |&event| (row, event))),
        );
        let known: Vec<u32> = users.iter().flatten().copied().collect();
        let who = if events.all().is_empty() { Who::Users(&known) } else { Who::Histories(&events, &users) };
        let mut ranked = self.rank(who, &excluded, k)?;
        let list = |asker: &Asker<'u>| {
            let personal = is_personal(asker).then(|| ranked.next()).flatten();
            let fallback = personal.is_none();
            let (hits, reasons) = personal.unwrap_or_else(|| (self.fallback(self.left_out(asker), k), Vec::new()));
            List { id: Some(asker.id.as_bstr()), fallback, hits, reasons, model: &self.model }
        };
        Ok(askers.iter().map(list).collect())
    }

    /// The first `k` of the eligible items that trend, without those in `own`.
    fn fallback(&self, mut own: Vec<u32>, k: usize) -> Vec<Hit> {
        own.sort_unstable();
        let eligible = |item| self.eligible.items.binary_search(&item).is_ok();
        self.popular.get_or_init(|| self.scorer.graph.past.fallback().among(eligible)).without(&own).take(k).collect()
    }
}
