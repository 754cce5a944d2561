//! Opaque ids, and the indices that stand for them.

use std::hash::BuildHasher;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// The ids of all users, or of all items, by index.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    bytes: Vec<u8>,
    ends: Vec<u64>,
    /// Built by the first [`find`](Self::find), after which no id is added.
    index: OnceLock<Table>,
}

impl PartialEq for Ids {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes && self.ends == other.ends
    }
}

impl Ids {
    /// Takes the two arrays of a list of ids, and checks them.
    pub fn from_parts(bytes: Vec<u8>, ends: Vec<u64>) -> Result<Self> {
        ensure!(ends.len() <= super::MAX_IDS, "there are more than {} ids", super::MAX_IDS);
        let spans = ends.last().map_or(0, |&end| end) == bytes.len() as u64;
        ensure!(spans && ends.is_sorted(), "the offsets of the ids do not span their bytes");
        Ok(Self { bytes, ends, index: OnceLock::new() })
    }

    /// The number of ids.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there is no id.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Whether every id is an integer of 64 bits, spelled in the one usual way.
    pub fn are_integers(&self) -> bool {
        let number = |id: &[u8]| {
            str::from_utf8(id).ok()?.parse::<i128>().ok().filter(|n| (i64::MIN.into()..=u64::MAX.into()).contains(n))
        };
        self.iter().all(|id| number(id).is_some_and(|number| itoa::Buffer::new().format(number).as_bytes() == id))
    }

    /// The id at `index`.
    ///
    /// # Panics
    /// If there is no such index.
    #[inline]
    pub fn get(&self, index: u32) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.bytes[start as usize..self.ends[index as usize] as usize]
    }

    /// Every id, in the order of the indices.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (0..self.len() as u32).map(|index| self.get(index))
    }

    /// All ids, end to end.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Where each id ends in [`bytes`](Self::bytes).
    pub fn ends(&self) -> &[u64] {
        &self.ends
    }

    /// The index of `id`, if it is known. The first call takes time linear in the number of ids.
    pub fn find(&self, id: &[u8]) -> Option<u32> {
        let table = self.index.get_or_init(|| {
            let mut table = Table { slots: HashTable::with_capacity(self.len()), hasher: RandomState::default() };
            self.iter().zip(0..).for_each(|(id, index)| table.insert(table.key(id), index));
            table
        });
        table.find_key(table.key(id), |index| self.confirms(index, id))
    }

    /// The index of each of these ids among `others`.
    pub fn places_in(&self, others: &Self) -> Vec<Option<u32>> {
        self.iter().map(|id| others.find(id)).collect()
    }

    #[inline]
    pub(super) fn push(&mut self, id: &[u8]) {
        self.bytes.extend_from_slice(id);
        self.ends.push(self.bytes.len() as u64);
    }

    /// Whether `id` is the one at `index`, given that their keys are equal.
    #[inline]
    fn confirms(&self, index: u32, id: &[u8]) -> bool {
        id.len() <= SHORT || self.get(index) == id
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Ids {
    /// Lists ids in the order given. They should be distinct.
    fn from_iter<I: IntoIterator<Item = T>>(ids: I) -> Self {
        let mut list = Self::default();
        ids.into_iter().for_each(|id| list.push(id.as_ref()));
        list
    }
}

/// Gives each new id the next index.
#[derive(Default)]
pub(super) struct Interner {
    pub ids: Ids,
    table: Table,
}

impl Interner {
    #[inline]
    pub fn index(&mut self, id: &[u8]) -> u32 {
        self.keyed_index(self.table.key(id), id)
    }

    /// The indices of many ids. Each pass is a loop short enough for the processor to run many steps ahead.
    pub fn indices(&mut self, batch: &Ids) -> Vec<u32> {
        let keys: Vec<Key> = batch.iter().map(|id| self.table.key(id)).collect();
        let likely: Vec<Option<u32>> = keys.iter().map(|&key| self.table.find_key(key, |_| true)).collect();
        let confirm = |((id, key), likely): ((&[u8], Key), Option<u32>)| {
            let found = likely.filter(|&index| self.ids.confirms(index, id));
            found.unwrap_or_else(|| self.keyed_index(key, id))
        };
        batch.iter().zip(keys).zip(likely).map(confirm).collect()
    }

    #[inline]
    fn keyed_index(&mut self, key: Key, id: &[u8]) -> u32 {
        self.table.find_key(key, |index| self.ids.confirms(index, id)).unwrap_or_else(|| {
            let index = self.ids.len() as u32;
            self.ids.push(id);
            self.table.insert(key, index);
            index
        })
    }
}

/// A short id itself, with its length, or the hash of a long one. Finding a short id thus never touches the list
/// of ids, which saves two cache misses, and growing the table never does.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
#[repr(C, packed(4))]
struct Key(u64, u32);

/// The longest id that fits in a [`Key`].
const SHORT: usize = 11;

#[derive(Clone, Debug, Default)]
struct Table {
    slots: HashTable<(Key, u32)>,
    hasher: RandomState,
}

impl Table {
    #[inline]
    fn key(&self, id: &[u8]) -> Key {
        if id.len() > SHORT {
            return Key(self.hasher.hash_one(id), u32::MAX);
        }
        let (low, high) = id.split_at(id.len().min(8));
        let pack = |start, bytes: &[u8]| bytes.iter().fold(start, |packed, &byte| packed << 8 | u64::from(byte));
        Key(pack(0, low), pack(0, high) as u32 | (id.len() as u32) << 24)
    }

    #[inline]
    fn find_key(&self, key: Key, confirm: impl Fn(u32) -> bool) -> Option<u32> {
        let matches = |&(other, index): &(Key, u32)| other == key && confirm(index);
        self.slots.find(self.hasher.hash_one(key), matches).map(|slot| slot.1)
    }

    fn insert(&mut self, key: Key, index: u32) {
        self.slots.insert_unique(self.hasher.hash_one(key), (key, index), |slot| self.hasher.hash_one(slot.0));
    }
}
