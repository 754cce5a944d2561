//! Blended models and filters, from training to serving.

use std::ops::ControlFlow;

use bstr::ByteSlice;
use mgcf_engine::config::{Preset, Settings};
use mgcf_engine::data::{Csr, Source};
use mgcf_engine::error::Interrupted;
use mgcf_engine::metrics::{EvalSet, UserScores};
use mgcf_engine::model::Model;
use mgcf_engine::run::{Request, Run};
use mgcf_engine::score::Blend;
use mgcf_engine::serve::{Exclude, Recommender};
use mgcf_engine::train::Event;
use mgcf_engine::train::ranker::{Examples, choose};
use serde_json::{Value, json};

use crate::support::*;

/// The training of `best`, which it has by itself only where it blends.
const RECIPE: &str =
    "--layers 4 --negatives uniform --contrast-weight 0.3 --temperature 0.15 --lr 0.03 --decay 0.95 --l2 0.003";
/// So little training that a filter is sure to help.
const BEST: &str = "--preset best --dim 8 --epochs 1";

/// With generated pairs in `log.csv`.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.call("synth --users 300 --items 200 --pairs 6000 --out log.csv", 0);
    desk
}

/// Trains into the folder `name`, and gives the summary and the progress.
fn train_into(desk: &Desk, name: &str, flags: &str) -> (Value, String) {
    let (out, notes) = desk.call(&format!("train log.csv --device cpu --json --out {name} {flags}"), 0);
    (serde_json::from_str(&out).unwrap(), notes)
}

fn recall(scores: &Value) -> f64 {
    scores["recall@20"].as_f64().unwrap()
}

#[test]
fn what_is_reported_is_what_is_served() {
    let desk = desk();
    for (name, flags) in [("best", BEST), ("refit", &format!("{BEST} --refit")), ("filter", "--model filter --hops 2")]
    {
        let (summary, _) = train_into(&desk, name, flags);
        let evaluation: Value =
            serde_json::from_str(&desk.call(&format!("evaluate {name} -k 20 --json"), 0).0).unwrap();
        assert_eq!(
            [&evaluation["test"], &evaluation["test_unblended"]],
            [&summary["test"], &summary["test_unblended"]]
        );

        let model = Model::load(desk.path(name)).unwrap();
        assert!(model.blend.is_some());
        let (recommender, users) =
            (Recommender::new(&model).unwrap().excluding(Exclude::Train), model.test.occupied_rows());
        let served = |&user: &u32| {
            let list = recommender.recommend(model.users.get(user), 20).unwrap();
            UserScores::new(&list.hits, model.test.row(user as usize), 20).0[0] / users.len() as f64
        };
        assert!((users.iter().map(served).sum::<f64>() - recall(&summary["test"])).abs() < 1e-12, "{name}");
    }
}

#[test]
fn the_learned_score_stands_beside_the_blend() {
    let desk = desk();
    let ((best, notes), (auto, _)) =
        (train_into(&desk, "best", BEST), train_into(&desk, "auto", &format!("{BEST} --hops 0 {RECIPE}")));
    assert_eq!([&best["valid_unblended"], &best["test_unblended"]], [&auto["valid"], &auto["test"]]);
    assert!(recall(&best["valid"]) > recall(&auto["valid"]) && recall(&best["test"]) > recall(&auto["test"]));
    assert!(auto["blend"].is_null() && auto["test_unblended"].is_null());
    assert!(notes.contains("Score    user ") && notes.contains("hop 3"), "{notes}");

    let cells = ["test", "test_unblended"].map(|part| format!("<td>{:.4}</td>", recall(&best[part]))).concat();
    assert!(desk.read("best/report.html").contains_str(cells) && desk.read("best/report.html").contains_str("hop 3"));
    let shown = format!("unblended: Recall@20 {:.4}", recall(&auto["test"]));
    assert!(desk.call("train --resume best", 0).0.contains(&shown));
    assert!(desk.call("evaluate best", 0).0.contains("model  unblended  most popular"));
    assert!(desk.call("export best --out a", 0).1.contains("only the learned part"));
    assert!(!desk.call("export auto --out b", 0).1.contains("only the learned part"));
    assert_eq!(desk.read("a/item_vectors.npy"), desk.read("b/item_vectors.npy"));
}

#[test]
fn the_weights_are_chosen_before_a_refit_on_any_threads_and_fixed_without_validation() {
    let desk = desk();
    let chosen = |name, flags| train_into(&desk, name, &format!("{BEST} {flags}")).0["blend"].clone();
    let plain = chosen("plain", "--threads 1");
    assert!(plain["hops"][2].is_f64());
    assert_eq!(plain, chosen("refit", "--refit --threads 5"));
    assert_eq!(chosen("final", "--final"), chosen("tenth", "--split 9:1:0"));
    assert_eq!(serde_json::from_value::<Blend>(chosen("blind", "--no-valid")).unwrap(), Blend::fixed());
}

#[test]
fn best_trains_as_auto_does_where_it_fits_no_blend() {
    let desk = desk();
    desk.call("synth --users 29 --items 200 --pairs 600 --out few.csv", 0);
    for flags in ["log.csv --hops 0", "log.csv --no-valid", "few.csv"] {
        let [best, auto] = ["best", "auto"].map(|preset| {
            let name = format!("{preset}{}", flags.len());
            desk.call(&format!("train {flags} --preset {preset} --dim 8 --epochs 2 --device cpu --out {name}"), 0);
            Model::load(desk.path(&name)).unwrap().embeddings.ego.clone()
        });
        assert_eq!(best, auto, "{flags}");
    }
}

#[test]
fn a_run_stopped_at_each_stage_ends_with_the_same_blend() {
    let desk = desk();
    let settings = Settings { preset: Preset::Best, dim: Some(8), epochs: Some(2), refit: true, ..Settings::default() };
    let request = Request { source: Source::new(desk.path("log.csv")), settings, init: None, overwrite: false };
    let create = |name| Run::create(&desk.path(name), &request, CPU).unwrap();
    assert!(create("whole").finish(&mut |_| ControlFlow::Continue(())).unwrap().blend.is_some());
    drop(create("broken"));
    let stages: [fn(&Event) -> bool; 4] = [
        |event| matches!(event, Event::Stepped { .. }),
        |event| matches!(event, Event::Blending { done: 1.., .. }),
        |event| matches!(event, Event::Stepped { .. }),
        |event| matches!(event, Event::Testing { .. }),
    ];
    let mut choices = 0;
    for (stage, stops) in stages.into_iter().enumerate() {
        let result = Run::resume(&desk.path("broken"), CPU).unwrap().finish(&mut |event| {
            choices += usize::from(matches!(event, Event::Blended(_)));
            // The third stop is in the refit.
            if stops(&event) && (stage != 2 || choices > 0) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        assert!(result.is_err_and(|error| error.is::<Interrupted>()), "stage {stage}");
    }
    assert_eq!(choices, 1);
    let notes = desk.call("train --resume broken", 0).1;
    assert!(!notes.contains("\nepoch") && !notes.contains("\nScore"), "only the test was left: {notes}");
    assert!(desk.read("broken/model.safetensors") == desk.read("whole/model.safetensors"));
}

#[test]
fn a_blend_that_gains_nothing_or_rests_on_few_users_is_not_taken() {
    let mut model = train("7:1:2", Settings { epochs: Some(1), ..Settings::default() }).model;
    let chosen = |model: &Model, users| {
        let eval_set = EvalSet::new(&model.valid, vec![&model.train], &model.train).sampled(users);
        choose(&cpu(), &model.graph(), (3, 20), &eval_set, |_, _| Ok(())).unwrap().blend
    };
    assert!(chosen(&model, 1000).is_some() && chosen(&model, 29).is_none());
    // Vectors that know the validation pairs leave nothing to gain.
    let items = model.items.len();
    let ones = |pairs: &Csr| {
        (0..pairs.rows() * items)
            .map(|at| f32::from(pairs.position((at / items) as u32, (at % items) as u32).is_some()))
            .collect()
    };
    learned(&mut model).users = ones(&model.valid);
    learned(&mut model).items = ones(&Csr::from_pairs(items, items, (0..items as u32).map(|item| (item, item))));
    learned(&mut model).history.clear();
    assert_eq!(chosen(&model, 1000), None);
}

#[test]
fn the_fit_does_not_depend_on_the_scale_of_the_vectors() {
    let mut model = train("7:1:2", Settings::default()).model;
    let fit = |model: &Model, dropped: &[&str]| {
        let eval_set = EvalSet::new(&model.valid, vec![&model.train], &model.train);
        Examples::gather(&cpu(), &model.graph(), 2, &eval_set, &mut |_| Ok(())).unwrap().fit(dropped).unwrap()
    };
    let (before, without) = (fit(&model, &[]), fit(&model, &["hop 1", "user"]));
    assert!(without.user == 0.0 && without.hops[0] == 0.0 && without.hops[1] != 0.0 && before.hops[0] != 0.0);
    let all = learned(&mut model);
    for (matrix, factor) in [(&mut all.users, 1e3), (&mut all.items, 0.01), (&mut all.history, 7.0)] {
        matrix.iter_mut().for_each(|value| *value *= factor);
    }
    // Only the rounding of the terms differs.
    assert!(before.terms().zip(fit(&model, &[]).terms()).all(|(a, b)| (a.1 - b.1).abs() < 1e-3), "{before}");
}

#[test]
fn restricting_or_excluding_items_changes_no_score() {
    let desk = desk();
    train_into(&desk, "best", BEST);
    desk.put("only.txt", (0..200).step_by(3).map(|item| format!("{item}\n")).collect::<String>());
    for who in ["--user 5", "--history 3,4,9"] {
        let scored = |flags: &str| {
            let list = &json_lines(&desk.call(&format!("recommend best {who} {flags}"), 0).0)[0];
            let [items, scores] = ["items", "scores"].map(|key| list[key].as_array().unwrap().clone());
            items.into_iter().zip(scores).collect::<Vec<_>>()
        };
        let (all, some) = (scored("--exclude none -k 1000"), scored("--only only.txt -k 10"));
        assert!(some.len() == 10 && some.iter().all(|hit| all.contains(hit)));
        assert!(some.iter().all(|(item, _)| item.as_str().unwrap().parse::<u32>().unwrap() % 3 == 0));
    }
    let all = json_lines(&desk.call("recommend best --all --explain --threads 9", 0).0);
    assert!(all.contains(&json_lines(&desk.call("recommend best --user 250 --explain", 0).0)[0]));
}

#[test]
fn a_filter_is_an_ordinary_run_without_embeddings() {
    let desk = desk();
    let (summary, _) = train_into(&desk, "filter", "--model filter --no-valid");
    assert!(summary["epochs"] == json!([]) && recall(&summary["test"]) > recall(&summary["test_popularity"]));
    let model = Model::load(desk.path("filter")).unwrap();
    let (recommender, history) = (Recommender::new(&model).unwrap().excluding(Exclude::Train), model.train.row(7));
    let history: Vec<_> = history.iter().map(|&item| model.items.get(item)).collect();
    let known = recommender.recommend(model.users.get(7), 20).unwrap().hits;
    assert!(known.len() == 20 && known == recommender.for_history(&history, 20).unwrap().0.hits);
    for (line, status, needle) in [
        ("similar filter --item 1", 1, "no embeddings to compare"),
        ("export filter --out vectors", 1, "no embeddings to export"),
        ("train log.csv --init filter", 1, "no embeddings to start from"),
        ("train log.csv --init run --model filter", 1, "cannot start from a model"),
        ("train log.csv --model filter --epochs 3", 2, "--epochs does not apply to filter"),
        ("train log.csv --model filter --hops 0", 2, "--hops must be from 1 to 4"),
        ("train log.csv --hops 5", 2, "--hops must be from 0 to 4"),
    ] {
        desk.refuses(line, status, needle);
    }
}

#[test]
fn a_comparison_reports_the_blend_and_the_filter() {
    let desk = desk();
    desk.call(&format!("compare log.csv --models mgcf,filter --seeds 1 --device cpu --out table {BEST}"), 0);
    for model in ["mgcf", "filter"] {
        let summary: Value = serde_json::from_slice(&desk.read(&format!("table/{model}/seed-0/summary.json"))).unwrap();
        assert!(desk.read("table/table.md").contains_str(format!("{:.4}", recall(&summary["test"]))), "{model}");
    }
}

#[test]
fn a_blend_is_stored_and_its_weights_are_checked() {
    let (desk, mut model) = (Desk::new(), fixture());
    for blend in [None, Some(Blend::fixed())] {
        model.blend = blend;
        model.save(desk.path("copy")).unwrap();
        assert!(Model::load(desk.path("copy")).unwrap() == model);
    }
    for hops in [vec![], vec![1.0; 5], vec![f32::NAN], vec![1e30]] {
        model.blend = Some(Blend { hops, ..Blend::default() });
        assert_fails(Recommender::new(&model), "weights cannot be used");
        model.save(desk.path("copy")).unwrap();
        assert_fails(Model::load(desk.path("copy")), "damaged in its settings");
    }
}
