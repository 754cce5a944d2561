//! The library's lists, against brute force.

use mgcf_engine::backend::DeviceChoice;
use mgcf_engine::config::{Precision, Settings};
use mgcf_engine::data::Csr;
use mgcf_engine::serve::{Exclude, Found, Recommender, Similar, device_for};

use crate::support::*;

#[test]
fn every_trained_user_gets_the_best_items_that_are_not_excluded() {
    let model = fixture();
    let parts = [&model.train, &model.valid, &model.test];
    for (exclude, parts) in [(Exclude::Known, &parts[..]), (Exclude::Train, &parts[..2]), (Exclude::None, &[])] {
        let recommender = Recommender::new(&model).unwrap().excluding(exclude);
        for k in [0, 1, 7, usize::MAX] {
            let lists: Vec<_> = recommender.for_all(k).flat_map(Result::unwrap).collect();
            assert_eq!(lists.len(), 76);
            for (list, user) in lists.iter().zip(model.train.occupied_rows()) {
                let vector = row(&model, &model.embeddings.users, user);
                let free = |item| parts.iter().all(|part| part.position(user, item).is_none());
                let score = |item| free(item).then(|| dot(&vector, &row(&model, &model.embeddings.items, item)));
                assert_eq!(list.id.unwrap(), model.users.get(user));
                assert_list(list, &brute_force(&model, k, score));
            }
        }
    }
}

#[test]
fn many_users_come_in_blocks_and_in_order() {
    let model = fixture();
    let recommender = Recommender::new(&model).unwrap();
    let three = ["7", "stranger", "007"];
    let users: Vec<_> = three.into_iter().cycle().take(40_000).collect();
    let blocks: Vec<_> = recommender.for_users(&users, 2).map(Result::unwrap).collect();
    assert!(blocks.len() > 1 && blocks.iter().map(Vec::len).sum::<usize>() == users.len());
    for (n, list) in blocks.iter().flatten().enumerate() {
        assert_eq!((list.id.unwrap(), list.fallback), (users[n].into(), n % 3 == 1));
        assert_eq!(list.hits, blocks[0][n % 3].hits);
    }
    assert_eq!(blocks[0][2].hits, recommender.recommend("007", 2).unwrap().hits);
}

#[test]
fn a_user_without_a_vector_gets_the_most_popular_items_but_not_their_own() {
    let model = fixture();
    let (recommender, counts) = (Recommender::new(&model).unwrap(), model.train.column_counts());
    let own = model.items.find(b"0451524934");
    let lists = recommender.for_users(&["stranger", "newcomer"], 100).next().unwrap().unwrap();
    assert!(lists[0].fallback && lists[1].fallback);
    assert_list(&lists[0], &brute_force(&model, 100, |item| Some(counts[item as usize].into())));
    assert_list(&lists[1], &brute_force(&model, 100, |item| (Some(item) != own).then(|| counts[item as usize].into())));
    assert_eq!(recommender.fallbacks(&["7", "stranger", "newcomer"]), ["stranger", "newcomer"]);
    assert_fails(recommender.recommend("07", 5), "no user \"07\"");
}

#[test]
fn an_allow_list_binds_every_kind_of_list() {
    let model = fixture();
    let only = Found::items(&model, &["sku-9", "unreleased", "sku-53", "nothing", "sku-9"]);
    assert_eq!(only.unknown, ["unreleased", "nothing"]);
    let recommender = Recommender::on(&cpu(), &model, Some(&only)).unwrap().excluding(Exclude::None);
    let mut lists = recommender.for_users(&["007", "stranger"], 10).next().unwrap().unwrap();
    lists.push(recommender.for_history(&["sku-11"], 10).unwrap().0);
    for list in lists {
        let mut items: Vec<_> = list.items().map(|(item, _)| item).collect();
        items.sort();
        assert_eq!(items, ["sku-53", "sku-9"]);
    }
    assert_fails(Recommender::on(&cpu(), &model, Some(&Found::default())), "no item");
}

#[test]
fn a_trained_users_history_gives_their_vector_less_their_own_parameters() {
    let model = train("1:0:0", Settings { precision: Some(Precision::F32), ..Settings::default() }).model;
    let recommender = Recommender::new(&model).unwrap();
    for user in [0, 17, 119] {
        let (pooled, own) = (row(&model, &model.embeddings.users, user), row(&model, &model.embeddings.ego, user));
        let layers = (model.config.layers() + 1) as f64;
        let vector: Vec<_> = pooled.iter().zip(own).map(|(pooled, own)| pooled - own / layers).collect();
        let items = model.train.row(user as usize);
        let score = |item| (!items.contains(&item)).then(|| dot(&vector, &row(&model, &model.embeddings.items, item)));
        let mut history: Vec<_> = items.iter().rev().map(|&item| model.items.get(item)).collect();
        history.extend([history[0], b"nothing"]);
        let (list, unknown) = recommender.for_history(&history, 10).unwrap();
        assert_list(&list, &brute_force(&model, 10, score));
        assert_eq!(unknown, ["nothing"]);
    }
    assert_fails(recommender.for_history(&["nothing"], 10), "\"nothing\"");
    assert_fails(recommender.for_history(&[""; 0], 10), "empty");
}

#[test]
fn similar_items_are_the_nearest_by_cosine() {
    let model = fixture();
    let similar = Similar::new(&model).unwrap();
    for item in model.train.occupied_columns() {
        let a = row(&model, &model.embeddings.items, item);
        let cosine = |b: Vec<f64>| dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt();
        let score = |other| (other != item).then(|| cosine(row(&model, &model.embeddings.items, other)));
        assert_list(&similar.to(model.items.get(item), 8).unwrap(), &brute_force(&model, 8, score));
    }
    assert_eq!(similar.to("sku-9", usize::MAX).unwrap().hits.len(), 69);
    assert_fails(similar.to_each(&["sku-9", "unreleased", "nothing"], 5), "\"unreleased\", \"nothing\"");
}

#[test]
fn a_refit_model_serves_users_and_items_that_only_validation_has() {
    let mut model = fixture();
    (model.valid, model.test) = (model.valid.union(&model.test), Csr::empty(81, 71));
    model.config.refit = true;
    let recommender = Recommender::new(&model).unwrap();
    assert_eq!(recommender.for_all(1).flat_map(Result::unwrap).count(), 81);
    assert!(recommender.recommend("7", 100).unwrap().items().any(|(item, _)| item == "unreleased"));
}

#[test]
fn vectors_that_are_not_finite_are_refused() {
    let mut model = fixture();
    learned(&mut model).users[0] = f32::NAN;
    assert_fails(Recommender::new(&model).unwrap().recommend("007", 5), "not finite");
    learned(&mut model).items[0] = f32::INFINITY;
    assert_fails(Recommender::new(&model), "not finite");
    assert_fails(Similar::new(&model), "not finite");
}

#[test]
fn only_much_work_looks_for_a_gpu() {
    let model = fixture();
    let (device, reason) = device_for(DeviceChoice::Auto, &model, 5).unwrap();
    assert!(device.kind() == "cpu" && reason.contains("too little work"), "{reason}");
    assert!(!device_for(DeviceChoice::Auto, &model, usize::MAX).unwrap().1.contains("too little work"));
}
