//! `train --device cuda`. Tests named `cuda_*` run on any driver, and `stand_in_*` on the stand-in alone.

use mgcf_engine::config::Settings;
use mgcf_engine::data::Source;
use mgcf_engine::train::{Hardware, Trainer};

use crate::support::{Scratch, curve, errors, fails, number};

const SMALL: &str = "log.csv --epochs 2 --eval-every 1 --batch 300 --layers 2";

#[test]
#[ignore = "needs a CUDA driver"]
fn cuda_training_matches_the_cpu() {
    let scratch = Scratch::with_log(90, 70, 1400);
    // In f32 the devices differ by the order of sums. In 16 bits that can tip a rounding, and so a winner.
    for (flags, tolerance) in [
        ("--precision f32 --dim 20", 1e-4),
        ("--dim 64", 3e-2),
        ("--model lightgcn --dim 70", 3e-2),
        ("--model ngcf --precision f32 --dim 20", 1e-3),
        ("--model pinsage --precision f32 --dim 20", 1e-3),
        ("--model sgl --precision f32 --dim 20", 1e-3),
        ("--model gtn --precision f32 --dim 20", 1e-3),
    ] {
        let [gpu, cpu] = ["cuda", "cpu"]
            .map(|device| scratch.train(&format!("{SMALL} {flags} --device {device} --out {device} --overwrite")));
        assert_eq!(gpu["device"], "cuda");
        for (gpu, cpu) in curve(&gpu, "loss").iter().zip(&curve(&cpu, "loss")) {
            assert!((number(gpu) - number(cpu)).abs() <= tolerance / 100.0, "{flags}: loss {gpu} against {cpu}");
        }
        assert!((number(&gpu["test"]["recall@20"]) - number(&cpu["test"]["recall@20"])).abs() <= tolerance, "{flags}");
        let [gpu, cpu] = ["cuda", "cpu"].map(|run| scratch.model(run).embeddings.ego.clone());
        let distance =
            gpu.iter().zip(&cpu).map(|(a, b)| (a - b).powi(2)).sum::<f32>() / cpu.iter().map(|b| b * b).sum::<f32>();
        assert!(f64::from(distance.sqrt()) <= tolerance, "{flags}: the tables are {} apart", distance.sqrt());
    }
}

#[test]
#[ignore = "needs a CUDA driver"]
fn cuda_is_chosen_by_auto_and_resumes_bit_for_bit() {
    let scratch = Scratch::with_log(90, 70, 1400);
    let settings = Settings { epochs: Some(2), batch: Some(300), dim: Some(8), ..Default::default() };
    let summary = crate::resuming::compare_broken_with_unbroken(&scratch, settings, Default::default(), 2);
    assert_eq!(summary.device, "cuda");
}

#[test]
#[ignore = "needs a CUDA driver"]
fn cuda_serves_the_same_lists_as_the_cpu() {
    let scratch = Scratch::with_log(90, 70, 1400);
    scratch.train("log.csv --epochs 1 --device cpu --out run");
    for command in ["recommend run --all -k 40", "similar run --item 3", "evaluate run --json"] {
        let [gpu, cpu] =
            ["cuda", "cpu"].map(|device| scratch.command(&format!("{command} --device {device}")).output().unwrap());
        assert!(
            gpu.status.success() && !gpu.stdout.is_empty() && gpu.stdout == cpu.stdout,
            "{command}: {}",
            errors(&gpu)
        );
    }
}

#[test]
#[ignore = "needs a CUDA driver"]
fn cuda_fits_the_same_blend_as_the_cpu() {
    let scratch = Scratch::with_log(90, 70, 1400);
    let flags = "log.csv --preset best --precision f32 --dim 4 --layers 1 --epochs 1 --lr 1e-6";
    let [gpu, cpu] = ["cuda", "cpu"].map(|device| scratch.train(&format!("{flags} --device {device} --out {device}")));
    // The devices differ by the order of sums, which the fit magnifies.
    for weight in ["/blend/user", "/blend/degree", "/blend/neighbours", "/blend/hops/2", "/test/recall@20"] {
        let [gpu, cpu] = [&gpu, &cpu].map(|summary| number(summary.pointer(weight).unwrap()));
        assert!((gpu - cpu).abs() < 1e-3, "{weight}: {gpu} against {cpu}");
    }
}

#[test]
#[ignore = "needs the stand-in driver"]
fn stand_in_sees_the_work_stay_on_the_device() {
    // The driver counts for a whole process, and a run's checkpoints depend on time, so a child trains without them.
    if let Ok(epochs) = std::env::var("COUNTED_EPOCHS") {
        let data = Source::new(Scratch::with_log(90, 70, 1400).path("log.csv")).load().unwrap();
        let (epochs, batch, dim) = (epochs.parse().ok(), Some(300), Some(8));
        let settings = Settings { epochs, batch, dim, eval_every: Some(1), blend: Some(false), ..Settings::default() };
        return drop(Trainer::new(data, &settings, Hardware::default()).unwrap().train().unwrap());
    }
    let [short, long] = ["2", "6"].map(|epochs| {
        let output = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--ignored", "stand_in_sees_the_work_stay_on_the_device"])
            .envs([("COUNTED_EPOCHS", epochs), ("STAND_IN_COUNTS", "1")])
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", errors(&output));
        let counts: serde_json::Value =
            serde_json::from_str(errors(&output).rsplit_once("stand-in driver: ").unwrap().1).unwrap();
        move |name| counts[name].as_u64().unwrap()
    });
    assert!(short("allocations") <= 150 && short("synchronisations") <= 24, "{}", short("allocations"));
    // Each further epoch is three replays and a validation.
    let each = |name| (long(name) - short(name)) as f64 / 4.0;
    assert_eq!(["replays", "allocations", "synchronisations", "launches"].map(each), [3.0, 0.0, 3.0, 9.0]);
    // The clock, the lengths and the lists come back, and the table of 160 × 32 floats does not.
    assert!(each("downloaded") <= (64 + 160 * 4 + 90 * 20 * 8) as f64, "{}", each("downloaded"));
    assert!(each("uploaded") < 8000.0, "{}", each("uploaded"));
}

#[test]
#[ignore = "needs the stand-in driver"]
fn stand_in_with_an_idle_kernel_fails_the_self_test_by_name() {
    let scratch = Scratch::new();
    let devices = |fault: &str| {
        String::from_utf8(scratch.command("devices").env("MGCF_STAND_IN_FAULT", fault).output().unwrap().stdout)
            .unwrap()
    };
    assert!(devices("").contains("passed its self-test") && devices("").contains("for compute capability 7."));
    let kernels = "sample mark scale propagate select pool normalize normalize_backward loss group tick dropout \
                   clip dense dense_inputs dense_weights adam contrast lengths top_k";
    for kernel in kernels.split(' ') {
        let listed = devices(&format!("idle:{kernel}"));
        assert!(listed.contains("unusable") && listed.contains(&format!("{kernel:?}")), "{kernel}: {listed}");
    }
}

#[test]
#[ignore = "needs the stand-in driver"]
fn stand_in_shows_each_reason_for_refusing_a_gpu() {
    let scratch = Scratch::with_log(90, 70, 1400);
    for (variable, value, cause) in [
        ("STAND_IN_VERSION", "11080", "driver is too old: it runs CUDA 11.8"),
        ("STAND_IN_DEVICES", "0", "sees no GPU"),
        ("STAND_IN_CAPABILITY", "61", "compute capability 6.1"),
        ("MGCF_STAND_IN_FAULT", "idle", "the kernel \"sample\" does not give the CPU's result"),
        ("STAND_IN_MEMORY", "1000000", "and 1.00 MB is free"),
    ] {
        fails(scratch.command(&format!("train {SMALL} --device cuda")).env(variable, value), 1, cause);
        let output = scratch.command(&format!("train {SMALL}")).env(variable, value).output().unwrap();
        assert!(output.status.success() && errors(&output).contains("Device   cpu") && errors(&output).contains(cause));
    }
}

#[test]
#[ignore = "needs the stand-in driver"]
fn stand_in_as_a_t4_is_accepted() {
    let output = Scratch::new().command("devices").env("STAND_IN_CAPABILITY", "75").output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("passed its self-test"));
}
