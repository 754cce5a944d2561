//! Train, validation and test, from one file or from several.

use mgcf_engine::data::{Csr, Dataset, Ids, Report, Source, Split};

use crate::support::*;

fn load_folder(files: &[(&str, &str)], set: impl FnOnce(&mut Source)) -> anyhow::Result<Dataset> {
    let folder = folder(files);
    let mut source = Source::new(folder.path());
    set(&mut source);
    source.load()
}

fn sizes(data: &Dataset) -> [usize; 3] {
    data.parts().map(Csr::len)
}

fn grid(users: u32, items: u32) -> impl DoubleEndedIterator<Item = (String, String)> {
    (0..users * items).map(move |at| ((at / items).to_string(), (at % items).to_string()))
}

const THREE_FILES: &[(&str, &str)] =
    &[("train.txt", "a x y\nb x\n"), ("Validation.csv", "user,item\na,x\nb,y\n"), ("test.txt", "a y z\nb y\nc x\n")];

#[test]
fn overlaps_leave_the_held_out_parts_and_are_counted() {
    let data = load_folder(THREE_FILES, |_| {}).unwrap();
    assert_eq!(parts(&data), ["a>x a>y b>x", "b>y", "a>z c>x"]);
    assert_eq!([dropped(&data, "validation pairs"), dropped(&data, "test pairs")], [1, 2]);
    assert_eq!((data.report.cold_users, data.report.cold_items), (1, 1));
}

#[test]
fn pooled_files_lose_nothing() {
    assert_eq!(parts(&load_folder(THREE_FILES, |it| it.no_valid = true).unwrap()), ["a>x a>y b>x b>y", "", "a>z c>x"]);
    let served = load_folder(THREE_FILES, |it| it.hold_out_test = false).unwrap();
    assert_eq!((all(&served).as_str(), served.test.len()), ("a>x a>y a>z b>x b>y c>x", 0));
}

#[test]
fn a_folder_gives_up_an_eighth_for_validation() {
    let train: String = grid(5, 16).map(|(user, item)| format!("{user} {item}\n")).collect();

    let load_set =
        |set: fn(&mut Source)| load_folder(&[("train.txt", &train), ("test.txt", "0 20\n0 21\n0 22\n0 23\n")], set);
    assert_eq!(sizes(&load_set(|_| {}).unwrap()), [70, 10, 4]);
    assert_eq!(sizes(&load_set(|it| it.no_valid = true).unwrap()), [80, 0, 4]);
    assert_eq!(sizes(&load_set(|it| it.hold_out_test = false).unwrap())[2], 0);
    assert_fails(
        load_folder(&[("train.txt", &train), ("test.txt", "0 20 21 22 23\n")], |_| {}),
        &["test.txt", "--format"],
    );
}

#[test]
fn the_training_file_settles_the_form_of_the_others() {
    let test =
        |train, test| parts(&load_folder(&[("train.txt", train), ("test.txt", test)], |_| {}).unwrap())[2].clone();
    assert_eq!(test("1 7 8\n2 7\n", "1 10 5\n2 20 4\n"), "1>10 1>5 2>20 2>4");
    assert_eq!(test("1 7 5\n1 8 5\n", "1 10 5\n2 20 4\n"), "1>10 2>20");
    assert_eq!(test("item,user\n7,1\n8,1\n", "10,1\n20,2\n"), "1>10 2>20");
    assert_eq!(test("1 7 8\n2 7\n", ""), "");
}

#[test]
fn two_files_for_one_part_are_refused() {
    assert_fails(load_folder(&[("train.txt", "1 2\n"), ("train.csv", "1,2\n")], |_| {}), &["train.csv", "train.txt"]);
}

#[test]
fn a_random_split_keeps_its_shares_and_ignores_row_order() {
    let data = Dataset::from_pairs(grid(50, 10), &Split::default()).unwrap();
    assert_eq!(sizes(&data), [350, 50, 100]);
    assert_eq!(parts(&Dataset::from_pairs(grid(50, 10).rev(), &Split::default()).unwrap()), parts(&data));
    assert_ne!(
        parts(&Dataset::from_pairs(grid(50, 10), &Split { seed: 1, ..Split::default() }).unwrap()),
        parts(&data)
    );

    // 900 and 1,800 are expected, with standard deviations of 25 and 27.
    let [_, valid, test] = sizes(&Dataset::from_pairs(grid(3000, 3), &Split::default()).unwrap());
    assert!(valid.abs_diff(900) < 100 && test.abs_diff(1800) < 110, "{valid} {test}");
}

#[test]
fn flags_move_shares_without_changing_the_rest() {
    let plain = Source::new("demo").load().unwrap();
    let no_valid = Source { no_valid: true, ..Source::new("demo") }.load().unwrap();
    assert_eq!((&no_valid.train, &no_valid.test), (&plain.train.union(&plain.valid), &plain.test));
    let [train, valid, test] = sizes(&Source { hold_out_test: false, ..Source::new("demo") }.load().unwrap());
    assert!(train + valid == 60_000 && valid.abs_diff(6000) < 100 && test == 0, "{train} {valid} {test}");
}

#[test]
fn empty_parts_are_reported() {
    let report = Dataset::from_pairs([("a", "x")], &Split::default()).unwrap().report.to_string();
    assert!(report.contains("validation part is empty") && report.contains("test part is empty"), "{report}");
}

#[test]
fn pairs_that_an_earlier_model_trained_on_move_to_train() {
    let mut data = load_folder(THREE_FILES, |_| {}).unwrap();
    let (users, items) = (Ids::from_iter(["gone", "b", "a"]), Ids::from_iter(["z", "y"]));
    let earlier = Csr::from_pairs(3, 2, [(0, 0), (1, 1), (2, 0), (2, 1)].into_iter());
    assert_eq!(data.keep_in_train(&mgcf_engine::data::NamedPairs { users, items, pairs: earlier }), 2);
    assert_eq!(parts(&data), ["a>x a>y a>z b>x b>y", "", "c>x"]);
    assert_eq!((data.report.kept_in_train, data.report.train, data.report.cold_items), (2, 5, 0));
}

#[test]
fn the_fingerprint_is_fixed_and_sees_every_change() {
    // Stored runs depend on this value, through the generator, the split and the hash.
    assert_eq!(Source::new("demo").load().unwrap().fingerprint(), 975_001_812_116_458_724);
    let print = |pairs: [(&str, &str); 2]| Dataset::from_pairs(pairs, &Split::default()).unwrap().fingerprint();
    assert_ne!(print([("ab", "x"), ("c", "x")]), print([("a", "x"), ("bc", "x")]));
    let mut data = load_folder(THREE_FILES, |_| {}).unwrap();
    let before = data.fingerprint();
    std::mem::swap(&mut data.valid, &mut data.test);
    assert_ne!(data.fingerprint(), before);
}

#[test]
fn sources_and_reports_survive_json() {
    let mut source = Source::new("log.csv");
    source.read.user_column = "2".parse().ok();
    source.read.conditions = vec!["event=cart".parse().unwrap()];
    source.read.since = "2024-01-31".parse().ok();
    let source = source.absolute().unwrap();
    assert!(source.data.is_absolute() && Source::new("demo").absolute().unwrap().is_demo());
    assert_eq!(serde_json::from_str::<Source>(&serde_json::to_string(&source).unwrap()).unwrap(), source);
    let report = load_folder(THREE_FILES, |_| {}).unwrap().report;
    assert_eq!(serde_json::from_str::<Report>(&serde_json::to_string(&report).unwrap()).unwrap(), report);
}
