//! The k-core filter: users and items with too few pairs go, until all that remain have enough.

use anyhow::Result;

use super::log::Log;
use super::recorder::Recorder;
use super::{Csr, Report, Rules};

/// Sets aside the rows of users and items with too many pairs or too few.
pub(super) fn apply(rules: &Rules, log: &mut Log, seen: &mut Recorder, report: &mut Report) -> Result<()> {
    rules.most.into_iter().try_for_each(|most| cap_users(log, seen, most, report))?;
    if rules.least == [0, 0] { Ok(()) } else { filter(log, seen, rules.least, report) }
}

/// Sets aside the rows of users who have more than `most` items.
fn cap_users(log: &mut Log, seen: &mut Recorder, most: u32, report: &mut Report) -> Result<()> {
    let by_user = log.matrix();
    let [users, _, rows] = log.set_aside(seen, |_, (user, _)| by_user.row(user as usize).len() <= most as usize)?;
    report.drop("users above --max-user-count", users);
    report.drop("rows of those users", rows);
    Ok(())
}

/// Sets aside the rows outside the core in which users and items have at least `least` pairs.
fn filter(log: &mut Log, seen: &mut Recorder, least: [u32; 2], report: &mut Report) -> Result<()> {
    let by_user = log.matrix();
    let [users, items] = survivors([&by_user, &by_user.transposed()], least);
    let [users, items, rows] = log.set_aside(seen, |_, (user, item)| users[user as usize] && items[item as usize])?;
    report.drop("users left with too few pairs", users);
    report.drop("items left with too few pairs", items);
    report.drop("rows of those users and items", rows);
    Ok(())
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
