//! Sums over a few of many places.

use crate::backend::Hit;

/// `N` sums at each place. Clearing and listing cost only as much as the places that were added to.
#[derive(Default)]
pub struct Sums<const N: usize> {
    values: Vec<[f32; N]>,
    marks: Vec<bool>,
    /// The places that are marked, and room for one more.
    touched: Vec<u32>,
    count: usize,
    /// Whether places that are not marked may have sums too.
    unlisted: bool,
}

impl<const N: usize> Sums<N> {
    /// Makes it this many zeros.
    pub fn reset(&mut self, places: usize) {
        if self.values.len() != places {
            (self.values, self.marks, self.touched) =
                (vec![[0.0; N]; places], vec![false; places], vec![0; places + 1]);
        } else {
            for &place in &self.touched[..self.count] {
                (self.values[place as usize], self.marks[place as usize]) = ([0.0; N], false);
            }
        }
        if std::mem::take(&mut self.unlisted) {
            self.values.fill([0.0; N]);
        }
        self.count = 0;
    }

    /// As [`add`](Self::add) and quicker, for sums that only [`at`](Self::at) will read. The next reset clears all places.
    #[inline]
    pub fn add_unlisted(&mut self, weights: impl IntoIterator<Item = (u32, f32)>, factors: [f32; N]) {
        let values = &mut self.values[..];
        for (place, weight) in weights {
            let sums = &mut values[place as usize];
            *sums = std::array::from_fn(|n| sums[n] + weight * factors[n]);
        }
        self.unlisted = true;
    }

    /// Adds `factors` times each weight at its place.
    #[inline]
    pub fn add(&mut self, weights: impl IntoIterator<Item = (u32, f32)>, factors: [f32; N]) {
        let (values, mut count) = (&mut self.values[..], self.count);
        let (marks, touched) = (&mut self.marks[..values.len()], &mut self.touched[..]);
        for (place, weight) in weights {
            let sums = &mut values[place as usize];
            *sums = std::array::from_fn(|n| sums[n] + weight * factors[n]);
            touched[count] = place;
            count += usize::from(!std::mem::replace(&mut marks[place as usize], true));
        }
        self.count = count;
    }

    #[inline]
    pub fn at(&self, place: u32) -> [f32; N] {
        self.values[place as usize]
    }

    /// The places that were added to, with their sums.
    pub fn iter(&self) -> impl Iterator<Item = (u32, [f32; N])> {
        self.touched[..self.count].iter().map(|&place| (place, self.at(place)))
    }

    /// Replaces the sums at those places.
    pub fn change(&mut self, new: impl Fn(u32, [f32; N]) -> [f32; N]) {
        for &place in &self.touched[..self.count] {
            self.values[place as usize] = new(place, self.values[place as usize]);
        }
    }

    /// The `count` places with the highest `score` above zero, in no order.
    pub fn best(&self, count: usize, score: impl Fn(u32, [f32; N]) -> f32) -> Vec<Hit> {
        highest(self.iter().map(|(place, sums)| (place, score(place, sums))), count)
    }
}

/// The `count` highest scores above zero, in no order.
pub fn highest(scores: impl Iterator<Item = (u32, f32)>, count: usize) -> Vec<Hit> {
    let (mut hits, mut kept, mut floor) = (vec![Hit::default(); 3 * count + 1], 0, f32::MIN_POSITIVE);
    for (place, score) in scores {
        hits[kept] = Hit::new(place, score);
        kept += usize::from(score >= floor);
        if kept == hits.len() {
            (floor, kept) = (hits.select_nth_unstable_by(count, |a, b| b.cmp(a)).1.score(), count);
        }
    }
    if kept > count {
        hits[..kept].select_nth_unstable_by(count, |a, b| b.cmp(a));
    }
    hits.truncate(kept.min(count));
    hits
}
