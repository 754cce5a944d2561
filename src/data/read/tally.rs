//! Counting over the first rows of a source.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;

/// Whether more than half of `things` pass.
pub fn mostly<T>(things: impl Iterator<Item = T>, test: impl Fn(T) -> bool) -> bool {
    things.map(|thing| if test(thing) { 1 } else { -1 }).sum::<i64>() > 0
}

/// The most frequent value, the earliest of equals, and how often it occurs.
pub fn commonest<T: Hash + Eq>(values: impl Iterator<Item = T>) -> (Option<T>, usize) {
    let mut counts = HashMap::default();
    for (at, value) in values.enumerate() {
        counts.entry(value).or_insert((0, Reverse(at))).0 += 1;
    }
    counts.into_iter().max_by_key(|entry| entry.1).map_or((None, 0), |(value, (count, _))| (Some(value), count))
}

/// Whether no value comes twice.
pub fn distinct<T: Hash + Eq>(values: impl Iterator<Item = T>) -> bool {
    commonest(values).1 <= 1
}
