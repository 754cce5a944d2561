//! Rows of every kind, several lengths, the paired test, the breakdown, and noise.

use std::collections::BTreeMap;

use mgcf_engine::data::{Source, Split, SplitBy};
use serde_json::Value;

use crate::support::{Scratch, number, summary};
use crate::{SMALL, scratch, study, text};

fn test_score(row: &Value, metric: &str) -> f64 {
    number(&row["scores"]["test"][metric]["mean"])
}

#[test]
fn a_row_has_its_own_flags_and_is_scored_at_every_length() {
    let scratch = scratch();
    let models = "mgcf,mgcf:layers=1:name=Ours,lightgcn:contrast-weight=0.1:q=0.3,item-knn";
    let results = study(&scratch, "compare", &format!("--models {models} --layers 2 --seeds 2 -k 10,5,30 --out all"));
    let rows = results["rows"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| (row["name"].as_str().unwrap(), row["runs"].as_array().unwrap().len()))),
        [("mgcf", 2), ("Ours", 2), ("lightgcn,contrast-weight=0.1,q=0.3", 2), ("item-knn", 1)]
    );
    assert_eq!([0, 1].map(|row| &rows[row]["settings"]["layers"]), ["2", "1"]);
    assert_eq!(rows[2]["settings"]["q"], "0.3");
    scratch.train(&format!("{SMALL} --blend false --layers 1 -k 10 --out alone"));
    assert!(scratch.read("alone/model.safetensors") == scratch.read("all/Ours/seed-0/model.safetensors"));
    let alone = summary(&mut scratch.command("evaluate alone -k 5,10,30 --json"));
    assert_eq!(rows[1]["runs"][0]["outcome"]["test"], alone["test"]);
    assert_eq!(results["test_popularity"], alone["test_popularity"]);

    let best = rows.iter().map(|row| test_score(row, "ndcg@30")).fold(0.0, f64::max);
    for (file, bold) in [("table.md", "**"), ("table.tex", "\\textbf{"), ("report.html", "<strong>")] {
        assert!(text(&scratch, &format!("all/{file}")).contains(&format!("{bold}{best:.4}")), "{file}");
    }
}

/// Five users have one test item each. They differ in activity, and the items in popularity.
fn tiny() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("d/train.csv", "user,item\nu1,a\nu2,a\nu2,b\nu3,a\nu3,b\nu3,c\nu4,a\nu4,b\nu4,c\nu4,d\nu5,e\n");
    scratch.write("d/test.csv", "user,item\nu1,b\nu2,c\nu3,d\nu4,e\nu5,a\nnew,a\n");
    scratch
}

#[test]
fn given_lists_are_scored_by_the_same_rules_and_tested_in_pairs() {
    let scratch = tiny();
    // All six hit, once u1's training item is left out. The same lists follow in three other forms.
    let lists =
        [("u1", "a"), ("u1", "b"), ("u2", "c"), ("u2", "e"), ("u3", "d"), ("u4", "e"), ("u5", "a"), ("new", "a")];
    let rows = |line: &dyn Fn(usize, &str, &str) -> String| {
        Vec::from_iter(lists.iter().enumerate().map(|(at, (user, item))| line(at, user, item)))
    };
    let backwards = |lines: Vec<String>| String::from_iter(lines.into_iter().rev());
    scratch.write("right.csv", &format!("user,item\n{}", rows(&|_, user, item| format!("{user},{item}\n")).concat()));
    let ranked = backwards(rows(&|at, user, item| format!("{item};{at};{user}\n")));
    scratch.write("ranked.csv", &format!("Item_ID;Rank;User_ID\n{ranked}"));
    let scored =
        rows(&|at, user, item| format!("{{\"user\": \"{user}\", \"item\": \"{item}\", \"score\": -{at}.5}}\n"));
    scratch.write("scored.jsonl", &backwards(scored));
    let compare = |lists: &str| {
        summary(
            &mut scratch.command(&format!("compare d --no-valid --models popular -k 1 --device cpu --json {lists}")),
        )
    };
    for file in ["right.csv", "ranked.csv", "scored.jsonl"] {
        assert_eq!(test_score(&compare(&format!("--lists {file}"))["rows"][1], "recall@1"), 1.0, "{file}");
    }

    // An unknown item keeps its place. Against a row that misses nobody, the differences are 0, 0, 1, 1, 1 and 1.
    scratch.write("half.csv", "user,item\nu1,b\nu2,c\nu3,zz\nu3,d\nu4,a\nu5,b\n");
    let results = compare("--lists right.csv --lists Other=half.csv");
    let other = &results["rows"][2];
    assert_eq!((&other["name"], test_score(other, "recall@1")), (&"Other".into(), 2.0 / 6.0));
    // t = √10 with 5 degrees of freedom, as scipy.stats.ttest_1samp gives it.
    assert!((number(&other["p"]["recall@1"]) - 0.025_031_015_818).abs() < 1e-9, "{}", other["p"]);
    let strata = results["strata"].as_array().unwrap().iter().zip(other["breakdown"].as_array().unwrap());
    let found: BTreeMap<_, _> = strata
        .map(|(it, recall)| (format!("{} {}", it["of"].as_str().unwrap(), it["pairs"]), number(recall)))
        .collect();
    let expected = [
        ("users [0,1]", 1.0 / 3.0),
        ("users [2,3]", 0.5),
        ("users [4,4]", 0.0),
        ("items [1,1]", 0.0),
        ("items [2,3]", 1.0),
        ("items [4,4]", 0.0),
    ];
    assert_eq!(found, expected.map(|(name, recall)| (name.to_owned(), recall)).into());
    let caption = results["caption"].as_str().unwrap();
    assert!(
        caption.contains("without a list, who score zero: 1") && caption.contains("unknown user or item: 1"),
        "{caption}"
    );
}

#[test]
fn bad_lists_are_refused_before_anything_is_trained() {
    let scratch = tiny();
    for (content, cause) in [
        ("u1,b\nu2,c\n", "expected a header"),
        ("user,item\n", "no rows"),
        ("user,item\n0,1\n1,2\n", "and not indices"),
        ("user,item,score\nu1,b,NaN\n", "line 2: expected a number"),
    ] {
        scratch.write("bad.csv", content);
        scratch.refuses("compare d --no-valid --models popular --lists bad.csv", 1, cause);
    }
    scratch.refuses("compare d --no-valid --models popular --lists popular=bad.csv", 2, "two rows are called");
    assert!(!scratch.path("runs").exists());
}

#[test]
fn a_sweep_plots_each_setting() {
    let scratch = scratch();
    study(&scratch, "sweep", "--grid layers=2,0,1 --grid precision=mixed,f32 --out grid");
    let page = text(&scratch, "grid/report.html");
    let lines = |flag| {
        page.split(&format!("<figcaption>Recall@20 against {flag}"))
            .nth(1)
            .unwrap()
            .split("</figure>")
            .next()
            .unwrap()
            .matches("<polyline")
            .count()
    };
    assert_eq!(["layers", "precision"].map(lines), [2, 3]);
}

#[test]
fn noise_changes_that_share_of_the_training_pairs_and_nothing_else() {
    let scratch = scratch();
    let timed: String = text(&scratch, "log.csv")
        .lines()
        .skip(1)
        .zip(1_600_000_000..)
        .map(|(row, at)| format!("{row},{at}\n"))
        .collect();
    scratch.write("timed.csv", &format!("user,item,timestamp\n{timed}"));
    for (file, by) in [("log.csv", SplitBy::Random), ("timed.csv", SplitBy::Last)] {
        let source = Source { split: Split { by, ..Split::default() }, ..Source::new(scratch.path(file)) };
        let [clean, little, much] = [0.0, 0.1, 0.2].map(|noise| Source { noise, ..source.clone() }.load().unwrap());
        assert_eq!((&much.valid, &much.test, much.train.offsets()), (&clean.valid, &clean.test, clean.train.offsets()));
        let wrong = much.train.without(&clean.train);
        assert_eq!(wrong.len(), (0.2 * clean.train.len() as f64).round() as usize);
        assert_eq!(wrong.without(&clean.valid).without(&clean.test), wrong);
        assert!(clean.train.without(&little.train).without(&clean.train.without(&much.train)).is_empty());
        assert_eq!(much.evidence.events_of(&[&much.train]).pairs(much.items.len()), much.train);
    }
}
