//! EASE (Steck, 2019): a ridge regression of each of the most active items on the others.

use anyhow::Result;
use rayon::prelude::*;

use super::walk::Walk;
use super::{Source, Term, Wanted, Work};
use crate::backend::Hit;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::invert::{SIDE, invert};
use crate::random;
use crate::score::EmbeddedGraph;
use crate::score::graph::Query;
use crate::score::past::flushed;
use crate::score::ranker::sums::highest;
use crate::score::ranker::table::Table;

/// The items in the regression on all pairs, and in that on pairs that fade with age.
const HEADS: [usize; 2] = [4032, 1984];
/// The half-life of those, in periods.
const HALF_LIFE: f32 = 4.0;
/// The penalty, over the root of the mean degree of those items.
const PENALTY: f32 = 20.0;
const LINKS: usize = 512;
const PROPOSED: usize = 64;

pub fn bytes(items: usize) -> usize {
    let head = items.min(HEADS[0]).next_multiple_of(SIDE);
    4 * head * head + 32 * head * LINKS
}

/// The largest coefficients, from each item to the others. `strength` is a factor of the penalty.
pub fn table(graph: &EmbeddedGraph, fades: bool, strength: f32) -> Result<Table> {
    let (past, items) = (&*graph.past, graph.pairs.columns());
    let pairs = Table::build([graph.pairs.rows(), items], |user, sums| {
        for event in past.events(user as usize).iter().rev().filter(|event| event.weight > 0.0) {
            let weight = if fades { flushed((-past.age(event.time) / HALF_LIFE).exp2()) } else { 1.0 };
            sums.add((sums.at(event.item) == [0.0]).then_some((event.item, weight)), [1.0]);
        }
        sums.iter().filter(|it| it.1[0] > 0.0).map(|(item, [weight])| Hit::new(item, weight)).collect()
    })?;
    let mut masses = vec![0.0; items];
    pairs
        .pattern
        .indices()
        .iter()
        .zip(&pairs.weights)
        .for_each(|(&item, weight)| masses[item as usize] += weight * weight);
    // The draw breaks ties, which the order of the items must not.
    let drawn = (0..).zip(&masses).map(|(item, mass)| (item, mass * (1.0 + 1e-3 * random::unit(0, item))));
    let mut head = highest(drawn, HEADS[usize::from(fades)]);
    head.sort_unstable_by(|a, b| b.cmp(a));
    let mut places = vec![None; items];
    head.iter().zip(0..).for_each(|(hit, place)| places[hit.item() as usize] = Some(place));
    let size = head.len().next_multiple_of(SIDE);
    let pairs = Table::build([graph.pairs.rows(), size], |user, _| {
        pairs.row(user).filter_map(|(item, weight)| Some(Hit::new(places[item as usize]?, weight))).collect()
    })?;

    let mean = head.iter().map(|hit| hit.score()).sum::<f32>() / head.len().max(1) as f32;
    let (penalty, users) = (strength * PENALTY * mean.max(1.0).sqrt(), pairs.pattern.transposed());
    let mut matrix = vec![0.0; size * size];
    matrix.par_chunks_mut(size.max(1)).zip(0..size as u32).for_each(|(row, place)| {
        for &user in users.row(place as usize) {
            let own = pairs.get(user, place);
            let reach = (place + 1).next_multiple_of(SIDE as u32);
            pairs
                .row(user)
                .take_while(|it| it.0 < reach)
                .for_each(|(other, weight)| row[other as usize] += own * weight);
        }
        row[place as usize] += penalty;
    });
    invert(&Cpu::new()?, &mut matrix, size)?;
    let factors: Vec<f32> = (0..head.len()).map(|place| -matrix[place * size + place].recip()).collect();
    Table::build([items; 2], |item, _| {
        let Some(place) = places[item as usize] else { return Vec::new() };
        let coefficient = |other: u32| {
            f32::from(other != place) * matrix[place as usize * size + other as usize] * factors[other as usize]
        };
        let largest = highest((0..head.len() as u32).map(|other| (other, coefficient(other).abs())), LINKS);
        largest.iter().map(|hit| Hit::new(head[hit.item() as usize].item(), coefficient(hit.item()))).collect()
    })
}

pub struct Ease(Walk);

impl Ease {
    pub fn new(graph: &EmbeddedGraph, name: &'static str) -> Self {
        Self(Walk::new(graph, name))
    }

    fn views(&self) -> std::ops::Range<usize> {
        0..self.0.views.min(3)
    }
}

impl Source for Ease {
    fn name(&self) -> &'static str {
        "item regression"
    }

    fn terms(&self) -> Vec<Term> {
        let mut terms = Term::in_views(self.0.name, [0.2, 0.1, 0.0, 0.0], self.views());
        terms.push(Term::new(&format!("{} head", self.0.name), 0.0, None));
        terms
    }

    fn prepare(&self, query: &Query, work: &mut Work) {
        self.0.start(query, 0, work);
    }

    fn propose(&self, _: &Query, work: &Work, wanted: &Wanted<'_>, candidates: &mut Vec<u32>) {
        self.0.propose(work, 0..self.0.views.min(2), PROPOSED, wanted, candidates);
    }

    fn describe(&self, _: &Query, work: &mut Work, items: &[u32], values: &mut Vec<f32>) {
        for view in self.views() {
            let first = values.len();
            values.extend(items.iter().map(|&item| work.views.at(item)[view]));
            let scale = 4.0 * work.scale(view, &values[first..]);
            values[first..]
                .iter_mut()
                .for_each(|value| *value = ((1.0 + scale * value.abs()).sqrt() - 1.0).copysign(*value));
        }
        let pattern = &self.0.table().pattern;
        values.extend(items.iter().map(|&item| f32::from(!pattern.row(item as usize).is_empty())));
    }

    fn affinities(&self, history: &[u32], item: u32) -> Vec<f32> {
        history.iter().map(|&own| self.0.table().get(own, item).max(0.0)).collect()
    }
}
