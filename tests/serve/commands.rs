//! `recommend` and `similar` as processes.

use std::io::Read;
use std::process::Stdio;

use bstr::ByteSlice;
use mgcf_engine::serve::Recommender;
use serde_json::json;

use crate::support::*;

#[test]
fn a_pipe_gets_json_lines() {
    let desk = Desk::new();
    let (out, notes) = desk.call("recommend run --user 7 -5 --user 007 -k 2", 0);
    let items: Vec<_> = json_lines(&out).iter().map(|line| json!([line["user"], line["items"]])).collect();
    let expected = json!([["7", ["sku-10", "sku-23"]], ["-5", ["sku-67", "sku-53"]], ["007", ["sku-53", "sku-34"]]]);
    assert_eq!(json!(items), expected);
    assert!(out.starts_with(r#"{"user": "7", "items": ["sku-10", "sku-23"], "scores": [0.0430"#), "{out}");
    assert!(notes.contains("cpu") && notes.contains("too little work"), "{notes}");
    let (out, _) = desk.call("similar run/model.safetensors --item =SUM(A1) -k 1", 0);
    assert!(out.starts_with(r#"{"item": "=SUM(A1)", "items": ["sku-60"], "scores": [0.717"#), "{out}");
}

#[test]
fn files_hold_the_librarys_lists_exactly_on_any_number_of_threads() {
    let (desk, model) = (Desk::new(), fixture());
    let mut expected = b"user\trank\titem\tscore\n".to_vec();
    for list in Recommender::new(&model).unwrap().for_all(1000).flat_map(Result::unwrap) {
        for ((item, score), rank) in list.items().zip(1..) {
            let (rank, score) = (format!("{rank}"), serde_json::to_string(&score).unwrap());
            expected.extend(bstr::join("\t", [list.id.unwrap().as_bytes(), rank.as_bytes(), item, score.as_bytes()]));
            expected.push(b'\n');
        }
    }
    for threads in [1, 3] {
        assert_eq!(desk.call(&format!("recommend run --all -k 1000 --out all.tsv --threads {threads}"), 0).0, "");
        assert_eq!(desk.read("all.tsv").as_bstr(), expected.as_bstr());
    }
    desk.call("similar run --item =SUM(A1) -k 1 --out near.CSV", 0);
    assert!(desk.read("near.CSV").starts_with(b"item,rank,similar,score\n'=SUM(A1),1,sku-60,0.717"));
}

#[test]
fn a_file_of_users_may_hold_strangers_and_any_bytes() {
    let desk = Desk::new();
    desk.put("users.txt", b"Zo\xeb\r\n\nstranger\n");
    desk.put("only.txt", "sku-29\nsku-50\nnothing\n");
    let (out, notes) = desk.call("recommend run --users users.txt --only only.txt --exclude none -k 1", 0);
    let [known, stranger] = &json_lines(&out)[..] else { panic!("{out}") };
    assert_eq!((&known["user"], known.get("fallback")), (&json!("Zo\u{FFFD}EB"), None));
    assert_eq!(stranger, &json!({"user": "stranger", "items": ["sku-29"], "scores": [29.0], "fallback": true}));
    assert!(notes.contains("\"stranger\"") && notes.contains("\"nothing\""), "{notes}");
}

#[test]
fn a_history_comes_from_a_flag_or_a_file() {
    let desk = Desk::new();
    desk.put("history.txt", "茶\nsku-9\n");
    let (out, notes) = desk.call("recommend run --history sku-9,nothing,茶 -k 100", 0);
    assert_eq!(out, desk.call("recommend run --history-file history.txt -k 100", 0).0);
    assert!(notes.contains("\"nothing\"") && !out.contains('茶'), "{notes}");
    let count = |out: &str| json_lines(out)[0]["items"].as_array().unwrap().len();
    assert_eq!((count(&out), count(&desk.call("recommend run --history 茶 -k 100 --exclude none", 0).0)), (68, 70));
}

#[test]
fn wrong_calls_exit_with_2_and_failures_with_1() {
    let desk = Desk::new();
    desk.put("empty.txt", "\n");
    desk.put("other.txt", "nothing\n");
    for (line, status, needle) in [
        ("recommend run", 2, "--user"),
        ("recommend run --all --user 7", 2, "cannot be used with"),
        ("recommend run --all -k 0", 2, "-k"),
        ("recommend run --all --exclude test", 2, "known"),
        ("recommend run --all --out all.xlsx", 2, ".tsv, .csv, .jsonl or .parquet"),
        ("similar run", 2, "--item"),
        ("evaluate run -k 5,0", 2, "-k"),
        ("evaluate run --min-rating 4", 2, "TEST_FILE"),
        ("recommend run --user 7 07 0007", 1, "no user \"07\", \"0007\""),
        ("recommend run --history nothing,unreleased", 1, "\"nothing\", \"unreleased\""),
        ("recommend run --users empty.txt", 1, "holds no ids"),
        ("recommend run --all --only other.txt", 1, "no item of --only"),
        ("recommend run --all --out missing/all.tsv", 1, "cannot write"),
        ("recommend missing --all", 1, "cannot open missing"),
        ("similar run --item unreleased", 1, "\"unreleased\""),
    ] {
        desk.refuses(line, status, needle);
    }
}

#[test]
fn output_never_replaces_the_run_or_an_input() {
    let desk = Desk::new();
    desk.call("synth --users 30 --items 30 --pairs 300 --out data.csv", 0);
    desk.call("train data.csv --out own --epochs 1 --device cpu", 0);
    desk.put("ids.csv", "7\n");
    for (line, file) in [
        ("recommend own --all --out", "own/summary.json"),
        ("recommend own --all --format tsv --out", "run/../own/model.safetensors"),
        ("similar own/model.safetensors --item 7 --format csv --out", "own/report.html"),
        ("recommend own --all --out", "data.csv"),
        ("recommend own --users ids.csv --out", "./ids.csv"),
        ("recommend own --all --only ids.csv --out", "ids.csv"),
        ("evaluate run data.csv --per-user", "data.csv"),
    ] {
        let before = desk.read(file);
        desk.refuses(&format!("{line} {file}"), 2, "write to another file");
        assert_eq!(desk.read(file), before);
    }
}

#[test]
fn the_training_data_is_spared_from_any_folder() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("parts")).unwrap();
    desk.call("synth --users 30 --items 30 --pairs 300 --out parts/train.csv", 0);
    for (data, run) in [("parts/train.csv", "from-file"), ("parts", "from-folder")] {
        desk.call(&format!("train {data} --out {run} --model filter --device cpu"), 0);
        let mut command = desk.command(&format!("recommend ../{run} --all --out train.csv"));
        let output = command.current_dir(desk.path("parts")).output().unwrap();
        assert!(output.status.code() == Some(2) && output.stderr.contains_str("was trained on"), "{output:?}");
    }
}

#[test]
fn a_failure_leaves_the_earlier_output() {
    let desk = Desk::new();
    desk.put("users.txt", "7\na\tb\n");
    desk.put("out.tsv", "earlier");
    desk.refuses("recommend run --users users.txt --out out.tsv", 1, "TSV cannot hold");
    assert_eq!(desk.read("out.tsv"), b"earlier");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let desk = Desk::new();
    desk.put("users.txt", "7\n".repeat(5000));
    for format in ["table", "jsonl", "tsv", "csv"] {
        let mut command = desk.command(&format!("recommend run --users users.txt --format {format}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && !output.stderr.contains_str("error"), "{output:?}");
    }
}
