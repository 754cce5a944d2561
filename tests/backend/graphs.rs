//! Awkward graphs and shapes.

use mgcf_engine::backend::{Layout, Precision};
use mgcf_engine::data::Csr;
use mgcf_engine::random;

use crate::support::scene::Shape;

/// Item 0 is a hub. User 0 has every item but the last two, user 1 and the last item have nothing, and rows
/// 2, 3 and 4 lie around the length at which a GPU gives a row a whole warp.
pub fn skewed(users: u32, items: u32, seed: u64) -> Csr {
    let degree = |user| match user {
        0 => items - 2,
        1 => 0,
        2..=4 => (61 + user).min(items - 2),
        _ => 1 + random::below(seed, user, 6).pow(2) / 4,
    };
    let row = move |user| {
        let others =
            (1..degree(user)).map(move |n| 1 + random::shuffled(random::derive(seed, user.into()), n, items - 2));
        others.chain((user != 1).then_some(0)).map(move |item| (user, item))
    };
    Csr::from_pairs(users as usize, items as usize, (0..users).flat_map(row))
}

/// The ends of every range, and sizes that are no multiple of a warp or a vector, at both precisions.
pub fn shapes() -> impl Iterator<Item = Shape> {
    let sizes = [
        (1, 0, 1, 1),
        (7, 1, 5, 3),
        (33, 2, 131, 17),
        (64, 3, 37, 64),
        (96, 8, 9, 33),
        (100, 1, 3, 1024),
        (512, 2, 6, 5),
    ];
    sizes.into_iter().flat_map(|(dim, layers, batch, candidates)| {
        [Precision::Mixed, Precision::F32].map(|precision| Shape {
            layout: Layout { dim, precision },
            layers,
            batch,
            candidates,
        })
    })
}
