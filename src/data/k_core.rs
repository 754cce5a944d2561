//! The k-core filter: users and items with too few pairs go, until all that remain have enough.

use super::log::Log;
use super::{Csr, Ids};

/// Filters the rows of `log`, and numbers the remaining ids afresh. `ends` are positions in the rows, and move
/// with them.
pub(super) fn filter(log: &mut Log, ends: &mut [usize], min_user_count: u32, min_item_count: u32) {
    let by_user = Csr::from_pairs(log.users.len(), log.items.len(), log.pairs.iter().copied());
    let [users, items] = survivors([&by_user, &by_user.transposed()], [min_user_count, min_item_count]);
    let stays = |&(user, item): &(u32, u32)| users[user as usize] && items[item as usize];

    for end in ends {
        *end = log.pairs[..*end].iter().filter(|pair| stays(pair)).count();
    }
    let mut rows = log.pairs.iter();
    log.times.retain(|_| rows.next().is_some_and(stays));
    log.pairs.retain(stays);
    log.users = renumber(&log.users, log.pairs.iter_mut().map(|pair| &mut pair.0));
    log.items = renumber(&log.items, log.pairs.iter_mut().map(|pair| &mut pair.1));
}

/// Which users (side 0) and items (side 1) are in the core. Each pair is visited at most twice.
fn survivors(sides: [&Csr; 2], least: [u32; 2]) -> [Vec<bool>; 2] {
    let mut counts = sides.map(|side| side.offsets().windows(2).map(|ends| ends[1] - ends[0]).collect::<Vec<_>>());
    let mut leaving = Vec::new();
    for side in 0..2 {
        leaving
            .extend((0..counts[side].len()).filter(|&node| counts[side][node] < least[side]).map(|node| (side, node)));
    }
    while let Some((side, node)) = leaving.pop() {
        let other = 1 - side;
        for &neighbour in sides[side].row(node) {
            let count = &mut counts[other][neighbour as usize];
            if *count == least[other] {
                leaving.push((other, neighbour as usize));
            }
            *count -= 1;
        }
    }
    [0, 1].map(|side| counts[side].iter().map(|&count| count >= least[side]).collect())
}

fn renumber<'a>(ids: &Ids, indices: impl Iterator<Item = &'a mut u32>) -> Ids {
    let mut kept = Ids::default();
    let mut new = vec![None; ids.len()];
    for index in indices {
        *index = *new[*index as usize].get_or_insert_with(|| {
            kept.push(ids.get(*index));
            kept.len() as u32 - 1
        });
    }
    kept
}
