//! Times in their usual spellings, and the splits that use them.

use mgcf_engine::data::{DateOrder, SplitBy, Time};

use crate::support::*;

#[test]
fn spellings_of_one_instant_agree() {
    let midnight = 1_706_659_200;
    let days = [
        "2024-01-31",
        "2024/1/31",
        "31.01.2024",
        "31/01/2024",
        "1/31/24",
        "31-Jan-2024",
        "January 31, 2024",
        "20240131",
    ];
    let afternoons = [
        "1706709900",
        "1706709900.0",
        "1706709900000",
        "1706709900000000",
        "1706709900000000000",
        "20240131140500",
        "2024-01-31 14:05",
        "2024-01-31T14:05:00.000Z",
        "2024-01-31 14:05:00 UTC",
        "2024-01-31T15:05:00+01:00",
        "2024-01-31 09:05:00-05",
        "1/31/2024 2:05 PM",
        "Wed, 31 Jan 2024 14:05:00 +0000",
    ];
    for (spellings, seconds) in [(&days[..], midnight), (&afternoons, midnight + 14 * 3600 + 300)] {
        for text in spellings {
            assert_eq!(text.parse::<Time>().ok(), Some(Time(seconds * 1_000_000)), "{text}");
        }
    }
    for text in ["", "soon", "2024-02-30", "01/02/2024", "2024-01-31 25:00", "2024-01-31 10:00 PST", "NaN"] {
        assert!(text.parse::<Time>().is_err(), "{text}");
    }
}

#[test]
fn day_and_month_are_never_guessed() {
    let since_february = |text, order| {
        load_with(text, |source| (source.read.since, source.read.date_order) = ("2024-02-01".parse().ok(), order))
    };
    let open = "user,item,date\n1,10,01/02/2024\n1,20,02/01/2024\n";
    assert_fails(since_february(open, None), &["01/02/2024", "--date-order"]);
    assert_eq!(all(&since_february(open, Some(DateOrder::Dmy)).unwrap()), "1>10");
    assert_eq!(all(&since_february(open, Some(DateOrder::Mdy)).unwrap()), "1>20");
    assert_eq!(all(&since_february("1,10,01/02/2024\n1,20,13/01/2024\n", None).unwrap()), "1>10");
    assert_fails(since_february("1,10,13/02/2024\n1,20,02/13/2024\n", None), &["line 2", "02/13/2024"]);
    assert_fails(since_february("user,item,date\n1,10,45322\n", None), &["45322", "day numbers"]);
    assert!(load(open).is_ok(), "times that nothing needs are not read");
}

/// User a has items 0 to 9 at those times, in reverse and with a late repeat of item 0; user b comes last.
fn log() -> String {
    let rows: String = (0..10).rev().map(|item| format!("a,{item},{item}\n")).collect();
    format!("user,item,time\na,0,50\n{rows}b,0,60\n")
}

#[test]
fn splits_by_time_hold_out_the_latest_first_times() {
    let split = |by, shares: &str| {
        parts(&load_with(log(), |it| (it.split.by, it.split.shares) = (by, shares.parse().unwrap())).unwrap())
    };
    assert_eq!(split(SplitBy::Time, "7:1:2"), ["a>0 a>1 a>2 a>3 a>4 a>5 a>6 b>0", "a>7", "a>8 a>9"]);
    assert_eq!(split(SplitBy::Last, "7:1:2")[1..], ["a>8", "a>9"]);
    assert_eq!(split(SplitBy::Last, "9:1:0")[1..], ["a>9", ""]);
    assert_eq!(split(SplitBy::Cutoff, "7:2:2")[1..], ["a>7 a>8", "a>9 b>0"]);
}

#[test]
fn equal_times_go_by_row_or_stay_together() {
    let split = |by| parts(&load_with("user,item,time\nb,y,5\na,z,4\na,x,5\na,y,5\n", |it| it.split.by = by).unwrap());
    assert_eq!(split(SplitBy::Last), ["a>z b>y", "a>x", "a>y"]);
    assert_eq!(split(SplitBy::Cutoff), ["a>x a>y a>z b>y", "", ""]);
}

#[test]
fn times_follow_their_rows_through_the_k_core() {
    let text = "user,item,time\nb,x,0\na,x,3\na,y,1\na,z,2\n";
    let data = load_with(text, |source| (source.split.by, source.min_user_count) = (SplitBy::Last, 2)).unwrap();
    assert_eq!(parts(&data), ["a>y", "a>z", "a>x"]);
}

#[test]
fn a_split_by_time_needs_times() {
    assert_fails(load_with("1,10,5\n1,20,4\n", |source| source.split.by = SplitBy::Time), &["no time column"]);
}
