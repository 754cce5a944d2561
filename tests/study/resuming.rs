//! Stopping, going on, adding runs, and runs that fail.

use std::ops::ControlFlow;

use mgcf_engine::backend::DeviceChoice;
use mgcf_engine::config::{ModelKind, Settings};
use mgcf_engine::data::Source;
use mgcf_engine::error::Interrupted;
use mgcf_engine::run::study::{Comparison, Notice, Results};
use mgcf_engine::train::{Event, Hardware};

use crate::support::*;
use crate::{SMALL, scratch, study, text};

#[test]
fn a_stopped_study_repeats_no_epoch_and_reads_its_data_once() {
    let scratch = scratch();
    let comparison = Comparison {
        source: Source::new(scratch.path("log.csv")),
        settings: Settings { dim: Some(8), epochs: Some(4), ..Settings::default() },
        models: vec![ModelKind::Mgcf, ModelKind::Lightgcn],
        seeds: 1,
        settings_from: Vec::new(),
    };
    let study = comparison.prepare(Hardware { device: DeviceChoice::Cpu, threads: Some(1) }).unwrap();
    std::fs::remove_file(scratch.path("log.csv")).unwrap();
    study.run(&scratch.path("whole"), &mut |_| ControlFlow::Continue(())).unwrap();

    let mut epochs = Vec::new();
    let mut observer = |notice: Notice<'_>| {
        let Notice::Training(Event::Epoch(epoch)) = notice else { return ControlFlow::Continue(()) };
        epochs.push(epoch.epoch);
        if epoch.epoch == 3 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    for _ in 0..2 {
        assert!(study.run(&scratch.path("broken"), &mut observer).unwrap_err().is::<Interrupted>());
    }
    let results = study.run(&scratch.path("broken"), &mut observer).unwrap();
    assert_eq!(results, Results::load(&scratch.path("broken")).unwrap());
    assert_eq!(epochs, [1, 2, 3, 4, 1, 2, 3, 4]);
    for model in ["mgcf", "lightgcn"] {
        let [whole, broken] = ["whole", "broken"].map(|out| format!("{out}/{model}/seed-0/model.safetensors"));
        assert!(scratch.read(&whole) == scratch.read(&broken));
    }
}

#[test]
fn more_seeds_and_values_add_runs_and_changes_are_refused() {
    let scratch = scratch();
    let first = study(&scratch, "sweep", "--grid q=0.3 --grid layers=1 --out grid");
    let more = study(&scratch, "sweep", "--grid layers=2,1 --grid q=0.30 --seeds 2 --out grid");
    // A run that had been trained again would differ in its times.
    assert_eq!(more["rows"][1]["runs"][0], first["rows"][0]["runs"][0]);

    let (again, table) =
        (format!("sweep {SMALL} --grid layers=3,1 --grid q=0.3 --out grid"), text(&scratch, "grid/table.md"));
    scratch.refuses(&format!("{again} --lr 0.5"), 2, "other settings (lr ");
    scratch.refuses(&format!("{again} --split-seed 1"), 2, "other data or another split");
    scratch.refuses(&format!("compare {SMALL} --models mgcf --out grid"), 2, "another kind of study");
    scratch.write("log.csv", &(text(&scratch, "log.csv") + "new,1\n"));
    scratch.refuses(&again, 2, "other data or another split");
    assert!(!scratch.path("grid/layers=3,q=0.3").exists());
    assert_eq!(text(&scratch, "grid/table.md"), table);
}

#[test]
fn a_failed_run_is_shown_and_the_others_go_on() {
    let scratch = scratch();
    let output = scratch.command(&format!("sweep {SMALL} --grid lr=1e30,0.01 --out grid")).output().unwrap();
    assert!(output.status.code() == Some(1) && errors(&output).contains("1 of 2 runs failed"), "{}", errors(&output));
    assert_eq!(Results::load(&scratch.path("grid")).unwrap().chosen.unwrap(), "lr=0.01");
    assert!(text(&scratch, "grid/report.html").contains("diverged"));

    scratch.write("all/mgcf/seed-0", "a file in a run's way");
    let output = scratch.command(&format!("compare {SMALL} --models mgcf,lightgcn --seeds 2 --out all")).output();
    assert_eq!(output.unwrap().status.code(), Some(1));
    let [mgcf, lightgcn] = &Results::load(&scratch.path("all")).unwrap().rows[..] else { panic!("not two rows") };
    assert!(mgcf.scores.is_none() && mgcf.runs[1].outcome.is_some());
    assert!(lightgcn.scores.is_some() && lightgcn.gain.is_empty());
    for name in ["table.md", "table.tex", "report.html"] {
        assert!(text(&scratch, &format!("all/{name}")).contains("1 of 2 failed"), "{name}");
    }
    std::fs::remove_file(scratch.path("all/mgcf/seed-0")).unwrap();
    assert!(study(&scratch, "compare", "--models mgcf,lightgcn --seeds 2 --out all")["rows"][0]["scores"].is_object());
}

#[test]
#[cfg(unix)]
fn a_second_process_is_kept_out_and_ctrl_c_stops_the_first() {
    let scratch = scratch();
    let endless =
        "compare log.csv --device cpu --threads 1 --no-valid --epochs 1000000 --models mgcf,lightgcn --out all";
    let mut child = start(&scratch, endless, "epoch   2");
    let second = scratch.command(endless).output().unwrap();
    feature(&child, "INT");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(second.status.code() == Some(1) && errors(&second).contains("another run is writing"));
    assert!(scratch.path("all/mgcf/seed-0/checkpoint.safetensors").exists() && !scratch.path("all/lightgcn").exists());
}
