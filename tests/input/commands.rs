//! `inspect`, `split` and `synth`, as a user runs them.

use std::path::Path;
use std::process::Command;

use mgcf_engine::data::Source;

use crate::support::*;

/// The exit code, standard output and standard error.
fn run(folder: &Path, line: &str) -> (i32, String, String) {
    let output =
        Command::new(env!("CARGO_BIN_EXE_mgcf-engine")).current_dir(folder).args(line.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn inspect_shows_the_reading_and_the_degrees() {
    let folder = folder(&[("log.csv", "item;user\ntea;a\njam;a\nrye;a\ntea;b\ntea;b\n")]);
    let (code, out, _) = run(folder.path(), "inspect log.csv");
    assert_eq!(code, 0);
    let out = out.split_whitespace().collect::<Vec<_>>().join(" ");
    for fact in
        ["semicolons", "user in column 2", "repeated pairs: 1", "Users 2, such as \"a\"", "mean 2.0 1.3", "most 3 2"]
    {
        assert!(out.contains(fact), "{fact}: {out}");
    }
}

#[test]
fn synth_then_split_gives_the_demo_parts() {
    let folder = folder(&[]);
    let demo = parts(&Source::new("demo").load().unwrap());
    for (name, out) in [("pairs.csv", "one"), ("pairs.tsv.gz", "two")] {
        assert_eq!(run(folder.path(), &format!("synth --users 2000 --items 1500 --pairs 60000 --out {name}")).0, 0);
        assert_eq!(run(folder.path(), &format!("split {name} --out {out}")).0, 0);
        assert_eq!(parts(&Source::new(folder.path().join(out)).load().unwrap()), demo);
    }
}

#[test]
fn existing_data_is_replaced_only_on_request() {
    let folder = folder(&[("test.csv", "mine")]);
    for line in ["split demo --out .", "synth --users 2 --items 2 --pairs 3 --out test.csv"] {
        let (code, _, errors) = run(folder.path(), line);
        assert!(code == 1 && errors.contains("--overwrite"), "{errors}");
    }
    assert_eq!(std::fs::read(folder.path().join("test.csv")).unwrap(), b"mine");
    assert_eq!(run(folder.path(), "split demo --out . --overwrite").0, 0);
    put(folder.path(), "train.txt", "1 2\n");
    assert_eq!(run(folder.path(), "split demo --out . --overwrite").0, 1);
}

#[test]
fn wrong_flags_are_a_wrong_call() {
    let folder = folder(&[]);
    let flags = [
        "--split 7:1",
        "--split 0:1:1",
        "--split 1:nan:1",
        "--user-column 0",
        "--where event",
        "--since soon",
        "--min-rating nan",
    ];
    let others =
        ["inspect", "synth --users 0 --items 1 --pairs 1 --out a", "synth --users 2 --items 2 --pairs 5 --out a"];
    for line in flags.map(|flag| format!("inspect demo {flag}")).into_iter().chain(others.map(String::from)) {
        assert_eq!(run(folder.path(), &line).0, 2, "{line}");
    }
}
