//! Under defaults, no answer is wrong and no work is lost.

use std::io::Write;
use std::process::{Command, Stdio};

use bstr::ByteSlice;
use mgcf_engine::data::{ReadOptions, read_pairs};
use mgcf_engine::model::Model;

use crate::support::*;

fn items(desk: &Desk, line: &str) -> Vec<String> {
    serde_json::from_value(json_lines(&desk.call(line, 0).0)[0]["items"].clone()).unwrap()
}

#[test]
fn what_a_filter_dropped_is_not_recommended_back() {
    let desk = Desk::new();
    desk.put("disliked.csv", include_str!("../fixtures/small/disliked.csv"));
    desk.put("owned.csv", include_str!("../fixtures/small/owned.csv"));
    desk.put("ann", "ann\n");
    for (run, data) in [("a", "disliked.csv --min-rating 4"), ("b", "owned.csv --since 2024-01-01")] {
        desk.call(&format!("train {data} --final --epochs 2 --out {run}"), 0);
        assert!(!items(&desk, &format!("recommend {run} --user ann")).contains(&"pot".into()));
        assert!(items(&desk, &format!("recommend {run} --user ann --exclude train")).contains(&"pot".into()));
    }
    // The k-core drops ann altogether, and she gets the fallback. A viewed item may still be bought.
    desk.put(
        "log.csv",
        "user,item,event\nann,pot,buy\nann,tea,view\nbob,pot,buy\nbob,tea,buy\ncy,tea,buy\ncy,jam,buy\n",
    );
    desk.call("train log.csv --where event=buy --min-user-count 2 --final --epochs 2 --out c", 0);
    assert_eq!(items(&desk, "recommend c --users ann"), ["tea", "jam"]);
}

#[test]
fn no_score_rests_on_pairs_that_any_earlier_model_trained_on() {
    let desk = Desk::new();
    desk.call("synth --users 200 --items 100 --pairs 3000 --out log.csv", 0);
    desk.call("split log.csv --split-seed 1 --out part", 0);
    desk.call("train log.csv --epochs 1 --out a", 0);
    desk.call("train part/train.csv --no-valid --split 1:0:0 --epochs 1 --init a --out b", 0);
    desk.call("train log.csv --split-seed 2 --epochs 1 --init b --out c", 0);
    let [a, b, c] = ["a", "b", "c"].map(|run| Model::load(desk.path(run)).unwrap());
    let first = a.learned_pairs().unwrap().among(&c.users, &c.items);
    assert!(!b.inherited.pairs.is_empty() && !c.test.is_empty());
    assert!(c.test.without(&first) == c.test && c.valid.without(&first) == c.valid);

    let scored = |run| {
        json_lines(&desk.call(&format!("evaluate {run} log.csv --json"), 0).0.replace('\n', ""))[0]["data"]["pairs"]
            .clone()
    };
    assert_eq!(scored("b"), 3000 - b.learned_pairs().unwrap().pairs.len());
}

#[test]
fn a_reranked_model_lists_with_nothing_excluded() {
    let desk = Desk::new();
    desk.put("old", include_bytes!("../fixtures/model-v3.safetensors"));
    assert_eq!(items(&desk, "recommend old --all --exclude none -k 300").len(), 300);
}

#[test]
fn what_is_written_reads_back_as_the_same_ids_and_runs_no_formula() {
    let desk = Desk::new();
    let ids = ["=1+1", "-7", "+44", "-x", "@a", "'tis", "'=2", "# a", "a;=b", "\\\"q\\\"", "é"];
    let rows = (0..ids.len()).flat_map(|user| {
        (0..3).map(move |n| format!("{{\"user\": \"{}\", \"item\": \"{}\"}}\n", ids[user], ids[(user + n) % ids.len()]))
    });
    desk.put("log.jsonl", String::from_iter(rows));
    desk.call("split log.jsonl --split 1:0:0 --out parts", 0);
    desk.call("train log.jsonl --final --epochs 1 --out model", 0);
    let sorted = |file: &str| {
        let (users, items, ..) = read_pairs(desk.path(file), &ReadOptions::default()).unwrap();
        [users, items].map(|ids| std::collections::BTreeSet::from_iter(ids.iter().map(|id| id.as_bstr().to_string())))
    };
    for file in ["lists.csv", "lists.tsv", "lists.parquet"] {
        desk.call(&format!("recommend model --all --exclude none --out {file}"), 0);
    }
    desk.call("recommend model --all --explain --out explained.parquet", 0);
    for file in ["parts/train.csv", "lists.csv", "lists.tsv", "lists.parquet"] {
        // Scores below zero would be taken for dislikes, but every id is in some row above it.
        assert_eq!(sorted(file), sorted("log.jsonl"), "{file}");
    }
    for file in ["parts/train.csv", "lists.csv"] {
        let text = desk.read(file);
        assert!(text.contains_str("\n'=1+1,") && text.contains_str("\n-7,") && text.contains_str("\n'tis,"), "{file}");
        assert!(!text.contains_str("\n=") && !text.contains_str(",=") && !text.contains_str(",@"));
    }
}

#[test]
fn typed_ids_are_trimmed() {
    let desk = Desk::new();
    let spaced = desk.command("recommend run --history").arg("sku-10, sku-23 ").output().unwrap();
    assert_eq!(spaced.stdout.as_bstr(), desk.call("recommend run --history sku-10,sku-23", 0).0);
}

#[test]
fn escape_codes_in_a_name_do_not_reach_the_terminal() {
    let desk = Desk::new();
    desk.put("\x1b[2J.csv", "user,item\na,x\na,y\nb,x\nb,z\n");
    for (line, status) in [("inspect \x1b[2J.csv", 0), ("train \x1b[2J.csv --epochs 1", 0), ("inspect \x1b[2J.tsv", 1)]
    {
        let (out, notes) = desk.call(line, status);
        assert!(!(out + &notes).contains('\x1b'), "{line:?}");
    }
}

#[test]
fn small_or_full_data_gives_a_model_or_the_true_cause() {
    let desk = Desk::new();
    desk.put("full.csv", String::from_iter((0..400).map(|n| format!("u{},i{}\n", n / 20, n % 20))));
    desk.refuses("train full.csv --final", 1, "every user has every item");
    desk.put("nearly.csv", &desk.read("full.csv")[6..]);
    desk.call("train nearly.csv --final --epochs 1", 0);
    desk.put("one.csv", "user,item\na,x\nb,x\n");
    desk.call("train one.csv --model filter", 0);
    let notes = desk.call("train nearly.csv --preset best --no-valid --rerank true", 2).1;
    assert!(notes.contains("--rerank") && !notes.contains("epoch"), "{notes}");
}

#[test]
fn split_spares_its_input() {
    let desk = Desk::new();
    desk.put("train.csv", "user,item\na,x\na,y\n");
    desk.refuses("split train.csv --out . --overwrite", 2, "is being read");
    desk.refuses("split ./run/../train.csv --out . --overwrite", 2, "is being read");
    assert_eq!(desk.read("train.csv"), b"user,item\na,x\na,y\n");
}

#[test]
fn standard_input_trains_and_says_that_it_cannot_resume() {
    let desk = Desk::new();
    let mut child = desk
        .command("train - --epochs 1")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(include_bytes!("../fixtures/small/clean.csv")).unwrap();
    assert!(child.wait_with_output().unwrap().stderr.contains_str("cannot be resumed"));
    assert_eq!(Model::load(desk.path("runs/data-mgcf")).unwrap().users.len(), 12);
    let out = desk.call("train --resume runs/data-mgcf", 0).0;
    assert!(out.contains("finished already") && !out.contains("Saved"));
}

#[test]
fn a_run_that_replaces_its_own_start_resumes_after_its_model_was_written() {
    use mgcf_engine::run::{Request, Run};
    let desk = Desk::new();
    desk.put("log.csv", include_str!("../fixtures/small/clean.csv"));
    desk.call("train log.csv --epochs 1 --out x", 0);
    desk.call("train log.csv --epochs 2 --init x --out whole", 0);
    let settings = mgcf_engine::config::Settings { epochs: Some(2), ..Default::default() };
    let source = mgcf_engine::data::Source::new(desk.path("log.csv"));
    drop(
        Run::create(&desk.path("x"), &Request { source, settings, init: Some(desk.path("x")), overwrite: true }, CPU)
            .unwrap(),
    );
    desk.put("x/model.safetensors", desk.read("whole/model.safetensors"));
    desk.call("train --resume x", 0);
    assert!(desk.read("x/model.safetensors") == desk.read("whole/model.safetensors"));
    assert_eq!(desk.path("x").read_dir().unwrap().count(), desk.path("whole").read_dir().unwrap().count());
}

/// Runs a line of the shell in which `$0` is the binary.
#[cfg(unix)]
fn shell(desk: &Desk, line: &str) -> std::process::Output {
    Command::new("sh")
        .args(["-c", line, env!("CARGO_BIN_EXE_mgcf-engine")])
        .current_dir(desk.path(""))
        .output()
        .unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn output_keeps_its_mode_appends_to_standard_output_and_leaves_nothing_when_killed() {
    use std::os::unix::fs::PermissionsExt;
    let desk = Desk::new();
    let call = "\"$0\" recommend run --user 7 --out";
    let done = shell(
        &desk,
        &format!(
            "echo > a.csv; chmod 600 a.csv; {call} a.csv; echo kept > b; {call} /dev/stdout >> b; {call} /dev/stdout"
        ),
    );
    assert_eq!(desk.path("a.csv").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(done.stdout.starts_with(b"{\"user\"") && desk.read("b") == [b"kept\n", &done.stdout[..]].concat());
    // A limit on file size kills the process in the middle of writing.
    assert!(!shell(&desk, "ulimit -c 0; ulimit -f 1; exec \"$0\" recommend run --all --out c.csv").status.success());
    assert_eq!(desk.path("").read_dir().unwrap().count(), 3);
}

#[test]
#[cfg(target_os = "linux")]
fn too_little_memory_is_an_error_with_the_need_and_the_limit() {
    let desk = Desk::new();
    for work in [
        "synth --users 9000000 --items 9000000 --pairs 2000000000 --out x.csv",
        "train demo --dim 512 --layers 8 --batch 40000 --candidates 1024 --threads 1 --device cpu",
    ] {
        let done = shell(&desk, &format!("ulimit -v 600000; exec \"$0\" {work}"));
        let notes = done.stderr.to_str_lossy();
        assert!(done.status.code() == Some(1) && notes.contains("needs") && notes.contains("614"), "{notes}");
    }
}
