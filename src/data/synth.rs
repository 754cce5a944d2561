//! Generated data with skewed degrees and planted structure.
//!
//! Items fall into clusters. Each user takes most items from a home cluster, some from a nearby one and a few from
//! anywhere, always favouring the popular. Until the last step an item is known by its *place*: the cluster is the
//! place modulo the number of clusters, and lower places are more popular. The arithmetic uses no function that
//! rounds differently from one platform to another.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::Csr;
use super::csr::par_blocks;
use super::recorder::check_size;
use crate::memory::ensure_room;
use crate::random::{below, bits, derive, shuffled};

/// The shape of a generated data set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Synth {
    /// The number of users. Each gets at least one pair.
    pub users: usize,
    /// The number of items. Each gets at least one pair, if there are that many pairs.
    pub items: usize,
    /// The exact number of distinct pairs.
    pub pairs: usize,
    /// The seed. The result does not depend on the number of threads.
    pub seed: u64,
}

impl Synth {
    /// The data behind `demo`.
    pub const DEMO: Self = Self { users: 2000, items: 1500, pairs: 60_000, seed: 0 };

    /// Checks that data of this shape can exist, and is within the limits.
    pub fn check(&self) -> Result<()> {
        let Self { users, items, pairs, .. } = *self;
        check_size(users, items, pairs)?;
        ensure!(users > 0 && items > 0, "there must be at least one user and one item");
        ensure!(pairs >= users, "{pairs} pairs are too few to give each of {users} users one");
        let most = users.saturating_mul(items);
        ensure!(pairs <= most, "{users} users and {items} items make at most {most} distinct pairs, not {pairs}");
        Ok(())
    }

    /// Makes the users x items matrix.
    pub fn generate(&self) -> Result<Csr> {
        self.check()?;
        let Self { users, items, pairs, seed } = *self;
        let need = 4 * pairs + 24 * users + (16 + rayon::current_num_threads()) * items;
        ensure_room("generating them", need as u64, "ask for fewer pairs, users or items")?;
        let offsets = self.offsets(derive(seed, 0));
        let clusters = (items / (3 * pairs / users).max(40)).max(items.min(4)) as u32;
        let mut places = vec![0; pairs];
        par_blocks(&offsets, &mut places).for_each_init(
            || vec![false; items],
            |taken, block| {
                block.for_each(|(user, row)| choose(derive(derive(seed, 1), user as u64), clusters, taken, row))
            },
        );
        place_unchosen(&offsets, &mut places, items, clusters as usize);

        let item_at: Vec<u32> =
            (0..items as u32).into_par_iter().map(|place| shuffled(derive(seed, 2), place, items as u32)).collect();
        par_blocks(&offsets, &mut places).flatten_iter().for_each(|(_, row)| {
            row.iter_mut().for_each(|place| *place = item_at[*place as usize]);
            row.sort_unstable();
        });
        Csr::from_parts(items, offsets, places)
    }

    /// Row offsets for degrees that follow a log-logistic law and add up to `pairs`.
    fn offsets(&self, key: u64) -> Vec<u32> {
        let weight = |user| {
            let quantile = (f64::from(bits(key, user)) + 0.5) / TWO_TO_32 * 0.998;
            let root = (quantile / (1.0 - quantile)).sqrt();
            root * root.sqrt().sqrt()
        };
        let weights: Vec<f64> = (0..self.users as u32).into_par_iter().map(weight).collect();
        let cap = (self.items / 4).max(2 * self.pairs.div_ceil(self.users)).min(self.items) as u32;
        let degree = |weight: f64, scale: f64| ((weight * scale) as u32).clamp(1, cap);
        let total = |scale| weights.par_iter().map(|&weight| degree(weight, scale) as usize).sum::<usize>();

        // At `low` every degree is 1, and at `high` every degree is the cap.
        let (mut low, mut high) = (1e-3f64, 1e16);
        for _ in 0..32 {
            let middle = (low * high).sqrt();
            if total(middle) <= self.pairs { low = middle } else { high = middle }
        }
        let mut spare = (self.pairs - total(low)) as u32;
        let ends = weights.iter().scan(0, |end, &weight| {
            let extra = spare.min(degree(weight, high) - degree(weight, low));
            spare -= extra;
            *end += degree(weight, low) + extra;
            Some(*end)
        });
        std::iter::once(0).chain(ends).collect()
    }
}

const TWO_TO_32: f64 = (1u64 << 32) as f64;

/// Fills one user's `row` with distinct places. `taken` has an entry for each item, all false before and after.
fn choose(key: u64, clusters: u32, taken: &mut [bool], row: &mut [u32]) {
    let items = taken.len() as u32;
    let home = below(key, 0, clusters);
    let nearby = (home + 1 + below(key, 1, 4)) % clusters;
    let (which, how_popular) = (derive(key, 0), derive(key, 1));
    let draw = |attempt| {
        let uniform = f64::from(bits(how_popular, attempt)) / TWO_TO_32;
        let skewed = uniform * uniform;
        let within =
            |cluster: u32| cluster + clusters * (skewed * f64::from((items - cluster).div_ceil(clusters))) as u32;
        match below(which, attempt, 100) {
            0..60 => within(home),
            60..85 => within(nearby),
            _ => (skewed * uniform.sqrt() * f64::from(items)) as u32,
        }
    };
    // Draws would take too long to find the last free items of a nearly full row, so a sweep follows them.
    let start = below(key, 2, items);
    let candidates = (0..8 * (row.len() as u32 + 1)).map(draw).chain(start..items).chain(0..start);
    let fresh = candidates.filter(|&place| !std::mem::replace(&mut taken[place as usize], true));
    row.iter_mut().zip(fresh).for_each(|(slot, place)| *slot = place);
    row.iter().for_each(|&place| taken[place as usize] = false);
}

/// Gives each item that nobody chose one pair of an item that has several: within its cluster and at most one from
/// each user if that can be done, and from anywhere otherwise.
fn place_unchosen(offsets: &[u32], places: &mut [u32], items: usize, clusters: usize) {
    let mut counts = vec![0u32; items];
    places.iter().for_each(|&place| counts[place as usize] += 1);
    let mut unchosen = vec![Vec::new(); clusters];
    (0..items).filter(|&place| counts[place] == 0).for_each(|place| unchosen[place % clusters].push(place as u32));
    let mut swap = |place: &mut u32, waiting: &mut Vec<u32>| {
        let count = &mut counts[*place as usize];
        let Some(new) = waiting.pop_if(|_| *count > 1) else { return false };
        *count -= 1;
        *place = new;
        true
    };
    for ends in offsets.windows(2) {
        for place in &mut places[ends[0] as usize..ends[1] as usize] {
            if swap(place, &mut unchosen[*place as usize % clusters]) {
                break;
            }
        }
    }
    let mut rest = unchosen.concat();
    for place in places {
        swap(place, &mut rest);
    }
}
