//! What the reranker knows of an item, whoever the user is. An item's traits are worked out when first needed.

use std::sync::OnceLock;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::SHORTLIST;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::likeness::{Columns, Directions};
use crate::data::Csr;
use crate::rank::Basis;
use crate::rank::basis::{dot, length};
use crate::rank::blend::Blender;
use crate::rank::resident::{NotFinite, in_range};

/// The traits of one item.
pub const TRAITS: usize = 6;
/// An item's crowding is measured against at most this many others, so that the cost stays linear in the items.
const MOST_OTHERS: usize = 1 << 16;

/// The traits of a model's items.
pub struct Traits {
    pub cpu: Cpu,
    known: Vec<OnceLock<[f32; TRAITS]>>,
    by_item: Csr,
    user_lengths: Vec<f32>,
    item_lengths: Vec<f32>,
    /// Every `stride`-th item with a training pair.
    others: Vec<u32>,
    stride: usize,
}

impl Traits {
    pub fn new(basis: &Basis<'_>, blender: &Blender) -> Result<Self> {
        ensure!(basis.dim() > 0, "the model has no vectors for its reranker");
        ensure!(in_range(basis.users), NotFinite);
        let trained = basis.trained.occupied_columns();
        let stride = trained.len().div_ceil(MOST_OTHERS).max(1);
        Ok(Self {
            cpu: Cpu::new()?,
            known: vec![OnceLock::new(); basis.trained.columns()],
            by_item: basis.trained.transposed(),
            user_lengths: basis.users.par_chunks(basis.dim()).map(length).collect(),
            item_lengths: blender.lengths.clone(),
            others: trained.into_iter().step_by(stride).collect(),
            stride,
        })
    }

    pub fn directions<'a>(&'a self, basis: &Basis<'a>) -> Directions<'a> {
        Directions { dim: basis.dim(), vectors: basis.items, lengths: &self.item_lengths }
    }

    /// The traits of an item that has been [prepared](Self::prepare).
    pub fn of(&self, item: u32) -> &[f32; TRAITS] {
        self.known[item as usize].get().expect("the item was prepared")
    }

    /// Works out the traits of those of `items` that lack them.
    pub fn prepare(&self, basis: &Basis<'_>, items: impl Iterator<Item = u32>) {
        let mut listed = vec![false; self.known.len()];
        let is_new = |&item: &u32| !std::mem::replace(&mut listed[item as usize], true);
        let lacking: Vec<u32> =
            items.filter(is_new).filter(|&item| self.known[item as usize].get().is_none()).collect();
        lacking.par_chunks(SHORTLIST).for_each(|items| {
            let columns = Columns::new(self.directions(basis), items);
            let likeness = columns.compare(&self.cpu, &self.others, &vec![[]; self.others.len()]);
            for (&item, crowd) in items.iter().zip(likeness.masses[1]) {
                self.known[item as usize].get_or_init(|| self.measure(basis, item as usize, crowd));
            }
        });
    }

    fn measure(&self, basis: &Basis<'_>, item: usize, crowd: f32) -> [f32; TRAITS] {
        let (dim, users, own_length) = (basis.dim(), self.by_item.row(item), self.item_lengths[item]);
        let (degree, mut centre, mut activity) = (users.len().max(1) as f32, vec![0.0; dim], 0.0);
        for user in users.iter().map(|&user| user as usize) {
            let factor = self.user_lengths[user].recip() / degree;
            centre.iter_mut().zip(&basis.users[user * dim..]).for_each(|(sum, value)| *sum += factor * value);
            activity += (basis.trained.row(user).len() as f32).ln() / degree;
        }
        let fit = dot(&centre, &basis.items[item * dim..][..dim]) / own_length;
        [degree.ln(), own_length.ln(), fit, length(&centre), activity, (crowd * self.stride as f32).ln_1p()]
    }
}
