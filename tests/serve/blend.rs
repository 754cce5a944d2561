//! Blended models and filters, from training to serving.

use std::ops::ControlFlow;

use bstr::ByteSlice;
use mgcf_engine::config::{Preset, Settings};
use mgcf_engine::data::Source;
use mgcf_engine::error::Interrupted;
use mgcf_engine::metrics::UserScores;
use mgcf_engine::model::Model;
use mgcf_engine::run::{Request, Run};
use mgcf_engine::score::Blend;
use mgcf_engine::serve::{Exclude, Recommender};
use mgcf_engine::train::Event;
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
    assert!(notes.contains("Score    embeddings, graph"), "{notes}");

    let cells = format!("<th>embeddings alone</th><td>{:.4}</td>", recall(&best["test_unblended"]));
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
    assert_eq!(chosen("blind", "--no-valid")["user"], 3.0);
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
fn few_validation_users_move_the_weights_only_a_little() {
    let desk = desk();
    desk.put("one.csv", "5,7\n6,9\n");
    let weights = |name, flags| {
        let summary = train_into(&desk, name, &format!("--dim 8 --epochs 1 {flags}")).0;
        serde_json::from_value::<Blend>(summary["blend"].clone()).unwrap()
    };
    let (priors, few, many) =
        (weights("none", "--no-valid"), weights("few", "--valid one.csv"), weights("many", "--seed 0"));
    let distance = |blend: &Blend| blend.terms().zip(priors.terms()).map(|(a, b)| (a.1 - b.1).abs()).sum::<f32>();
    assert!(distance(&few) < 0.5 * distance(&many), "{few}; {many}");
}

#[test]
fn a_second_stage_is_the_default_of_train_alone() {
    let desk = desk();
    for (flags, blends) in
        [("", true), ("--blend false", false), ("--preset paper", false), ("--preset paper --blend true", true)]
    {
        let (summary, _) =
            train_into(&desk, "any", &format!("--dim 8 --epochs 1 --overwrite {flags}").trim_end().replace("  ", " "));
        assert!(summary["blend"].is_null() != blends && summary["reranked"] == false, "{flags}");
    }
    for (name, flags, blends) in [("plain", "", false), ("blended", " --blend true", true)] {
        desk.call(&format!("compare log.csv --models mgcf,ease --seeds 1 --dim 8 --epochs 1 --out {name}{flags}"), 0);
        assert_eq!(Model::load(desk.path(&format!("{name}/mgcf/seed-0"))).unwrap().blend.is_some(), blends);
    }
}

#[test]
fn a_baseline_scores_alone_as_it_does_beside_a_run() {
    let desk = desk();
    let (summary, _) = train_into(&desk, "run2", "--dim 8 --epochs 6");
    let baselines = summary["baselines"].as_array().unwrap();
    assert!(baselines.iter().map(|it| it["model"].as_str().unwrap()).eq(["popular", "item-knn", "ease"]));
    assert_eq!(recall(&baselines[0]["test"]), recall(&summary["test_popularity"]));
    for baseline in &baselines[..2] {
        let model = baseline["model"].as_str().unwrap();
        assert_eq!(train_into(&desk, model, &format!("--model {model}")).0["test"], baseline["test"]);
    }
    // Alone, the regression also chooses its penalty.
    assert!(recall(&train_into(&desk, "ease", "--model ease").0["valid"]) >= recall(&baselines[2]["valid"]));
    desk.refuses("train log.csv --model trending", 1, "needs a column of times");
    desk.refuses("train log.csv --model buy-again", 2, "needs --repeats");
}

#[test]
fn ease_has_the_coefficients_of_its_closed_form() {
    let desk = desk();
    train_into(&desk, "ease", "--model ease --no-valid");
    let model = Model::load(desk.path("ease")).unwrap();
    let (items, trained) = (model.items.len(), model.train.occupied_columns().len());
    let pairs = nalgebra::DMatrix::from_fn(model.users.len(), items, |user, item| {
        f64::from(model.train.position(user as u32, item as u32).is_some())
    });
    let penalty = 20.0 * (model.train.len() as f64 / trained as f64).sqrt();
    let inverse = (pairs.tr_mul(&pairs) + nalgebra::DMatrix::identity(items, items) * penalty).try_inverse().unwrap();
    let history = model.train.row(3);
    let score = |item: usize| history.iter().map(|&own| -inverse[(own as usize, item)] / inverse[(item, item)]).sum();
    let expected = brute_force(&model, 5, |item| (!history.contains(&item)).then(|| score(item as usize)));
    let recommender = Recommender::new(&model).unwrap().excluding(Exclude::Train);
    assert!(
        recommender
            .recommend(model.users.get(3), 5)
            .unwrap()
            .hits
            .iter()
            .map(|hit| hit.item())
            .eq(expected.iter().map(|it| it.0))
    );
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
    for blend in [None, Some(Blend::of([("user", 1.0), ("trend 1", 0.5)]))] {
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
