//! How pairs are spread over users and items.

use std::ops::Range;

use super::Dataset;

/// The number of pairs that each user, or each item, has in all parts together.
#[derive(Clone, Debug)]
pub struct Degrees {
    sorted: Vec<u32>,
    heaviest: Vec<(u32, usize)>,
}

impl Degrees {
    fn new(mut sorted: Vec<u32>) -> Self {
        let mut heaviest = Vec::new();
        for (index, &degree) in (0..).zip(&sorted) {
            heaviest.insert(heaviest.partition_point(|&(_, other)| other >= degree as usize), (index, degree as usize));
            heaviest.truncate(5);
        }
        sorted.sort_unstable();
        Self { sorted, heaviest }
    }

    /// The indices of the five with the most pairs, and their degrees.
    pub fn heaviest(&self) -> &[(u32, usize)] {
        &self.heaviest
    }

    /// The mean degree.
    pub fn mean(&self) -> f64 {
        self.sorted.iter().map(|&degree| f64::from(degree)).sum::<f64>() / self.sorted.len().max(1) as f64
    }

    /// The least degree that `share` (from 0 to 1) of them do not exceed.
    pub fn quantile(&self, share: f64) -> usize {
        let rank = (share.min(1.0) * self.sorted.len() as f64).ceil() as usize;
        self.sorted.get(rank.saturating_sub(1)).map_or(0, |&degree| degree as usize)
    }

    /// How many have a degree in `range`.
    pub fn count(&self, range: Range<usize>) -> usize {
        let below = |bound| self.sorted.partition_point(|&degree| (degree as usize) < bound);
        below(range.end).saturating_sub(below(range.start))
    }
}

impl Dataset {
    /// How many items the users have.
    pub fn user_degrees(&self) -> Degrees {
        let degree = |user| self.parts().iter().map(|part| part.row(user).len() as u32).sum();
        Degrees::new((0..self.users.len()).map(degree).collect())
    }

    /// How many users the items have.
    pub fn item_degrees(&self) -> Degrees {
        let counts = self.parts().map(|part| part.column_counts());
        Degrees::new((0..self.items.len()).map(|item| counts.iter().map(|part| part[item]).sum()).collect())
    }
}
