//! NGCF, PinSage, SGL and GTN, through the commands.

use mgcf_engine::backend::DeviceChoice;
use mgcf_engine::config::{ModelKind, NegativeKind, Precision, Settings};
use mgcf_engine::data::Source;
use mgcf_engine::train::Hardware;
use serde_json::{Value, json};

use crate::resuming::compare_broken_with_unbroken;
use crate::support::{Scratch, number, summary};

const MODELS: [ModelKind; 4] = [ModelKind::Ngcf, ModelKind::Pinsage, ModelKind::Sgl, ModelKind::Gtn];

#[test]
fn each_beats_popularity_and_serves_what_it_scored() {
    let scratch = Scratch::with_log(600, 400, 15_000);
    for model in MODELS.map(ModelKind::name) {
        let trained =
            scratch.train(&format!("log.csv --model {model} --dim 24 --epochs 40 --blend false --out {model}"));
        let [own, popular] = ["test", "test_popularity"].map(|key| number(&trained[key]["recall@20"]));
        assert!(own > 1.1 * popular, "{model}: {own} against {popular}");
        let ask = |args: &str| summary(&mut scratch.command(&args.replace("RUN", model)));
        assert_eq!(ask("evaluate RUN --json")["test"]["recall@20"], trained["test"]["recall@20"], "{model}");
        for command in ["recommend RUN --user 5", "similar RUN --item 5"] {
            assert_eq!(ask(command)["items"].as_array().unwrap().len(), 20, "{model}");
        }
        assert!(scratch.command(&format!("export {model} --out {model}/vectors")).output().unwrap().status.success());
        let header =
            String::from_utf8_lossy(&scratch.read(&format!("{model}/vectors/user_vectors.npy"))[..128]).into_owned();
        assert!(header.contains(if model == "ngcf" { "(600, 96" } else { "(600, 24" }), "{header}");
    }
    for model in ["ngcf", "pinsage"] {
        scratch.refuses(&format!("recommend {model} --history 1,2"), 1, "is not a sum over their items");
    }
}

#[test]
fn a_history_gives_the_graph_part_of_a_users_vector() {
    let scratch = Scratch::with_log(200, 150, 8000);
    // With one layer, a vector is that part plus a known multiple of the user's own row.
    for name in ["sgl", "gtn"] {
        scratch.train(&format!("log.csv --model {name} --dim 8 --layers 1 --epochs 2 --precision f32 --out {name}"));
        let model = scratch.model(name);
        for user in 0..model.users.len() {
            let items = model.train.row(user);
            let degree = items.len() as f32 + f32::from(name == "gtn");
            let own = if name == "gtn" { 0.5 + 0.5 / degree } else { 0.5 };
            for column in 0..8 {
                let sum: f32 = items.iter().map(|&item| model.embeddings.history[item as usize * 8 + column]).sum();
                let expected = own * model.embeddings.ego[user * 8 + column] + sum / degree.sqrt();
                assert!((model.embeddings.users[user * 8 + column] - expected).abs() < 1e-5, "{name}");
            }
        }
        assert_eq!(
            summary(&mut scratch.command(&format!("recommend {name} --history 1,2")))["items"]
                .as_array()
                .unwrap()
                .len(),
            20
        );
    }
}

#[test]
fn each_resumes_bit_for_bit() {
    for (model, refit) in MODELS.into_iter().zip([false, false, true, true]) {
        let (lr, eval_every, patience) = (Some(0.1), Some(1), Some(1));
        let settings =
            Settings { model, refit, lr, eval_every, patience, dim: Some(20), batch: Some(800), ..Settings::default() };
        let cpu = Hardware { device: DeviceChoice::Cpu, threads: None };
        let summary = compare_broken_with_unbroken(&Scratch::with_log(300, 200, 5000), settings, cpu, 3);
        assert!(summary.best_epoch < summary.epochs.len(), "{model:?}");
    }
}

#[test]
fn no_model_depends_on_the_thread_count() {
    let scratch = Scratch::with_log(900, 700, 9000);
    for model in MODELS.map(ModelKind::name) {
        let [one, five] = [1, 5].map(|threads| {
            let flags = format!("--epochs 2 --batch 2500 --preset paper --dim 33 --device cpu --threads {threads}");
            scratch.train(&format!("log.csv --model {model} {flags} --out run --overwrite"));
            scratch.read("run/model.safetensors")
        });
        assert!(one == five, "{model}");
    }
}

#[test]
fn init_carries_the_weights_over() {
    let scratch = Scratch::with_log(100, 80, 1500);
    scratch.train("log.csv --model ngcf --dim 6 --epochs 3 --out first");
    scratch.train("log.csv --model ngcf --init first --epochs 1 --lr 1e-20 --seed 4 --out second");
    assert_eq!(scratch.model("first").embeddings.weights.len(), 3 * 14 * 6);
    assert_eq!(scratch.model("first").embeddings.weights, scratch.model("second").embeddings.weights);
    scratch.train("log.csv --model pinsage --init first --epochs 1 --out third");
}

#[test]
fn negatives_are_a_choice_of_their_own() {
    let scratch = Scratch::with_log(100, 80, 1500);
    let table = |flags: &str| {
        scratch.train(&format!("log.csv {flags} --dim 8 --epochs 2 --out run --overwrite"));
        scratch.model("run").embeddings.ego.clone()
    };
    assert_eq!(table("--model lightgcn --negatives mixed"), table("--model mixgcf"));
    assert_eq!(table("--model mixgcf --negatives uniform"), table("--model lightgcn"));
    assert_ne!(table("--model ngcf --negatives mixed --candidates 9"), table("--model ngcf"));
}

#[test]
fn the_rate_decays_from_the_second_epoch_on() {
    let scratch = Scratch::with_log(100, 80, 1500);
    let tables = |flags: &str| {
        [1, 2].map(|epochs| {
            scratch.train(&format!(
                "log.csv {flags} --no-valid --dim 8 --batch 5000 --epochs {epochs} --out run --overwrite"
            ));
            scratch.model("run").embeddings.ego.clone()
        })
    };
    // An epoch is one step, so halving the second one's rate halves its move.
    let ([first, steady], [same, halved]) = (tables("--decay 1"), tables("--decay 0.5"));
    assert!(first == same && first != steady);
    assert!((0..first.len()).all(|n| (halved[n] - (first[n] + steady[n]) / 2.0).abs() < 1e-6));
}

#[test]
fn auto_keeps_uniform_negatives_from_overfitting_small_data() {
    let scratch = Scratch::with_log(600, 400, 15_000);
    let [auto, loose] =
        ["", "--l2 1e-4"].map(|flags| {
            number(
                &scratch.train(&format!("log.csv --model lightgcn --blend false --epochs 80 --eval-every 80 {flags}"))
                    ["valid"]["recall@20"],
            )
        });
    assert!(auto > 1.02 * loose, "{auto} against {loose}");
}

#[test]
fn paper_has_the_authors_settings() {
    let scratch = Scratch::with_log(200, 150, 4000);
    for (model, expected) in [
        ("ngcf", json!({"batch": 1024, "lr": 1e-4, "dim": 64, "layers": 3, "mixup": false})),
        ("pinsage", json!({"layers": 2, "neighbours": 50})),
        ("sgl", json!({"dropout": 0.1, "contrast_weight": 0.1, "temperature": 0.2, "batch": 2048, "group": 2048})),
        ("gtn", json!({"dim": 256, "layers": 3, "clip": 4.0, "dropout": 0.1, "draw": "users"})),
    ] {
        let config: Value =
            scratch.train(&format!("log.csv --model {model} --preset paper --epochs 1"))["config"].take();
        expected
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(name, value)| assert_eq!(&config[name], value, "{model}: {name}"));
    }
}

#[test]
fn settings_that_a_model_cannot_take_are_wrong_calls() {
    let scratch = Scratch::with_log(60, 40, 700);
    for (flags, cause) in [
        ("--model ngcf --dim 200", "4 layers of 200 make 800"),
        ("--model gtn --layers 0", "--layers must be from 1"),
        ("--model ngcf --candidates 8", "use --negatives mixed"),
        ("--model sgl --temperature 0.01", "--temperature must be from 0.03"),
        ("--model sgl --dropout 1", "--dropout must be"),
        ("--model sgl --clip 1", "use --model gtn"),
        ("--model gtn --neighbours 5", "use --model pinsage"),
        ("--dropout 0.2", "use --model sgl or gtn"),
    ] {
        scratch.refuses(&format!("train log.csv {flags}"), 2, cause);
    }
}

#[test]
fn auto_stops_sooner_only_before_a_second_stage_and_selects_for_ngcf_in_f32() {
    let data = Source::new("demo").load().unwrap();
    let config = |settings: Settings| settings.resolve(&data).unwrap();
    let [blended, plain] = [true, false].map(|blend| config(Settings { blend: Some(blend), ..Settings::default() }));
    assert_eq!(blended.stopping.epochs, 1536 / (data.train.len() / blended.optimizer.batch));
    assert_eq!((blended.stopping.patience, plain.stopping.patience, plain.stopping.epochs), (3, 8, 300));
    let precision = |negatives| config(Settings { model: ModelKind::Ngcf, negatives, ..Settings::default() }).precision;
    assert_eq!([Some(NegativeKind::Mixed), None].map(precision), [Precision::F32, Precision::Mixed]);
}
