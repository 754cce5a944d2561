//! What the reranker sees of each item on a shortlist. Model files depend on these signals and their order.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::Result;

use super::SHORTLIST;
use super::traits::{TRAITS, Traits};
use crate::backend::Hit;
use crate::backend::cpu::likeness::{Columns, Likeness};
use crate::data::Csr;
use crate::rank::basis::{Basis, Who, dot, length};

/// An item's profile is its traits, and its cosines with the user's vector and the history's.
const PROFILE: usize = TRAITS + 2;
pub const SIGNALS: usize = 47;
/// The places on a shortlist whose mean score the others are measured from.
const TOP: usize = 20;

/// Signals that belong together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalGroup {
    /// The item's score, place and profile.
    Item,
    /// Those that are the same for a whole shortlist.
    User,
    /// The item's likeness to the history's items.
    History,
    /// Its likeness to the rest of the shortlist.
    Shortlist,
}

impl SignalGroup {
    pub(super) fn rows(self) -> Range<usize> {
        match self {
            Self::Item => 0..11,
            Self::User => 11..21,
            Self::History => 21..33,
            Self::Shortlist => 33..SIGNALS,
        }
    }
}

/// The blend's best items outside each of some histories.
#[derive(Default)]
pub struct Shortlists {
    /// [`SHORTLIST`] for each.
    pub hits: Vec<Hit>,
    /// The factor of each one's graph terms.
    pub scales: Vec<f32>,
}

impl Shortlists {
    pub fn list(&self, query: usize) -> &[Hit] {
        Hit::filled(&self.hits[query * SHORTLIST..][..SHORTLIST])
    }
}

/// All that the signals of some shortlists are made from.
pub struct Signals<'a> {
    basis: &'a Basis<'a>,
    traits: &'a Traits,
    shortlists: &'a Shortlists,
    histories: Cow<'a, Csr>,
    /// The users' vectors, and the histories'.
    vectors: [Vec<f32>; 2],
}

impl<'a> Signals<'a> {
    pub fn new(basis: &'a Basis<'a>, traits: &'a Traits, who: Who<'a>, shortlists: &'a Shortlists) -> Result<Self> {
        let histories = basis.histories(who);
        let listed = shortlists.hits.iter().filter(|hit| !hit.is_empty()).map(|hit| hit.item());
        traits.prepare(basis, listed.chain(histories.indices().iter().copied()));
        let vectors = [basis.vectors(who)?, basis.history_vectors(&histories)];
        Ok(Self { basis, traits, shortlists, histories, vectors })
    }

    /// A row of [`SHORTLIST`] values for each signal of one query. Places beyond its list hold zero.
    pub fn of(&self, query: usize) -> Vec<f32> {
        let (hits, history) = (self.shortlists.list(query), self.histories.row(query));
        let items: Vec<u32> = hits.iter().map(|hit| hit.item()).collect();
        let (own, had) = (self.profiles(query, &items), self.profiles(query, history));
        let (columns, cpu) = (Columns::new(self.traits.directions(self.basis), &items), &self.traits.cpu);
        let mut rows = Rows { values: Vec::with_capacity((SIGNALS + 1) * SHORTLIST), places: items.len() };

        let top = hits.iter().take(TOP).map(|hit| hit.score()).sum::<f32>() / hits.len().min(TOP) as f32;
        rows.push(|place| hits[place].score());
        rows.push(|place| hits[place].score() - top);
        rows.push(|place| (place as f32 + 1.0).ln());
        (0..PROFILE).for_each(|part| rows.push(|place| own[place][part]));

        let count = history.len().max(1) as f32;
        let means = (0..PROFILE).map(|part| had.iter().map(|profile| profile[part]).sum::<f32>() / count);
        for value in [count.ln(), self.shortlists.scales[query].ln_1p()].into_iter().chain(means) {
            rows.push(|_| value);
        }

        rows.push_likeness(&columns.compare(cpu, history, &had), history.len(), PROFILE);
        let to_history = &rows.values[(SignalGroup::History.rows().start + 1) * SHORTLIST..];
        let extended = |(place, profile): (usize, &[f32; PROFILE])| {
            let mut values = [0.0; PROFILE + 4];
            values[..PROFILE].copy_from_slice(profile);
            (values[PROFILE], values[PROFILE + 1]) = (hits[place].score() - top, to_history[place]);
            values
        };
        let values: Vec<_> = own.iter().enumerate().map(extended).collect();
        rows.push_likeness(&columns.compare(cpu, &items, &values), items.len(), PROFILE + 2);
        assert_eq!(rows.values.len(), SIGNALS * SHORTLIST);
        rows.values
    }

    fn profiles(&self, query: usize, items: &[u32]) -> Vec<[f32; PROFILE]> {
        let (dim, directions) = (self.basis.dim(), self.traits.directions(self.basis));
        let vectors = self.vectors.each_ref().map(|all| &all[query * dim..][..dim]).map(|own| (own, length(own)));
        let profile = |&item: &u32| {
            let (vector, norm) = (&self.basis.items[item as usize * dim..][..dim], directions.lengths[item as usize]);
            let mut profile = [0.0; PROFILE];
            profile[..TRAITS].copy_from_slice(self.traits.of(item));
            profile[TRAITS..].copy_from_slice(&vectors.map(|(own, length)| dot(own, vector) / length / norm));
            profile
        };
        items.iter().map(profile).collect()
    }
}

/// Signals in the making.
struct Rows {
    values: Vec<f32>,
    places: usize,
}

impl Rows {
    fn push(&mut self, value: impl Fn(usize) -> f32) {
        let end = self.values.len() + SHORTLIST;
        self.values.extend((0..self.places).map(value));
        self.values.resize(end, 0.0);
    }

    /// The logarithms of the mean masses, the nearest cosine, and the weighted means of the first `values` values.
    fn push_likeness(&mut self, likeness: &Likeness, others: usize, values: usize) {
        // No mass of one item is smaller than e⁻⁴⁰, so this stands in only where there are no others.
        let masses = likeness.masses.map(|masses| masses.map(|mass| mass.max(1e-18)));
        masses.iter().for_each(|masses| self.push(|place| (masses[place] / others.max(1) as f32).ln()));
        self.push(|place| likeness.nearest[place]);
        likeness.sums.chunks(SHORTLIST).take(values).for_each(|sums| self.push(|place| sums[place] / masses[1][place]));
    }
}
