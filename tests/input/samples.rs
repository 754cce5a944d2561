//! The files of `fixtures/small`, which are in the forms that people bring, and their right readings.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;
use mgcf_engine::data::{Dataset, Source, SplitBy};
use mgcf_engine::options::Options;

use crate::support::*;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/small").join(name)
}

/// Loads with settings such as `format=pivot skip_missing=true`.
fn read(path: &Path, settings: &str) -> Result<Dataset> {
    let mut source = Source::new(path);
    for (name, value) in settings.split_whitespace().filter_map(|setting| setting.split_once('=')) {
        match name {
            "split_by" => source.split.by = mgcf_engine::options::Value::parse(value)?,
            _ => source.read.set(name, value)?,
        }
    }
    source.load()
}

/// The pairs up to the naming of users and items: each user's items, as those items' sorted users' degrees.
fn shape(data: &Dataset) -> (usize, usize, Vec<Vec<u32>>) {
    let pairs = data.train.union(&data.valid).union(&data.test);
    let counts = pairs.column_counts();
    let mut rows: Vec<Vec<u32>> =
        (0..pairs.rows()).map(|user| pairs.row(user).iter().map(|&item| counts[item as usize]).collect()).collect();
    rows.iter_mut().for_each(|row| row.sort_unstable());
    rows.sort();
    (data.users.len(), data.items.len(), rows)
}

/// Each file, with what the error of a plain reading must advise, if it stops.
const CLEAN: [(&str, &str); 22] = [
    ("dense-matrix.txt", ""),
    ("stray-quotes.tsv", ""),
    ("opening-quote.tsv", ""),
    ("numbered-header.csv", ""),
    ("order-lines.csv", "item_column=3"),
    ("missing-users.csv", "skip_missing=true"),
    ("rounded-ids.csv", "skip_missing=true"),
    ("labels.csv", ""),
    ("long-preamble.csv", ""),
    ("pivot-with-gaps.csv", ""),
    ("pivot-with-zeros.csv", ""),
    ("ones-and-zeros.csv", ""),
    ("baskets.csv", "format=baskets"),
    ("counted-lists.dat", ""),
    ("item-blocks.txt", ""),
    ("r-write-table.txt", ""),
    ("guid-header.csv", ""),
    ("records.jsonl", ""),
    ("matrix-market.mtx", ""),
    ("scipy.npz", ""),
    ("spark-parts", ""),
    ("recbole", ""),
];

#[track_caller]
fn assert_clean(path: &Path, advice: &str, case: &str) {
    if !advice.is_empty() {
        let message = format!("{:#}", read(path, "").expect_err(case));
        assert!(message.contains(&format!("`{}`", advice.replace("=true", ""))), "{case}: {message}");
    }
    let data = read(path, advice).unwrap_or_else(|error| panic!("{case}: {error:#}"));
    assert_eq!(shape(&data), shape(&read(&sample("clean.csv"), "").unwrap()), "{case}");
}

#[test]
fn each_gives_the_clean_pairs_or_advice_that_leads_to_them() {
    CLEAN.iter().for_each(|(name, advice)| assert_clean(&sample(name), advice, name));
}

#[test]
fn other_separators_encodings_and_line_endings_change_nothing() {
    let folder = folder(&[]);
    for (name, advice) in CLEAN.iter().filter(|(name, _)| name.contains('.') && !name.ends_with("npz")) {
        let text = std::fs::read_to_string(sample(name)).unwrap();
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut variants = vec![
            ("a.txt", utf16),
            ("b.txt", format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes()),
            ("c.txt", text.replace('\n', "\r").into_bytes()),
            ("d.txt", format!("\n{}", text.replace('\n', "\n\n")).into_bytes()),
            ("e.ZST", zstd::encode_all(text.as_bytes(), 1).unwrap()),
        ];
        if name.ends_with("csv") || *name == "item-blocks.txt" {
            variants.extend(
                [("f.txt", ";"), ("g.txt", "\t"), ("h.txt", "|")]
                    .map(|(file, to)| (file, text.replace(',', to).into_bytes())),
            );
            variants.push(("i.txt", text.to_uppercase().into_bytes()));
        }
        if name.starts_with("pivot") || name.starts_with("ones") || name.starts_with("labels") {
            variants.push(("j.txt", format!("Exported from the shop\n\n{text}").into_bytes()));
        }
        for (file, bytes) in variants {
            assert_clean(&put(folder.path(), file, bytes), advice, &format!("{name} as {file}"));
        }
    }
}

#[test]
fn ids_that_would_merge_or_split_stop_unless_taken_literally() {
    assert_fails(read(&sample("floats-and-integers.csv"), ""), &["\"101\"", "\"101.0\"", "--literal-ids"]);
    assert_eq!(read(&sample("floats-and-integers.csv"), "literal_ids=true").unwrap().users.len(), 24);
    assert!(read(&sample("missing-users.csv"), "literal_ids=true").unwrap().users.find(b"NA").is_some());
    assert_eq!(dropped(&read(&sample("rounded-ids.csv"), "skip_missing=true").unwrap(), "rounded"), 2);
    assert_fails(load("1 2 3\n2 NA\n3 4 5 6\n"), &["line 2", "\"NA\""]);
}

#[test]
fn dislikes_are_seen_and_are_no_interactions() {
    let data = read(&sample("negative.csv"), "").unwrap();
    assert_eq!((all(&data), dropped(&data, "below 0")), ("a>x b>x c>y c>z".into(), 2));
    assert_eq!(
        Vec::from_iter(data.seen.iter().map(|(user, item)| [user, item].concat().as_bstr().to_string())),
        ["ay", "bz"]
    );
    assert_eq!(dropped(&read(&sample("labels.csv"), "").unwrap(), "labelled 0"), 33);
    assert_eq!(shape(&read(&sample("labels.csv"), "min_rating=0").unwrap()).2.concat().len(), 80);
    // Among other ratings, 0 is what Book-Crossing gives a book that was read and not rated.
    assert_eq!(all(&load("user,item,rating\na,x,0\na,y,1\nb,x,7\n").unwrap()), "a>x a>y b>x");
}

#[test]
fn stamps_of_digits_are_dates() {
    for name in ["hours.csv", "minutes.csv", "millis.csv"] {
        let data = read(&sample(name), "since=2024-01-01").unwrap();
        assert_eq!(all(&data), "a>new b>new");
        assert!(data.report.to_string().contains("Times    2024-02-01 10:0"), "{}", data.report);
    }
}

#[test]
fn placeholder_times_are_missing() {
    let text = std::fs::read_to_string(sample("placeholder.csv")).unwrap();
    for gap in
        ["0000-00-00 00:00:00", "0001-01-01", "9999-12-31", "9999-12-31 23:59:59", "1900-01-01", "NaT", "NULL", "\\N"]
    {
        let folder = folder(&[("log.csv", &text.replace("0000-00-00 00:00:00", gap))]);
        let path = folder.path().join("log.csv");
        assert_fails(read(&path, "split_by=time"), &["line 5", "--skip-missing"]);
        let data = read(&path, "split_by=time skip_missing=true").unwrap();
        assert_eq!((all(&data), dropped(&data, "missing")), ("a>w a>x a>y".into(), 1), "{gap}");
        assert_eq!(read(&path, "").unwrap().report.untimed_rows, 1);
    }
}

#[test]
fn only_equal_times_tie_and_ties_are_not_hidden() {
    assert_eq!(parts(&read(&sample("rising.csv"), "split_by=last").unwrap())[2], "a>fourth");
    for by in ["last", "time", "cutoff"] {
        assert_fails(read(&sample("tied.csv"), &format!("split_by={by}")), &["time", "--split-by random"]);
    }
    let some =
        load_with("user,item,time\na,x,1\na,y,2\na,z,2\nb,x,1\nb,y,2\nb,z,3\n", |it| it.split.by = SplitBy::Last);
    assert_eq!(some.unwrap().report.tied_users, 1);
}

#[test]
fn matrices_are_told_from_tables_and_keep_their_ids() {
    let by_item = "movieId,a,b,c\n1,5,,3\n2,,4,\n3,1,,\n4,,2,2\n";
    assert_eq!(all(&load(by_item).unwrap()), "a>1 a>3 b>2 b>4 c>1 c>4");
    assert_eq!(all(&load_with(by_item, |it| it.read.min_rating = Some(4.0)).unwrap()), "a>1 b>2");
    assert_eq!(all(&load("tea,jam,rye,fig\nTrue,False,False,True\nFalse,True,False,False\nTrue,False,True,False\nFalse,False,False,True\n").unwrap()), "0>fig 0>tea 1>jam 2>rye 2>tea 3>fig");
    assert_fails(load("17,5,0,3\n18,0,4,0\n19,1,0,0\n20,0,2,2\n"), &["--format pivot", "--format matrix"]);
    assert_fails(load("user,a,b,c\n1,5,,3\n2,,4,\n3,1,,\n4,,2,2\n5,1\n"), &["line 6", "4 cells"]);
    assert_fails(load("tea,jam,,\njam,rye,fig,\ntea,rye,fig,nut\nrye,,,\njam,tea,,\n"), &["--format baskets"]);
}

#[test]
fn a_folder_must_hold_like_files() {
    let unlike = folder(&[("ratings.csv", "user,item,rating\n1,2,3\n"), ("tags.csv", "user,item,tag\n1,2,x\n")]);
    assert_fails(read(unlike.path(), ""), &["tags.csv", "other columns"]);
    let shards = folder(&[
        ("train-0.csv", "user,item\n1,2\n"),
        ("train-1.csv", "item,user\n3,1\n"),
        ("test-0.csv", "user,item\n1,4\n"),
    ]);
    let data = read(shards.path(), "").unwrap();
    assert_eq!((all(&data), &*parts(&data)[2]), ("1>2 1>3 1>4".into(), "1>4"));
}

#[test]
fn a_heavy_user_can_be_left_out() {
    let data = load_with("guest,1\nguest,2\nguest,3\nann,1\nann,2\n", |it| it.max_user_count = Some(2)).unwrap();
    assert_eq!((all(&data), dropped(&data, "rows of those"), data.seen.pairs.len()), ("ann>1 ann>2".into(), 3, 3));
}
