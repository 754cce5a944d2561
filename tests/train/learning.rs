//! What a run learns, chooses and records.

use mgcf_engine::config::{Preset, Settings};
use mgcf_engine::data::{Dataset, Source, Split};
use mgcf_engine::train::{Hardware, Trainer};
use serde_json::{Value, json};

use crate::support::{Scratch, curve, errors, number};

#[test]
fn every_model_beats_popularity_on_the_demo() {
    let scratch = Scratch::new();
    for model in ["mgcf", "mixgcf", "lightgcn"] {
        let summary = scratch.train(&format!("demo --model {model} --epochs 6"));
        let (recall, popular) =
            (number(&summary["test"]["recall@20"]), number(&summary["test_popularity"]["recall@20"]));
        assert!(recall > 2.0 * popular && popular > 0.0, "{model}: {recall} against {popular}");
        assert_eq!(number(&summary["epochs"][0]["rince"]) < 0.0, model == "mgcf");
        let saved: Value = serde_json::from_slice(&scratch.read(&format!("runs/demo-{model}/summary.json"))).unwrap();
        assert_eq!(saved, summary);
    }
}

#[test]
fn one_seed_gives_one_model_whatever_the_threads() {
    let scratch = Scratch::with_log(6000, 900, 70_000);
    let run = |name: &str, flags: &str| {
        let summary =
            scratch.train(&format!("log.csv --device cpu --epochs 2 --batch 5000 --candidates 9 --out {name} {flags}"));
        (curve(&summary, "loss"), scratch.read(&format!("{name}/model.safetensors")))
    };
    let single = run("one", "--threads 1");
    assert!(single == run("two", "--threads 2") && single == run("seven", "--threads 7"));
    assert_ne!(single.0, run("other", "--seed 1").0);
    assert_eq!(scratch.model("one").test, scratch.model("other").test);
}

#[test]
fn the_model_is_that_of_the_best_validation_epoch() {
    let scratch = Scratch::with_log(400, 300, 9000);
    let stopped = scratch.train("log.csv --out stopped --lr 0.05 --eval-every 1 --patience 3");
    let recalls: Vec<f64> = curve(&stopped, "valid").iter().map(|valid| number(&valid["recall@20"])).collect();
    let best = number(&stopped["best_epoch"]) as usize;
    assert_eq!(recalls.len(), best + 3);
    assert!(recalls.iter().all(|&recall| recall <= recalls[best - 1]));

    let exact = scratch.train(&format!("log.csv --out exact --lr 0.05 --eval-every 1000 --epochs {best}"));
    assert_eq!(scratch.model("stopped").embeddings.users, scratch.model("exact").embeddings.users);
    assert_eq!((&stopped["test"], &stopped["valid"]), (&exact["test"], &exact["valid"]));
}

#[test]
fn a_refit_is_a_fresh_run_on_train_plus_validation() {
    let scratch = Scratch::with_log(400, 300, 9000);
    assert!(scratch.command("split log.csv --out parts").output().unwrap().status.success());
    let refit = scratch.train("parts --out refit --refit --epochs 4 --blend false");
    let plain = scratch.train(&format!("parts --out plain --blend false --no-valid --epochs {}", refit["best_epoch"]));
    assert_eq!(json!(refit["refit_epochs"].as_array().unwrap().len()), refit["best_epoch"]);
    assert_eq!(scratch.model("refit").embeddings.ego, scratch.model("plain").embeddings.ego);
    assert_eq!(refit["test"], plain["test"]);
}

#[test]
fn a_final_model_trains_on_every_pair() {
    let scratch = Scratch::with_log(400, 300, 9000);
    let advice = |args| errors(&scratch.command(args).output().unwrap()).contains("train with --final");
    assert!(advice("train log.csv --epochs 1") && !advice("train log.csv --epochs 2 --final --out all"));
    assert_eq!(scratch.model("all").trained_pairs().len(), 9000);
}

#[test]
fn init_starts_from_the_earlier_model_and_holds_none_of_its_pairs_out() {
    let scratch = Scratch::with_log(400, 300, 9000);
    scratch.train("log.csv --out monday --dim 24 --epochs 6 --final");
    let new: String = (0..90).map(|n| format!("{},{}\n", 1000 + n / 10, if n % 10 == 0 { 5000 } else { n })).collect();
    scratch.write("more.csv", &(new + &String::from_utf8(scratch.read("log.csv")).unwrap()));
    let summary = scratch.train("more.csv --init monday --out tuesday --epochs 1 --lr 1e-20 --preset paper");
    assert!(number(&summary["data"]["train"]) > 9000.0 && number(&summary["data"]["test"]) > 0.0);

    let (old, new) = (scratch.model("monday"), scratch.model("tuesday"));
    assert!(new.test.occupied_rows().iter().all(|&user| old.users.find(new.users.get(user)).is_none()));
    let row = |model: &mgcf_engine::model::Model, id: &str| {
        let node = model.users.len() + model.items.find(id.as_bytes()).unwrap() as usize;
        model.embeddings.ego[node * 24..][..24].to_vec()
    };
    assert_eq!(row(&new, "17"), row(&old, "17"));
    assert!(row(&new, "5000").iter().all(|value| value.abs() > 0.0));
    scratch.refuses("train more.csv --init monday --dim 8", 1, "24 dimensions");
}

#[test]
fn scores_follow_the_protocol() {
    let scratch = Scratch::new();
    // User 0 can only be given items 2 and 3. Item 9 and user 7 have no training pair.
    scratch.write("data/train.txt", "0 0 1\n1 2 3 0\n2 1\n");
    scratch.write("data/test.txt", "0 2 3 9\n7 0\n");
    let summary = scratch.train("data --no-valid --epochs 1 --blend false");
    let ndcg = (1.0 + 1.0 / 3f64.log2()) / (1.5 + 1.0 / 3f64.log2());
    assert_eq!(number(&summary["test"]["recall@20"]), 1.0 / 3.0);
    assert!((number(&summary["test"]["ndcg@20"]) - ndcg / 2.0).abs() < 1e-15);
    assert_eq!((&summary["data"]["cold_users"], &summary["valid"]), (&json!(1), &Value::Null));
    // With a second stage, user 7 is scored on the fallback.
    let groups = &scratch.train("data --no-valid --epochs 1")["test_groups"];
    assert_eq!(["known_users", "unknown_users"].map(|group| number(&groups[group]["recall@20"])), [2.0 / 3.0, 1.0]);
}

#[test]
fn auto_follows_the_size_of_the_data() {
    let data = Source::new("demo").load().unwrap();
    let trainer = Trainer::new(data, &Settings::default(), Hardware::default()).unwrap();
    let config = trainer.config();
    assert_eq!(
        (
            config.optimizer.batch,
            config.negatives.candidates(),
            config.optimizer.lr,
            config.l2,
            config.stopping.eval_every
        ),
        (1024, 4, 0.01, 1e-3, 2)
    );
}

#[test]
fn auto_narrows_the_candidates_and_samples_validation_only_on_large_data() {
    let resolve = |count: u32, preset| {
        let pairs = (0..8 * count).map(|n| ((n / 8).to_string(), ((n / 8 + n % 8) % count).to_string()));
        let data = Dataset::from_pairs(pairs, &Split { shares: "7:1:0".parse().unwrap(), ..Split::default() }).unwrap();
        let config = Settings { preset, ..Settings::default() }.resolve(&data).unwrap();
        (config.negatives.window(), config.valid_users, config.optimizer.epsilon < 1e-8)
    };
    assert_eq!(resolve(4000, Preset::Auto), (None, 4000, false));
    assert_eq!(resolve(200_000, Preset::Auto), (Some(32_768), 14_000, true));
    assert_eq!(resolve(200_000, Preset::Paper), (None, 14_000, false));
}

#[test]
fn schedules_are_short_only_on_large_data_and_unless_more_epochs_are_asked_for() {
    let data = |users: u32, each: u32| {
        let pairs = (0..users * each).map(|n| ((n / each).to_string(), (n % 1009).to_string()));
        Dataset::from_pairs(pairs, &Split { shares: "7:1:0".parse().unwrap(), ..Split::default() }).unwrap()
    };
    let schedule = |data: &Dataset, preset, epochs, blend| {
        let config = Settings { preset, epochs, blend, ..Settings::default() }.resolve(data).unwrap();
        (config.stopping.epochs, config.optimizer.lr)
    };
    let (small, sparse, large) = (data(4000, 32), data(75_000, 8), data(20_000, 32));
    for data in [&small, &sparse] {
        assert_eq!(schedule(data, Preset::Auto, None, None), (24, 0.01));
    }
    assert_eq!(schedule(&large, Preset::Auto, None, None), (10, 0.03));
    assert_eq!(schedule(&large, Preset::Auto, Some(10), None), (10, 0.03));
    assert_eq!(schedule(&large, Preset::Auto, Some(24), None), (24, 0.01));
    assert_eq!(schedule(&large, Preset::Auto, None, Some(false)), (300, 0.01));
    assert_eq!(schedule(&small, Preset::Best, None, None), (36, 0.03));
    assert_eq!(schedule(&large, Preset::Best, None, None), (20, 0.045));
    assert_eq!(schedule(&large, Preset::Best, Some(36), None), (36, 0.03));
}

#[test]
fn the_ends_of_every_range_train() {
    let scratch = Scratch::with_log(60, 40, 700);
    for flags in [
        "--dim 1 --layers 0 --candidates 1",
        "--dim 512 --layers 8 --candidates 1024",
        "--batch 1 --precision f32",
        "-k 1000000 --batch 99999",
    ] {
        let summary = scratch.train(&format!("log.csv --epochs 2 {flags}"));
        assert!(curve(&summary, "bpr").iter().all(|bpr| (0.1..1.0).contains(&number(bpr))), "{flags}");
    }
}
