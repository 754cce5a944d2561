//! How each form of output holds awkward ids.

use anyhow::Result;
use bstr::ByteSlice;
use mgcf_engine::serve::{Format, Recommender, Subject, write_lists};

use crate::support::*;

/// One item for each of these users, whom the model does not know.
fn written(format: Format, users: &[&[u8]]) -> Result<Vec<u8>> {
    let (model, mut out) = (fixture(), Vec::new());
    write_lists(&mut out, format, Subject::User, Recommender::new(&model)?.for_users(users, 1))?;
    Ok(out)
}

#[test]
fn json_keeps_text_and_never_merges_two_ids() {
    let cases: [(&[u8], &str); 6] = [
        ("a \"é\"\\\n\u{1b}".as_bytes(), "a \"é\"\\\n\u{1b}"),
        (b"caf\xe9", "caf\u{FFFD}E9"),
        (b"caf\xe8", "caf\u{FFFD}E8"),
        (b"caf\\xe9", "caf\\xe9"),
        ("caf\u{FFFD}E9".as_bytes(), "caf\u{FFFD}EF\u{FFFD}BF\u{FFFD}BDE9"),
        (b"\xe8\x8c", "\u{FFFD}E8\u{FFFD}8C"),
    ];
    let lines = json_lines(written(Format::Jsonl, &cases.map(|case| case.0)).unwrap().to_str().unwrap());
    assert_eq!(lines.iter().map(|line| line["user"].as_str().unwrap()).collect::<Vec<_>>(), cases.map(|case| case.1));
}

#[test]
fn tsv_is_verbatim_or_refuses() {
    let out = written(Format::Tsv, &[b"=\"caf\xe9\", \\n"]).unwrap();
    assert_eq!(out.as_bstr(), b"user\trank\titem\tscore\n=\"caf\xe9\", \\n\t1\tsku-29\t\n".as_bstr());
    for id in [b"a\tb", b"a\nb", b"a\rb"] {
        assert_fails(written(Format::Tsv, &[id]), "TSV cannot hold");
    }
}

#[test]
fn csv_turns_no_id_into_a_formula_and_loses_none() {
    let guarded = ["=1+1", "+a", "-1+1", "@A1", "\t=1", " =1", "\r=1", "＝1", "'=1", "=\"a\",b"];
    let plain = ["0070", "+1", "-7.5", "'tis", "a;=1", "a,\"b\"\nc", "1+1"];
    let ids: Vec<_> = guarded.iter().chain(&plain).map(|id| id.as_bytes()).collect();
    let out = written(Format::Csv, &ids).unwrap();
    let cells: Vec<_> = csv::Reader::from_reader(&out[..]).records().map(|row| row.unwrap()[0].to_owned()).collect();
    assert_eq!(cells, [&guarded.map(|id| format!("'{id}"))[..], &plain.map(String::from)].concat());
    assert!(out.contains_str("\"a;=1\""));
}

#[test]
fn a_table_is_aligned_and_passes_no_control_character() {
    let out = written(Format::Table, &["茶".as_bytes(), b"\x1b[2J\n", "\u{9b}\u{202e}".as_bytes()]).unwrap();
    let expected = [
        r"user            rank  item       score",
        r"茶                 1  sku-29  fallback",
        r"\u{1b}[2J\n        1  sku-29  fallback",
        r"\u{9b}\u{202e}     1  sku-29  fallback",
    ];
    assert_eq!(out.to_str().unwrap().lines().collect::<Vec<_>>(), expected);
}
