//! The figures, against separate runs of `train`.

use serde_json::Value;

use crate::support::{curve, number};
use crate::{SMALL, scratch, study, text};

/// The two sides differ only in the order of a few f64 operations.
#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((number(found) - expected).abs() < 1e-12, "{found} is not {expected}");
}

#[test]
fn a_comparison_has_the_means_deviations_and_gains_of_separate_runs() {
    let scratch = scratch();
    let flags = "--models lightgcn,mgcf,mixgcf --seeds 2 --seed 5 --candidates 3 --refit -k 10 --out all";
    let results = study(&scratch, "compare", flags);
    let mut means = Vec::new();
    for (index, model) in ["lightgcn", "mgcf --candidates 3", "mixgcf --candidates 3"].into_iter().enumerate() {
        let row = &results["rows"][index];
        let [a, b] = [5, 6].map(|seed| {
            let alone = format!("alone-{index}-{seed}");
            let summary = scratch
                .train(&format!("{SMALL} --blend false --model {model} --seed {seed} --refit -k 10 --out {alone}"));
            let inside = format!("all/{}/seed-{seed}/model.safetensors", row["name"].as_str().unwrap());
            assert!(scratch.read(&inside) == scratch.read(&format!("{alone}/model.safetensors")));
            assert_eq!(results["test_popularity"], summary["test_popularity"]);
            summary
        });
        assert_near(&row["scores"]["best_epoch"]["mean"], (number(&a["best_epoch"]) + number(&b["best_epoch"])) / 2.0);
        let [a, b] = [a, b].map(|summary| number(&summary["test"]["recall@10"]));
        assert!(a != b);
        assert_near(&row["scores"]["test"]["recall@10"]["mean"], (a + b) / 2.0);
        assert_near(&row["scores"]["test"]["recall@10"]["deviation"], (a - b).abs() / 2f64.sqrt());
        means.push((a + b) / 2.0);
    }
    for index in 0..3 {
        let best_other = means[(index + 1) % 3].max(means[(index + 2) % 3]);
        assert_near(&results["rows"][index]["gain"]["recall@10"], means[index] / best_other - 1.0);
    }
    let caption = results["caption"].as_str().unwrap();
    for words in ["--candidates does not apply to lightgcn", "seeds 5 to 6", "train plus validation", "dim 8"] {
        assert!(caption.contains(words), "{caption}");
    }
    assert!(scratch.command("recommend all/mgcf/seed-5 --user 0").output().unwrap().status.success());
}

#[test]
fn a_sweep_chooses_on_validation_and_hands_its_settings_on() {
    let scratch = scratch();
    let results = study(&scratch, "sweep", "--model mixgcf --l2 0.002 --grid lr=0.01,0.1 --grid layers=0,2 --out grid");
    let mut best = (0.0, String::new(), Value::Null);
    for (index, (lr, layers)) in [(0.01, 0), (0.01, 2), (0.1, 0), (0.1, 2)].into_iter().enumerate() {
        let alone =
            scratch.train(&format!("{SMALL} --blend false --model mixgcf --l2 0.002 --lr {lr} --layers {layers}"));
        let (row, name) = (&results["rows"][index], format!("layers={layers},lr={lr}"));
        let recall = number(&alone["valid"]["recall@20"]);
        assert_eq!(row["name"], name);
        assert_near(&row["scores"]["valid"]["recall@20"]["mean"], recall);
        let kept: Value = serde_json::from_str(&text(&scratch, &format!("grid/{name}/seed-0/summary.json"))).unwrap();
        assert_near(&row["scores"]["seconds"]["mean"], curve(&kept, "seconds").iter().map(number).sum());
        if recall > best.0 {
            best = (recall, name, alone);
        }
    }
    assert_eq!(results["chosen"], best.1);

    let compared = study(&scratch, "compare", "--models mixgcf,lightgcn --seeds 1 --layers 1 --settings-from grid");
    assert_eq!(compared["rows"][0]["runs"][0]["outcome"]["test"], best.2["test"]);
    assert_eq!(compared["rows"][1]["settings"]["layers"], "1");
    assert!(text(&scratch, "runs/log-compare/table.md").contains(&format!("chose {} on validation", best.1)));
}

#[test]
fn test_scores_cannot_sway_a_sweep() {
    let scratch = scratch();
    let flags = "--grid lr=0.03,0.1 --out grid";
    let first = study(&scratch, "sweep", flags);
    let other = first["rows"].as_array().unwrap().iter().position(|row| row["name"] != first["chosen"]).unwrap();
    let path = format!("grid/{}/seed-0/summary.json", first["rows"][other]["name"].as_str().unwrap());
    let mut summary: Value = serde_json::from_slice(&scratch.read(&path)).unwrap();
    for (part, chosen) in [("test", &first["chosen"]), ("valid", &first["rows"][other]["name"])] {
        summary[part]["recall@20"] = 1.0.into();
        scratch.write(&path, &summary.to_string());
        assert_eq!(&study(&scratch, "sweep", flags)["chosen"], chosen);
    }
}
