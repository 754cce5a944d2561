//! Input that cannot be trained on gets a clear error, and leaves nothing behind.

use mgcf_engine::backend::cpu::Cpu;
use mgcf_engine::config::Settings;
use mgcf_engine::data::Source;
use mgcf_engine::memory::ensure_fits;
use mgcf_engine::nn::Size;
use mgcf_engine::nn::Step;

use crate::support::{Scratch, errors, fails, number};

#[test]
fn bad_files_are_named() {
    let scratch = Scratch::new();
    scratch.write("empty/train.txt", "");
    scratch.write("broken.csv", "user,item\n1,2\n1,3\n2\n2,3\n");
    scratch.refuses("train missing.csv", 1, "missing.csv");
    scratch.refuses("train empty", 1, "train.txt");
    scratch.refuses("train broken.csv", 1, "line 4");
    assert!(!scratch.path("runs").exists());
}

#[test]
fn values_out_of_range_are_wrong_calls() {
    let scratch = Scratch::new();
    for flag in [
        "--dim 0",
        "--dim 513",
        "--layers 9",
        "--candidates 0",
        "--candidates 1025",
        "--batch 0",
        "--epochs 0",
        "--lr 0",
        "--lr NaN",
        "--lr inf",
        "--l2 -1",
        "--q 0",
        "--q 1.5",
        "--lambda 0",
        "--temperature 0",
        "-k 0",
        "--threads 0",
        "--eval-every 0",
        "--candidates 8 --model lightgcn",
        "--rince-weight 1 --model mixgcf",
    ] {
        scratch.refuses(&format!("train demo {flag}"), 2, flag.split(' ').next().unwrap());
    }
    scratch.refuses("train --resume run --lr 0.1", 2, "--lr");
    scratch.refuses("train", 2, "DATA");
    fails(scratch.command("train demo --device cpu").env("MGCF_SIMD", "mmx"), 1, "this processor offers");
}

#[test]
fn a_user_with_every_item_stays_in_the_graph_but_gives_no_samples() {
    let scratch = Scratch::new();
    scratch.write("some/train.txt", "0 0 1 2 3\n1 0 1\n2 2 3 1\n");
    let summary = scratch.train("some --no-valid --epochs 3 --out run");
    assert_eq!(number(&summary["config"]["batch"]), 5.0);
    assert!(scratch.model("run").embeddings.users[..64].iter().all(|value| value.abs() > 0.0));
    scratch.write("all.csv", "user,item\n0,0\n0,1\n1,0\n1,1\n");
    scratch.refuses("train all.csv --split 1:0:0", 1, "every user has every item");
}

#[test]
fn a_run_that_diverges_gives_no_model() {
    let scratch = Scratch::with_log(60, 40, 700);
    for flags in ["--lr 1e30", "--lr 1e30 --epochs 1", "--lr 1e30 --epochs 1 --no-valid", "--temperature 0.001 --q 1"] {
        scratch.refuses(&format!("train log.csv --out run --overwrite {flags}"), 1, "diverged");
        assert!(!scratch.path("run/model.safetensors").exists());
    }
}

#[test]
fn a_run_that_cannot_fit_is_refused_with_the_need() {
    let settings = Settings { dim: Some(512), layers: Some(8), ..Settings::default() };
    let config = settings.resolve(&Source::new("demo").load().unwrap()).unwrap();
    let size = Size { users: 100_000_000, items: 1000, pairs: 100_000_000, samples: 100_000_000 };
    let need = Step::<Cpu>::bytes(&config, size).unwrap();
    // The table and two moments in f32, and nine layers in 16 bits.
    let tables = 100_001_000 * 512 * (3 * 4 + 9 * 2);
    assert!(need > tables && need < tables + tables / 100);
    let refusal =
        ensure_fits("main memory", "this run", [need, 1 << 30], mgcf_engine::backend::SMALLER).unwrap_err().to_string();
    assert!(refusal.contains("1.55 TB") && refusal.contains("1.07 GB") && refusal.contains("`dim`"), "{refusal}");
}

#[test]
fn auto_says_why_it_took_the_cpu_and_cuda_never_falls_back() {
    let scratch = Scratch::with_log(60, 40, 700);
    let hidden = [("CUDA_VISIBLE_DEVICES", ""), ("STAND_IN_DEVICES", "0")];
    let output = scratch.command("devices").envs(hidden).output().unwrap();
    let listing = String::from_utf8(output.stdout).unwrap();
    let reason = listing.split_once("cuda    none: ").unwrap().1.trim();
    assert!(
        ["were not built", "no NVIDIA driver", "sees no GPU"].iter().any(|known| reason.contains(known)),
        "{reason}"
    );
    assert!(errors(&scratch.command("train log.csv --epochs 1").envs(hidden).output().unwrap()).contains(reason));
    fails(scratch.command("train log.csv --device cuda").envs(hidden), 1, reason);
}
