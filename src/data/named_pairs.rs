//! Pairs that carry their own ids.

use anyhow::Result;

use super::recorder::Recorder;
use super::{Csr, Ids};

/// Pairs among users and items that a data set or a model need not know.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedPairs {
    /// The ids of the rows.
    pub users: Ids,
    /// The ids of the columns.
    pub items: Ids,
    /// The pairs.
    pub pairs: Csr,
}

impl Default for NamedPairs {
    fn default() -> Self {
        Self { users: Ids::default(), items: Ids::default(), pairs: Csr::empty(0, 0) }
    }
}

impl NamedPairs {
    /// Collects pairs of ids.
    pub fn new<'a>(pairs: impl IntoIterator<Item = (&'a [u8], &'a [u8])>) -> Result<Self> {
        let mut recorder = Recorder::default();
        pairs.into_iter().try_for_each(|(user, item)| recorder.push(user, item))?;
        recorder.into_pairs()
    }

    /// Every pair, as ids.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.pairs.named(&self.users, &self.items)
    }

    /// The pairs whose user and item are both among these, by their indices there.
    pub fn among(&self, users: &Ids, items: &Ids) -> Csr {
        let (rows, columns) = (self.users.places_in(users), self.items.places_in(items));
        let known = self.pairs.pairs().filter_map(|(user, item)| rows[user as usize].zip(columns[item as usize]));
        Csr::from_pairs(users.len(), items.len(), known)
    }

    /// The indices among `items` of what one user has, in no order.
    pub fn items_of(&self, user: &[u8], items: &Ids) -> Vec<u32> {
        let own = self.users.find(user).map_or(&[][..], |user| self.pairs.row(user as usize));
        own.iter().filter_map(|&item| items.find(self.items.get(item))).collect()
    }
}
