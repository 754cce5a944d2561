//! A file that is ambiguous or damaged stops the run, and the message names the cause.

use mgcf_engine::data::{MAX_LINE, Source};

use crate::support::*;

fn rows(count: usize, row: impl Fn(usize) -> String) -> String {
    (0..count).map(|at| row(at) + "\n").collect()
}

#[test]
fn ratings_are_never_taken_for_items() {
    assert_fails(load("1 10 5\n2 20 4\n3 10 5\n"), &["data.csv: line 1", "--format table"]);
    assert_fails(load("1 10 5\n1 20 4\n2 10\n3 10 5\n"), &["line 3", "expected 3 fields", "found 2"]);
    assert_fails(load(rows(30, |at| format!("{at} 77{}", if at % 3 == 1 { "" } else { " 4" }))), &["line 2"]);
    assert_fails(load("1 10 20\n2 10\n3 4 5 6\n1 30 40 50 60\n"), &["line 4", "second row for \"1\""]);
    assert_fails(load(rows(30, |at| format!("{},4.5,{}", at / 3, 500 + at))), &["column 2", "ratings"]);
}

#[test]
fn times_are_never_taken_for_users() {
    assert_fails(load("1433221332117,5,view,10\n1433221332117,6,view,20\n"), &["times", "--user-column"]);
    assert_fails(load("2024-01-31,5,10\n2024-01-31,6,20\n"), &["times", "--user-column"]);
}

#[test]
fn a_header_that_does_not_resolve_is_listed() {
    assert_fails(load("who,what\n1,10\n1,20\n"), &["--user-column", "\"who\", \"what\""]);
    assert_fails(load("V1,V2\n1,10\n1,20\n"), &["--user-column", "\"V1\", \"V2\""]);
    assert_fails(load("user,thing\na,tea\na,jam\n"), &["--item-column", "\"thing\""]);
    assert_fails(load("user,movie_id,book_id\n1,2,3\n"), &["movie_id", "book_id", "--item-column"]);
    assert_fails(load_with("user,item\n1,2\n", |it| it.read.item_column = "sku".parse().ok()), &["sku", "\"item\""]);
    assert_fails(load_with("1,2\n", |it| it.read.item_column = "3".parse().ok()), &["2 columns"]);
    assert_fails(load_with("1,2\n", |it| it.read.item_column = "1".parse().ok()), &["both the user and the item"]);
}

#[test]
fn shifted_columns_stop_the_run() {
    assert_fails(load("user,item,rating\n1,10,4\n1,20,4,5\n"), &["line 3", "expected 3 fields", "found 4"]);
    assert_fails(load("1,10\n1,20\nuser,item\n2,10\n"), &["line 3", "header"]);
}

#[test]
fn a_catalogue_is_not_interactions() {
    assert_fails(load("movieId,title,genres\n1,First Light (1995),Drama\n2,Low Tide (1996),Comedy\n"), &["catalogue"]);
    assert_fails(load("1::First Light (1995)::Drama\n2::Low Tide (1996)::Comedy\n"), &["catalogue"]);
    assert_fails(load("1,First Light\n2,Low Tide\n3,Far North\n"), &["catalogue"]);
    assert_fails(load("user,item\n1,\"10,20\"\n2,\"10,30\"\n"), &["list of items"]);
}

#[test]
fn a_stray_quote_does_not_swallow_rows() {
    assert_fails(load("user,item,note\n1,10,ok\n1,20,\"big\n2,10,ok\n3,30,\"small\n"), &["line 3", "quote"]);
    assert_fails(load("user,item\n1,10\n1,\"20\n2,10\n"), &["line 3", "quote"]);
    assert_fails(load("user,item\n1,10\n1,\"20\n2,10\"\n"), &["line 3", "one line"]);
}

#[test]
fn damaged_ids_stop_the_run() {
    assert_fails(load("user,item\n1,10\n\n,20\n"), &["line 4", "\"user\"", "--skip-missing"]);
    assert_fails(load("user,isbn\n1,9.78044E+12\n1,9.78044E+12\n"), &["9.78044E+12", "spreadsheet"]);
}

#[test]
fn rows_that_are_not_data_stop_the_run() {
    assert_fails(load("1,10,5\n1,20,4\nTotal,30,9\n"), &["\"Total\""]);
    assert_fails(load("user  item\n----  ----\n1     10\n"), &["\"----\""]);
    assert_fails(load("0 1 2\n1 3\nconnection was lost\n2 4 5 6\n"), &["line 3", "\"connection\""]);
    assert_fails(load("1\t10\t5\n1 20 4\n2\t10\t3\n"), &["line 2", "\"1 20 4\""]);
}

#[test]
fn files_without_pairs_are_named() {
    assert_fails(Source::new("no/such.csv").load(), &["no/such.csv"]);
    assert_fails(Source::new(folder(&[("test.txt", "1 2\n")]).path()).load(), &["no train.*"]);
    for text in ["", "\n \n", "user,item\n"] {
        assert_fails(load(text), &["data.csv", "no rows"]);
    }
    assert_fails(load("1/10\n1/20\n"), &["one field"]);
    assert_fails(load(b"PK\x03\x04\x14\x00"), &["archive"]);
    assert_fails(load("[{\"user\": 1, \"item\": 2}]"), &["JSON array"]);
}

#[test]
fn a_line_beyond_the_limit_is_refused() {
    assert_fails(load(format!("1,2\n1,{}\n", "9".repeat(MAX_LINE))), &["line 2", "16 MiB"]);
}

#[test]
fn a_test_file_with_other_ids_is_refused() {
    let (train, test) = (rows(200, |at| format!("u{},i{at}", at / 2)), rows(200, |at| format!("i{at},u{}", at / 3)));
    let folder = folder(&[("train.csv", &train), ("test.csv", &test)]);
    assert_fails(Source::new(folder.path()).load(), &["no test pair", "(\"i0\", \"u0\")"]);
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    assert!(!load("user,item\n\x1b[2J,10\n").unwrap().report.to_string().contains('\x1b'));
}
