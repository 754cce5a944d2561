//! Scores on a model's own test pairs, and on others.

use bstr::ByteSlice;
use mgcf_engine::config::Settings;
use mgcf_engine::data::{Csr, Ids};
use mgcf_engine::serve::{Evaluator, HeldOut};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_metrics_are_those_of_ranx() {
    // As `scripts/cross_check.py` prints them for the fixture, to twelve places.
    let ranx = [
        ("recall@5", 0.287272831838),
        ("ndcg@5", 0.266514230649),
        ("precision@5", 0.191304347826),
        ("hit_rate@5", 0.594202898551),
        ("map@5", 0.175971934668),
        ("mrr@5", 0.374154589372),
        ("recall@50", 0.849033816425),
        ("ndcg@50", 0.446452262696),
        ("map@50", 0.257575236038),
    ];
    let scores = Evaluator::new(&fixture()).unwrap().score(&cpu(), &[5, 50, usize::MAX]).unwrap();
    for (name, expected) in ranx {
        assert!((scores.test[name] - expected).abs() < 1e-12, "{name} is {}", scores.test[name]);
    }
    assert_eq!(scores.test[&format!("coverage@{}", usize::MAX)], 1.0);
    assert_eq!(scores.data, HeldOut { users: 69, pairs: 214, cold_users: 5, cold_item_pairs: 1, ..HeldOut::default() });
}

#[test]
fn a_runs_own_test_pairs_reproduce_its_summary_exactly() {
    let desk = Desk::new();
    desk.call("synth --users 200 --items 150 --pairs 3000 --out data.csv", 0);
    desk.call("split data.csv --out parts", 0);
    for flags in ["--blend false", "--refit"] {
        desk.call(&format!("train parts --out own --overwrite --epochs 2 -k 7 --device cpu {flags}"), 0);
        let summary: Value = serde_json::from_slice(&desk.read("own/summary.json")).unwrap();
        for line in ["evaluate own --json", "evaluate own parts/test.csv --json"] {
            let scores: Value = serde_json::from_str(&desk.call(line, 0).0).unwrap();
            for part in ["test", "test_popularity"] {
                assert_eq!(scores[part].as_object().unwrap().len(), 4 * 7);
                summary[part].as_object().unwrap().iter().for_each(|(name, is)| assert_eq!(&scores[part][name], is));
            }
        }
        let [model, popular] = ["test", "test_popularity"].map(|part| summary[part]["ndcg@7"].as_f64().unwrap());
        let table = desk.call("evaluate own", 0).0.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            table.contains(&format!("ndcg@7 {model:.4} ")) && table.contains(&format!("{popular:.4} precision@7")),
            "{table}"
        );
    }
}

#[test]
fn a_test_file_counts_strangers_as_misses_and_reports_trained_pairs() {
    let (desk, mut model) = (Desk::new(), fixture());
    // User 7's list starts with sku-10, sku-23 and sku-38, as long as their own test items are out of the way.
    model.train = model.train.union(&model.test.filtered(|user, _| user == 1));
    model.save(desk.path("run/model.safetensors")).unwrap();
    let line = |user: u32, part: &Csr| {
        [model.users.get(user), b"\t", model.items.get(part.row(user as usize)[0]), b"\n"].concat()
    };
    let fresh = b"user\titem\n7\tsku-23\n7\tnothing\nstranger\tsku-29\n".to_vec();
    desk.put("test.tsv", [fresh, line(1, &model.train), line(model.valid.occupied_rows()[0], &model.valid)].concat());

    let (out, notes) = desk.call("evaluate run test.tsv -k 2,1 --json --per-user users.jsonl", 0);
    let scores: Value = serde_json::from_str(&out).unwrap();
    let data =
        json!({"users": 2, "pairs": 3, "trained_pairs": 1, "valid_pairs": 1, "cold_users": 1, "cold_item_pairs": 1});
    assert_eq!(scores["data"], data);
    assert_eq!(["recall@1", "recall@2", "mrr@2"].map(|name| scores["test"][name].as_f64().unwrap()), [0.0, 0.25, 0.25]);
    assert!(notes.contains("trained on them: 1"), "{notes}");
    let users = json_lines(desk.read("users.jsonl").to_str().unwrap());
    let recalls: Vec<_> = users.iter().map(|user| json!([user["user"], user["recall@2"]])).collect();
    assert_eq!(json!(recalls), json!([["7", 0.5], ["stranger", 0.0]]));

    desk.call("evaluate run test.tsv -k 1 --per-user users.csv", 0);
    let zeros = ",0.0".repeat(6);
    let expected = format!("user,recall@1,ndcg@1,precision@1,hit_rate@1,map@1,mrr@1\n7{zeros}\nstranger{zeros}\n");
    assert_eq!(desk.read("users.csv").as_bstr(), expected);
}

#[test]
fn pairs_that_cannot_be_scored_are_refused() {
    let model = train("1:0:0", Settings::default()).model;
    assert_fails(Evaluator::new(&model), "no test pairs");
    assert_fails(Evaluator::with_pairs(&model, &model.users, &model.items, &model.train), "all 1500 pairs");
    assert_fails(Evaluator::with_pairs(&model, &model.items, &model.users, &model.train.transposed()), "none of the");
    assert_fails(Evaluator::with_pairs(&model, &Ids::default(), &Ids::default(), &Csr::empty(0, 0)), "none of the");
    assert_fails(Evaluator::new(&fixture()).unwrap().score(&cpu(), &[0]), "at least one");
}
