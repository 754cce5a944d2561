//! Sources with types: Parquet, Arrow and JSON Lines; and seeded properties of every form that is no plain table.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::*;
use mgcf_engine::data::{Format, Source, SplitBy};
use parquet::arrow::ArrowWriter;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn parquet(batch: &RecordBatch) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn orders() -> RecordBatch {
    let days = [3, 1, 2, 4].map(|day: i64| (19_000 + day) * 86_400_000_000_000);
    batch([
        ("Notes", Arc::new(ListArray::from_iter_primitive::<Int8Type, _, _>([Some([Some(1)]), None, None, None]))),
        ("StockCode", Arc::new(DictionaryArray::<Int8Type>::from_iter(["tea", "jam", "rye", "tea"]))),
        ("CustomerID", Arc::new(Float64Array::from(vec![Some(17850.0), Some(17850.0), Some(17850.0), None]))),
        ("InvoiceDate", Arc::new(TimestampNanosecondArray::from(days.to_vec()))),
    ])
}

#[test]
fn parquet_and_a_table_in_memory_read_alike() {
    let set = |source: &mut Source| (source.read.skip_missing, source.split.by) = (true, SplitBy::Last);
    assert_fails(load(parquet(&orders())), &["row 4", "CustomerID", "--skip-missing"]);
    let file = load_with(parquet(&orders()), set).unwrap();
    assert_eq!(parts(&file), ["17850>jam", "17850>rye", "17850>tea"]);
    assert_eq!(file.report.times.as_ref().unwrap()[0], "2022-01-09 00:00:00");

    let mut source = Source::new("orders");
    set(&mut source);
    let halves = [orders().slice(0, 1), orders().slice(1, 3)];
    assert_eq!(source.load_with([Some(&halves), None, None]).unwrap().fingerprint(), file.fingerprint());
    let on_a_day =
        load_with(parquet(&orders()), |it| it.read.conditions.push("InvoiceDate=2022-01-10".parse().unwrap()));
    assert_eq!(all(&on_a_day.unwrap()), "17850>rye");
}

#[test]
fn typed_columns_that_cannot_be_ids_are_named() {
    assert_fails(load_with(parquet(&orders()), |it| it.read.item_column = "Notes".parse().ok()), &["Notes", "a list"]);
    let rounded =
        batch([("user", Arc::new(Float32Array::from(vec![2e7]))), ("item", Arc::new(Int8Array::from(vec![1])))]);
    assert_fails(load(parquet(&rounded)), &["row 1", "rounded"]);
    assert_fails(load(parquet(&batch([("a", Arc::new(Int8Array::from(vec![1])))]))), &["no user column", "\"a\""]);
}

#[test]
fn json_keys_may_be_nested_escaped_or_in_any_order() {
    let text = r#"{"user": {"id": 7.0}, "item": "t\u00e9", "tags": [1, {}]}

{"item": 8, "user": {"name": "x", "id": "7"}}"#;
    assert_eq!(all(&load(text).unwrap()), "7>8 7>té");
    assert_fails(load("{\"user\": 1, \"item\": 2}\n{\"user\": 1}\n"), &["line 2", "--skip-missing"]);
    assert_fails(load("{\"user\": 1, \"item\": 2}\n{\"user\": 1, \"it"), &["line 2", "JSON"]);
    assert_fails(load("{\"user\": 1, \"item\": [2, 3]}\n"), &["line 1", "several"]);
}

#[test]
fn damage_is_an_error_that_names_the_place() {
    let (whole, npz) = (parquet(&orders().slice(0, 3)), include_bytes!("../fixtures/small/scipy.npz"));
    assert_fails(load(&whole[..whole.len() - 9]), &["data.csv", "footer"]);
    assert_fails(load(&npz[..npz.len() - 9]), &["data.csv", "cut off"]);
    assert_fails(load("%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 1\n2 2 1\n"), &["line 4", "2 of 3"]);
    let packed = zstd::encode_all(&b"user,item\n1,2\n1,3\n"[..], 1).unwrap();
    assert_fails(Source::new(put(folder(&[]).path(), "x.zst", &packed[..packed.len() - 3])).load(), &["x.zst"]);
    // Neither form has a checksum over every byte, so a change may go unseen. It must not panic or hang.
    for bytes in [&whole[..], npz] {
        let refused = (0..bytes.len()).step_by(3).filter(|&at| {
            let mut bent = bytes.to_vec();
            bent[at] ^= 1 << (at % 8);
            load(bent).is_err()
        });
        assert!(refused.count() > 20);
    }
}

/// The text of `pairs` in each form, with the setting that names it. Users are rows from 0.
fn forms(pairs: &BTreeSet<(usize, usize)>, users: usize) -> Vec<(Vec<u8>, Option<Format>)> {
    let own = |user| pairs.iter().filter(move |pair| pair.0 == user).map(|pair| pair.1.to_string());
    let cells =
        |user, gap| Vec::from_iter((0..9).map(|item| if pairs.contains(&(user, item)) { "2" } else { gap })).join(",");
    let rows = |row: &dyn Fn(usize) -> String| String::from_iter((0..users).map(|user| row(user) + "\n"));
    let each = |row: &dyn Fn(usize, usize) -> String| {
        String::from_iter(pairs.iter().map(|&(user, item)| row(user, item) + "\n"))
    };
    let column = |side: fn(&(usize, usize)) -> usize| {
        Arc::new(UInt16Array::from_iter_values(pairs.iter().map(|pair| side(pair) as u16)))
    };
    let texts = [
        (rows(&|user| cells(user, "0")), Some(Format::Matrix)),
        (
            format!("user,0,1,2,3,4,5,6,7,8\n{}", rows(&|user| format!("{user},{}", cells(user, "")))),
            Some(Format::Pivot),
        ),
        (rows(&|user| Vec::from_iter(own(user)).join(",")), Some(Format::Baskets)),
        (rows(&|user| format!("{} {}", own(user).count(), Vec::from_iter(own(user)).join(" "))), Some(Format::Counted)),
        (each(&|user, item| format!("{item}:\n{user},4")), Some(Format::Blocks)),
        (each(&|user, item| format!(r#"{{"item": "{item}", "user": {user}}}"#)), None),
    ];
    let typed = parquet(&batch([("item", column(|pair| pair.1)), ("user", column(|pair| pair.0))]));
    texts.into_iter().map(|(text, format)| (text.into_bytes(), format)).chain([(typed, None)]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_form_gives_the_same_pairs(rows in prop::collection::vec(prop::collection::btree_set(0..9usize, 2..6), 2..20)) {
        let pairs: BTreeSet<_> = rows.iter().enumerate().flat_map(|(user, items)| items.iter().map(move |&item| (user, item))).collect();
        let expected = |from: usize| Vec::from_iter(BTreeSet::from_iter(pairs.iter().map(|(user, item)| format!("{}>{}", user + from, item + from)))).join(" ");
        for (bytes, format) in forms(&pairs, rows.len()) {
            let data = load_with(&bytes, |it| it.read.format = format).map_err(|error| format!("{error:#}"));
            prop_assert_eq!(data.map(|data| all(&data)), Ok(expected(0)), "{}", String::from_utf8_lossy(&bytes));
        }
        let entries = String::from_iter(pairs.iter().map(|(user, item)| format!("{} {}\n", user + 1, item + 1)));
        let market = format!("%%MatrixMarket matrix coordinate pattern general\n{} 9 {}\n{entries}", rows.len(), pairs.len());
        prop_assert_eq!(all(&load(market).unwrap()), expected(1));
    }

    #[test]
    fn no_form_panics_when_cut_or_bent(cut in 0.0..1.0, at in 0.0..1.0, byte: u8) {
        let pairs = BTreeSet::from_iter((0..40).map(|n| (n % 8, n * 7 % 9)));
        for (mut bytes, format) in forms(&pairs, 8) {
            bytes.truncate(1 + (cut * bytes.len() as f64) as usize);
            let at = (at * bytes.len() as f64) as usize;
            bytes[at] = byte;
            for format in [format, None] {
                let result = load_with(&bytes, |it| it.read.format = format);
                assert!(result.map_or_else(|error| format!("{error:#}").contains("data.csv"), |data| !data.train.is_empty()));
            }
        }
    }
}
