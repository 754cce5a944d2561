//! Filters keep the right rows and count the others.

use crate::support::*;

#[test]
fn min_rating_reads_decimal_commas() {
    let at_least = |text, least| load_with(text, |source| source.read.min_rating = Some(least));
    let data = at_least("1;10;3,5\n1;20;3,4\n2;10;5\n", 3.5).unwrap();
    assert_eq!((all(&data).as_str(), dropped(&data, "--min-rating"), data.items.len()), ("1>10 2>10", 1, 1));
    assert_fails(at_least("1;10;3\n1;20;good\n", 3.0), &["line 2", "\"good\""]);
    assert_fails(at_least("1;10;3\n1;20;1,250\n", 3.0), &["line 2", "thousands"]);
    assert_fails(at_least("1;10;3\n1;20;4\n", 9.0), &["no pairs", "--min-rating: 2"]);
    assert_fails(at_least("1;10;1700000000\n1;20;1700000001\n", 3.0), &["no rating column"]);
    assert_fails(at_least("1 10 20\n2 10\n", 3.0), &["adjacency lists"]);
}

#[test]
fn every_where_must_hold() {
    let text = "user,item,Event,shop\n1,10,view,a\n1,20,Cart,a\n2,10,purchase,a\n2,30,cart,b\n";
    let conditions = ["event=cart,purchase", "4=a"].map(|condition| condition.parse().unwrap());
    let data = load_with(text, |source| source.read.conditions = conditions.to_vec()).unwrap();
    assert_eq!((all(&data).as_str(), dropped(&data, "event="), dropped(&data, "4=a")), ("1>20 2>10", 1, 1));
}

#[test]
fn rows_with_missing_values_can_be_skipped() {
    let data = load_with("user,item\n1,10\n,20\n1,\n", |source| source.read.skip_missing = true).unwrap();
    assert_eq!((all(&data).as_str(), dropped(&data, "missing")), ("1>10", 2));
}

#[test]
fn the_k_core_cascades_and_counts_distinct_pairs() {
    // Item z goes, then user d, then item y, then user c.
    let text = "d z\nd z\nd y\nc y\nc x\na x\na w\nb x\nb w\n";
    let data = load_with(text, |source| (source.min_user_count, source.min_item_count) = (2, 2)).unwrap();
    assert_eq!(all(&data), "a>w a>x b>w b>x");
    assert_eq!([dropped(&data, "users left"), dropped(&data, "items left"), dropped(&data, "rows of")], [2, 2, 5]);
    assert_eq!((data.users.len(), data.users.get(0), data.items.get(0)), (2, &b"a"[..], &b"x"[..]));
}
