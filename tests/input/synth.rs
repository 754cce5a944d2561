//! Generated data has the shape asked for, and something to learn.

use mgcf_engine::data::{Csr, MAX_IDS, Source, Synth};

use crate::support::assert_fails;

fn generate(users: usize, items: usize, pairs: usize) -> anyhow::Result<Csr> {
    Synth { users, items, pairs, seed: 3 }.generate()
}

#[test]
fn every_shape_gets_its_exact_counts() {
    let sparse = [(1, 1, 1), (50, 1, 50), (1, 50, 7), (500, 500, 500), (100, 9000, 9000), (10_604, 5359, 73_484)];
    for (users, items, pairs) in sparse.into_iter().chain([(40, 30, 1199), (40, 30, 1200), (300, 200, 45_000)]) {
        let matrix = generate(users, items, pairs).unwrap();
        assert_eq!((matrix.rows(), matrix.columns(), matrix.len()), (users, items, pairs));
        assert!((0..users).all(|user| !matrix.row(user).is_empty()));
        assert_eq!(matrix.column_counts().iter().filter(|&&count| count > 0).count(), items.min(pairs));
    }
}

#[test]
fn impossible_shapes_are_refused() {
    assert_fails(generate(10, 10, 101), &["at most 100"]);
    assert_fails(generate(10, 10, 9), &["too few"]);
    assert_fails(generate(0, 10, 0), &["at least one"]);
    assert_fails(generate(MAX_IDS, 1, MAX_IDS), &["limit"]);
    assert_fails(generate(100_000, 100_000, 1 << 31), &["limit"]);
}

#[test]
fn the_thread_count_changes_nothing() {
    let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    assert_eq!(
        on(1).install(|| generate(9000, 700, 50_000).unwrap()),
        on(3).install(|| generate(9000, 700, 50_000).unwrap())
    );
}

#[test]
fn degrees_are_skewed() {
    let matrix = generate(30_000, 3000, 90_000).unwrap();
    let degrees = || (0..matrix.rows()).map(|user| matrix.row(user).len());
    assert!(degrees().filter(|&degree| degree == 1).count() > 15_000 && degrees().max() > Some(60));
    assert!(matrix.column_counts().into_iter().max() > Some(10 * 30));
}

#[test]
fn neighbours_predict_far_better_than_popularity() {
    let data = Source::new("demo").load().unwrap();
    let (by_item, counts) = (data.train.transposed(), data.train.column_counts());
    let hits = |user: usize, score: &dyn Fn(usize) -> f32| {
        let mut items: Vec<u32> = (0..1500).filter(|&item| data.train.position(user as u32, item).is_none()).collect();
        items.select_nth_unstable_by(20, |&a, &b| score(b as usize).total_cmp(&score(a as usize)));
        items[..20].iter().filter(|&&item| data.test.position(user as u32, item).is_some()).count()
    };
    let (mut popular, mut personal) = (0, 0);
    for user in 0..300 {
        let mut votes = vec![0.0; 1500];
        for &other in data.train.row(user).iter().flat_map(|&item| by_item.row(item as usize)) {
            let items = data.train.row(other as usize);
            items.iter().for_each(|&item| votes[item as usize] += 1.0 / items.len() as f32);
        }
        popular += hits(user, &|item| counts[item] as f32);
        personal += hits(user, &|item| votes[item]);
    }
    assert!(popular > 0 && personal > 2 * popular, "{personal} hits against {popular}");
}
