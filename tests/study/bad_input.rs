//! Wrong calls, which exit with 2 and train nothing.

use crate::{SMALL, scratch, study};

#[test]
fn wrong_calls_leave_nothing_behind() {
    let scratch = scratch();
    let hundred = (1..=100).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    let vast = ["dim", "batch", "lr", "l2", "epochs", "patience", "eval-every", "candidates", "temperature", "q"];
    let vast = vast.map(|flag| format!("--grid {flag}={hundred}")).join(" ");
    for (command, flags, cause) in [
        ("compare", "", "--models"),
        ("compare", "--models mgcf,mgcf", "mgcf twice"),
        ("compare", "--models mgcf:layers", "as in mgcf:layers=2"),
        ("compare", "--models mgcf:seed=1", "cannot have its own"),
        ("compare", "--models mgcf:name=../x", "a row's name"),
        ("compare", "--models mgcf,lightgcn:q=0.3", "--q does not apply to lightgcn"),
        ("compare", "--models mgcf -k 20,0", "-k must be"),
        ("compare", "--models mgcf --noise 10", "such as 0.1"),
        ("compare", "--models mgcf --model lightgcn", "cannot be used with"),
        ("compare", "--models mgcf --seeds 0", "at least 1"),
        ("compare", "--models mgcf --seeds 1001", "more than 1000 runs"),
        ("compare", "--models mgcf --seed 18446744073709551615", "too large"),
        ("compare", "--models lightgcn,mgcf --q 7", "--q must be"),
        ("compare", "--models lightgcn,mixgcf --q 0.3", "--q does not apply to lightgcn or mixgcf"),
        ("compare", "--models mgcf --split 9:1:0", "no test pairs"),
        ("compare", "--models mgcf --settings-from nowhere", "no finished sweep"),
        ("sweep", "--grid layers", "such as layers=1,2,3"),
        ("sweep", "--grid depth=1", "it takes preset, dim"),
        ("sweep", "--grid seed=1,2", "cannot vary"),
        ("sweep", "--grid layers=1,,2", "invalid value"),
        ("sweep", "--grid precision=f64", "mixed"),
        ("sweep", "--grid layers=1,99", "--layers must be"),
        ("sweep", "--grid lr=nan", "expected a number"),
        ("sweep", "--grid layers=1 --grid layers=2", "layers twice"),
        ("sweep", "--grid q=0.1,0.10", "come to q=0.1"),
        ("sweep", "--grid q=0.1,0.3 --model lightgcn", "--q does not apply"),
        ("sweep", "--grid layers=1,2 --no-valid", "no validation pairs"),
        ("sweep", &vast, "more than 1000 runs"),
    ] {
        scratch.refuses(&format!("{command} {SMALL} {flags}"), 2, cause);
        assert!(!scratch.path("runs").exists(), "{flags}");
    }
}

#[test]
fn settings_come_only_from_a_sweep_of_the_same_split_and_model() {
    let scratch = scratch();
    study(&scratch, "sweep", "--grid layers=1 --out grid");
    for (flags, cause) in [
        ("--models mgcf --split-seed 1", "may be test pairs here"),
        ("--models lightgcn", "not in --models"),
        ("--models mgcf --settings-from grid", "two sweeps of mgcf"),
    ] {
        scratch.refuses(&format!("compare {SMALL} --settings-from grid {flags}"), 2, cause);
    }
    assert!(!scratch.path("runs").exists());
}

#[test]
fn a_run_of_train_is_not_written_over() {
    let scratch = scratch();
    scratch.train(&format!("{SMALL} --out run"));
    let page = scratch.read("run/report.html");
    scratch.refuses(&format!("compare {SMALL} --models mgcf --out run"), 2, "already holds a report.html");
    assert!(scratch.read("run/report.html") == page);
}
