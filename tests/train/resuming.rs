//! Stopping, resuming, and keeping what is already in a folder.

use std::ops::ControlFlow;
use std::process::Command;

use mgcf_engine::backend::DeviceChoice;
use mgcf_engine::config::Settings;
use mgcf_engine::data::Source;
use mgcf_engine::error::Interrupted;
use mgcf_engine::run::{Request, Run};
use mgcf_engine::train::Summary;
use mgcf_engine::train::{Event, Hardware};

use crate::support::*;

const CPU: Hardware = Hardware { device: DeviceChoice::Cpu, threads: None };
const LONG: &str = "log.csv --device cpu --no-valid --epochs 150 --dim 16";

fn request(scratch: &Scratch, settings: Settings) -> Request {
    Request { source: Source::new(scratch.path("log.csv")), settings, init: None, overwrite: false }
}

/// Stops a run at every `every`-th report of steps, and once in the test, and checks that it ends as an unbroken one.
pub fn compare_broken_with_unbroken(
    scratch: &Scratch,
    settings: Settings,
    hardware: Hardware,
    every: usize,
) -> Summary {
    let request = request(scratch, settings);
    let whole = Run::create(&scratch.path("whole"), &request, hardware)
        .unwrap()
        .finish(&mut |_| ControlFlow::Continue(()))
        .unwrap();
    drop(Run::create(&scratch.path("broken"), &request, hardware).unwrap());
    let (mut reports, mut tests, mut breaks) = (0, 0, 0);
    let caller = std::thread::current().id();
    let mut observer = |event: Event| {
        assert_eq!(std::thread::current().id(), caller);
        let stop = match event {
            Event::Stepped { .. } => {
                // After this long, the very next step is reported.
                std::thread::sleep(std::time::Duration::from_millis(10));
                (reports += 1, reports % every == 0).1
            }
            Event::Testing { .. } => (tests += 1, tests == 1).1,
            _ => false,
        };
        if stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let broken = loop {
        match Run::resume(&scratch.path("broken"), Hardware::default()).unwrap().finish(&mut observer) {
            Ok(summary) => break summary,
            Err(error) => assert!(error.is::<Interrupted>(), "{error:#}"),
        }
        breaks += 1;
    };
    assert!(breaks >= 2);
    assert!(scratch.read("broken/model.safetensors") == scratch.read("whole/model.safetensors"));
    let record = |summary: &Summary| {
        let epochs = summary.epochs.iter().chain(&summary.refit_epochs).map(|epoch| (epoch.loss, epoch.valid.clone()));
        (epochs.collect::<Vec<_>>(), summary.best_epoch, summary.test.clone())
    };
    assert_eq!(record(&broken), record(&whole));
    broken
}

#[test]
fn a_run_stopped_anywhere_ends_as_an_unbroken_one() {
    for (refit, every) in [(false, 5), (true, 1), (true, 7)] {
        let settings = Settings {
            refit,
            lr: Some(0.05),
            eval_every: Some(1),
            patience: Some(2),
            dim: Some(40),
            ..Settings::default()
        };
        let summary = compare_broken_with_unbroken(&Scratch::with_log(300, 200, 5000), settings, CPU, every);
        assert!(summary.best_epoch < summary.epochs.len());
    }
}

#[test]
#[cfg(unix)]
fn ctrl_c_and_kill_lose_no_result() {
    let scratch = Scratch::with_log(1500, 500, 20_000);
    let whole = scratch.train(&format!("{LONG} --out whole"));
    let mut child = start(&scratch, &format!("train {LONG} --out run"), "epoch   2");
    feature(&child, "INT");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    scratch.refuses(&format!("train {LONG} --out run"), 1, "train --resume run");

    let mut child = start(&scratch, "train --resume run", "epoch");
    feature(&child, "STOP");
    scratch.refuses("train --resume run", 1, "another run is writing");
    scratch.refuses(&format!("train {LONG} --out run --overwrite"), 1, "another run is writing");
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), None);

    scratch.write("run/.partial-checkpoint.safetensors-abc", "half a checkpoint");
    let resumed = scratch.train("--resume run --threads 1");
    assert!(scratch.read("run/model.safetensors") == scratch.read("whole/model.safetensors"));
    assert_eq!(curve(&resumed, "loss"), curve(&whole, "loss"));
    assert!(!scratch.path("run/.partial-checkpoint.safetensors-abc").exists());
    assert_eq!(scratch.train("--resume run"), resumed);
}

#[test]
#[cfg(unix)]
fn a_failed_write_keeps_the_last_good_state() {
    let scratch = Scratch::with_log(300, 200, 5000);
    scratch.train("log.csv --epochs 1 --out run");
    scratch.train("log.csv --epochs 3 --out whole");
    let old = scratch.read("run/model.safetensors");
    // A limit on file size fails a write partway, as a full disk does.
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 40; exec \"$0\" train log.csv --epochs 3 --out run --overwrite"]);
    fails(limited.arg(binary()).current_dir(scratch.path("")), 1, "cannot write");
    assert!(scratch.read("run/model.safetensors") == old);
    assert_eq!(scratch.path("run").read_dir().unwrap().count(), scratch.path("whole").read_dir().unwrap().count());
    scratch.train("--resume run");
    assert!(scratch.read("run/model.safetensors") == scratch.read("whole/model.safetensors"));
}

#[test]
fn resume_notices_changed_data_and_a_damaged_checkpoint() {
    let scratch = Scratch::with_log(300, 200, 5000);
    let run = Run::create(&scratch.path("run"), &request(&scratch, Settings::default()), CPU).unwrap();
    let mut at_first_step = |event: Event| {
        if matches!(event, Event::Stepped { .. }) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    assert!(run.finish(&mut at_first_step).unwrap_err().is::<Interrupted>());

    let log = String::from_utf8(scratch.read("log.csv")).unwrap();
    scratch.write("log.csv", log.split_once('\n').unwrap().1);
    scratch.refuses("train --resume run", 1, "has changed");
    scratch.write("log.csv", &log);
    let mut checkpoint = scratch.read("run/checkpoint.safetensors");
    let middle = checkpoint.len() / 2;
    checkpoint[middle] ^= 1;
    std::fs::write(scratch.path("run/checkpoint.safetensors"), checkpoint).unwrap();
    scratch.refuses("train --resume run", 1, "is damaged");
    scratch.refuses("train --resume elsewhere", 1, "is not a run");
}

#[test]
fn resume_notices_that_the_earlier_model_was_replaced() {
    let scratch = Scratch::with_log(60, 40, 700);
    scratch.train("log.csv --epochs 1 --out earlier");
    let request = Request { init: Some(scratch.path("earlier")), ..request(&scratch, Settings::default()) };
    for run in ["kept", "orphaned"] {
        drop(Run::create(&scratch.path(run), &request, CPU).unwrap());
    }
    scratch.train("--resume kept");
    scratch.train("log.csv --epochs 2 --out earlier --overwrite");
    scratch.refuses("train --resume orphaned", 1, "earlier has changed");
}

#[test]
fn a_finished_run_is_never_replaced_unasked() {
    let scratch = Scratch::with_log(60, 40, 700);
    scratch.train("log.csv --epochs 1");
    let first = scratch.read("runs/log-mgcf/model.safetensors");
    scratch.train("log.csv --epochs 2");
    scratch.refuses("train log.csv --out runs/log-mgcf", 1, "--overwrite");
    scratch.refuses("train log.csv --out log.csv", 1, "is a file");
    scratch.refuses("train log.csv --out runs/log-mgcf --overwrite --lr 1e30", 1, "diverged");
    assert!(scratch.read("runs/log-mgcf/model.safetensors") == first);
    scratch.train("log.csv --epochs 2 --out runs/log-mgcf --overwrite");
    assert!(scratch.read("runs/log-mgcf/model.safetensors") == scratch.read("runs/log-mgcf-2/model.safetensors"));
}
