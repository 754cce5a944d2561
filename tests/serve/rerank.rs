//! Fitting a reranker, and serving with one.

use std::ops::ControlFlow;

use bstr::ByteSlice;
use mgcf_engine::config::{Preset, Settings};
use mgcf_engine::data::{Source, Synth};
use mgcf_engine::error::Interrupted;
use mgcf_engine::model::Model;
use mgcf_engine::random;
use mgcf_engine::run::{Request, Run};
use mgcf_engine::score::{Blend, Reranker, Tables};
use mgcf_engine::serve::Recommender;
use mgcf_engine::train::Event;

use crate::support::*;

const TRAIN: &str = "train parts --preset best --dim 8 --epochs 2 --device cpu --json";

/// Only items of middling popularity are held out in `parts`, which no weight of the degree can express.
fn desk() -> Desk {
    let (desk, pairs) = (Desk::new(), Synth { users: 800, items: 300, pairs: 20_000, seed: 1 }.generate().unwrap());
    let (counts, mut files) = (pairs.column_counts(), [const { String::new() }; 3]);
    for ((user, item), at) in pairs.pairs().zip(0..) {
        let part =
            if (70..150).contains(&counts[item as usize]) { random::below(1, at, 5).saturating_sub(2) } else { 0 };
        files[part as usize] += &format!("{user},{item}\n");
    }
    std::fs::create_dir(desk.path("parts")).unwrap();
    for (name, text) in ["train", "valid", "test"].into_iter().zip(files) {
        desk.put(&format!("parts/{name}.csv"), text);
    }
    desk
}

#[test]
fn a_reranker_gains_on_test_and_is_what_is_served() {
    let desk = desk();
    let [with, without] = ["true", "false"].map(|on| json(&desk, &format!("{TRAIN} --rerank {on} --out {on}")));
    assert!(with["reranked"] == true && without["reranked"] == false && with["blend"] == without["blend"]);
    for part in ["valid", "test"] {
        assert!(with[part]["ndcg@20"].as_f64().unwrap() > without[part]["ndcg@20"].as_f64().unwrap(), "{part}");
    }
    assert_eq!(json(&desk, "evaluate true -k 20 --json")["test"], with["test"]);
    assert!(
        desk.read("true/report.html").contains_str("reranker")
            && !desk.read("false/report.html").contains_str("reranker")
    );

    // A list is the same alone as among all, and its explanation does not change it.
    let all = json_lines(&desk.call("recommend true --all --threads 9", 0).0);
    let one = &json_lines(&desk.call("recommend true --user 650 --threads 1 --explain", 0).0)[0];
    let among = all.iter().find(|list| list["user"] == "650").unwrap();
    assert!(one["items"] == among["items"] && one["scores"] == among["scores"] && one["because"][0][0].is_string());
}

#[test]
fn a_reranker_is_the_same_on_any_threads_through_a_stop_and_a_refit() {
    let desk = desk();
    json(&desk, &format!("{TRAIN} --threads 5 --out whole"));
    let settings = Settings { preset: Preset::Best, dim: Some(8), epochs: Some(2), refit: true, ..Settings::default() };
    let request = Request { source: Source::new(desk.path("parts")), settings, init: None, overwrite: false };
    drop(Run::create(&desk.path("broken"), &request, CPU).unwrap());
    // The first stop is while the reranker is fitted, and the second once the checkpoint holds it.
    for in_refit in [false, true] {
        let mut refitting = false;
        let result = Run::resume(&desk.path("broken"), CPU).unwrap().finish(&mut |event| {
            refitting |= matches!(event, Event::Refitting { .. });
            let stops = if in_refit {
                refitting
            } else {
                matches!(event, Event::Blending { done, lists } if 4 * done > 3 * lists)
            };
            if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        assert!(result.is_err_and(|error| error.is::<Interrupted>()) && refitting == in_refit);
    }
    desk.call("train --resume broken", 0);
    let [whole, broken] = ["whole", "broken"].map(|run| Model::load(desk.path(run)).unwrap().blend.unwrap());
    assert!(whole.reranker.is_some() && whole == broken);
}

#[test]
fn a_reranker_needs_users_to_learn_from_and_a_second_stage() {
    let desk = desk();
    desk.call("synth --users 150 --items 200 --pairs 3000 --out few.csv", 0);
    assert_eq!(json(&desk, &format!("{} --out few", TRAIN.replace("parts", "few.csv")))["reranked"], false);
    assert_eq!(json(&desk, &format!("{TRAIN} -k 129 --out long"))["reranked"], false);
    desk.refuses("train demo --rerank true --blend false", 2, "use --blend true");
    desk.refuses("train demo --model filter --rerank false", 2, "--rerank does not apply to filter");
}

#[test]
fn a_reranker_that_cannot_be_used_is_refused() {
    let (desk, mut model) = (Desk::new(), fixture());
    let sound = Reranker {
        terms: Vec::new(),
        means: vec![0.0; 47],
        factors: vec![1.0; 47],
        networks: vec![vec![0.1; 49 * 32]],
    };
    model.blend = Some(Blend { reranker: Some(sound.clone()), ..Blend::of([("user", 3.0), ("neighbours", 2.0)]) });
    model.tables = Tables::new(&model.graph(), model.blend.as_ref(), None).unwrap().into();
    model.save(desk.path("copy")).unwrap();
    assert!(Model::load(desk.path("copy")).unwrap() == model);
    assert_eq!(Recommender::new(&model).unwrap().for_history(&["sku-9"], 3).unwrap().0.hits.len(), 3);
    for reranker in [
        Reranker { means: vec![0.0; 46], ..sound.clone() },
        Reranker { factors: vec![f32::NAN; 47], ..sound.clone() },
        Reranker { networks: Vec::new(), ..sound.clone() },
        Reranker { networks: vec![vec![1e30; 49 * 32]], ..sound.clone() },
        Reranker { networks: vec![vec![0.1; 48 * 32]], ..sound.clone() },
    ] {
        model.blend = Some(Blend { reranker: Some(reranker), ..Blend::of([("user", 3.0), ("neighbours", 2.0)]) });
        assert_fails(Recommender::new(&model), "weights cannot be used");
        model.save(desk.path("copy")).unwrap();
        assert_fails(Model::load(desk.path("copy")), "damaged in its settings");
    }
}
