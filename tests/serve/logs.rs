//! Logs in which one kind of evidence decides what comes next.

use bstr::ByteSlice;
use mgcf_engine::model::Model;
use mgcf_engine::random::below;

use crate::support::*;

const DAY: u32 = 86_400;
pub const QUICK: &str = "--dim 8 --epochs 2 --device cpu --json";

/// 400 users take `item(user, day, draw)` on a third of these days.
pub fn log(days: std::ops::Range<u32>, item: impl Fn(u32, u32, u32) -> u32) -> String {
    let visits = days
        .flat_map(|day| (0..400).map(move |user| (user, day)))
        .filter(|&(user, day)| below(1, 400 * day + user, 3) == 0);
    let row = |(user, day)| {
        format!(
            "u{user},i{},{}\n",
            item(user, day, below(2, 400 * day + user, 1 << 20)),
            1_700_000_000 + day * DAY + user
        )
    };
    format!("user,item,timestamp\n{}", visits.map(row).collect::<String>())
}

/// Each user keeps to one of ten groups of 30 items.
pub fn tastes(user: u32, _: u32, draw: u32) -> u32 {
    user % 10 * 30 + draw % 30
}

#[test]
fn what_trends_is_recommended_to_known_and_unknown_users() {
    let desk = Desk::new();
    desk.put("log.csv", log(0..60, |_, day, draw| 2 * day + draw % 40));
    let summary = json(&desk, &format!("train log.csv --out run2 {QUICK}"));
    assert!(summary["data"]["split"].as_str().unwrap().starts_with("by time") && summary["sources"]["trend"].is_f64());
    assert!(recall(&summary["test"]) > 0.4 && recall(&summary["test_popularity"]) < 0.1, "{}", summary["test"]);
    desk.put("users.txt", "stranger\n");
    let items = listed(&desk, "recommend run2 --users users.txt -k 10");
    assert!(items.iter().all(|item| item[1..].parse::<u32>().unwrap() > 95), "{items:?}");
    // A random split must not look at times.
    let random = json(&desk, &format!("train log.csv --split-by random --out random {QUICK}"));
    assert!(random["sources"]["trend"].is_null() && random["sources"]["order"].is_null());
}

#[test]
fn the_next_item_follows_the_last_and_the_order_of_rows_tells_nothing() {
    let desk = Desk::new();
    // The step is one of two, so that the set of a user's items does not give the end of their walk away.
    let walk = |user: u32| {
        (0..12).scan(below(3, user, 300), move |at, step| {
            *at = (*at * 7 + 1 + below(4, 12 * user + step, 2)) % 300;
            Some((*at, step))
        })
    };
    let rows = |time: fn(u32) -> u32| {
        (0..600)
            .flat_map(|user| walk(user).map(move |(item, step)| format!("u{user},i{item},{}\n", time(step))))
            .collect::<String>()
    };
    desk.put("log.csv", format!("user,item,timestamp\n{}", rows(|step| step + 1)));
    let summary = json(&desk, &format!("train log.csv --split-by last -k 3 --out run2 {QUICK}"));
    assert!(summary["test"]["recall@3"].as_f64().unwrap() > 0.8, "{}", summary["test"]);
    assert_eq!(json(&desk, "evaluate run2 -k 3 --json")["test"], summary["test"]);

    desk.put("today.csv", "user,item,timestamp\nnew,i5,50\nnew,i10,51\nu3,i20,50\n");
    let lists = json_lines(&desk.call("recommend run2 --histories today.csv -k 3", 0).0);
    for (list, next) in lists.iter().zip(["i71", "i141"]) {
        assert!(list["items"].as_array().unwrap().contains(&next.into()), "{list}");
    }

    desk.put("tied.csv", format!("user,item,timestamp\n{}", rows(|_| 1_700_000_000)));
    let tied = json(&desk, &format!("train tied.csv --out tied {QUICK}"));
    assert!(tied["sources"]["order"].is_null() && tied["data"]["notes"][0].as_str().unwrap().contains("times tie"));
}

#[test]
fn repeats_are_listed_and_scored_only_when_asked_for() {
    let desk = Desk::new();
    let habit = |user: u32, _, draw: u32| {
        if !draw.is_multiple_of(4) { below(5, 3 * user + draw / 4 % 3, 300) } else { draw / 4 % 300 }
    };
    desk.put("log.csv", log(0..60, habit));
    desk.put("next.csv", log(55..65, habit));
    let summary = json(&desk, &format!("train log.csv --final --repeats --out again {QUICK}"));
    assert!(recall(&summary["valid_groups"]["repeats"]) > 0.95 && recall(&summary["valid_groups"]["new_items"]) < 0.3);
    let own = |item: &String| desk.read("log.csv").contains_str(format!("u7,{item},"));
    assert!(listed(&desk, "recommend again --user u7 -k 3").iter().all(own));
    assert!(!listed(&desk, "recommend again --user u7 --exclude known -k 200").iter().any(own));
    let (scores, notes) = desk.call("evaluate again next.csv --json", 0);
    assert!(
        recall(&serde_json::from_str::<serde_json::Value>(&scores).unwrap()["test"]) > 0.6
            && notes.contains("holds already")
    );
    assert!(desk.call(&format!("train log.csv --out new {QUICK}"), 0).1.contains("only --repeats lists"));
    assert!(!listed(&desk, "recommend new --user u7").iter().any(own));
}

#[test]
fn weights_count_returns_cancel_and_an_outlier_or_a_guest_harms_nothing() {
    let desk = Desk::new();
    let clean = log(0..40, tastes).replace('\n', ",2\n").replace("timestamp,2", "timestamp,quantity");
    let guest: String =
        (0..6000).map(|n| format!("guest,i{},{},1\n", below(6, n, 300), 1_700_000_000 + n * 500)).collect();
    let odd =
        "u1,i299,1700000500,5\nu1,i299,1700090000,-5\nu2,i298,1700000500,80000\nu3,i90,32500000000,1\nu4,i120,0,1\n";
    let [clean, dirty] = [("clean", clean.clone()), ("dirty", clean + &guest + odd)].map(|(name, text)| {
        desk.put(&format!("{name}.csv"), text);
        json(&desk, &format!("train {name}.csv --weight-column quantity --out {name} {QUICK}"))
    });
    assert!(recall(&dirty["test"]) > 0.9 * recall(&clean["test"]) && recall(&clean["test"]) > 0.7, "{}", dirty["test"]);
    let model = Model::load(desk.path("dirty")).unwrap();
    let (user, item) = (model.users.find(b"u1").unwrap(), model.items.find(b"i299").unwrap());
    assert!(model.trained_pairs().position(user, item).is_none());
    assert!(!listed(&desk, "recommend dirty --user u1 -k 300").contains(&"i299".into()));
    assert!(
        listed(&desk, "recommend dirty --user u2 -k 5")
            .iter()
            .all(|item| (60..90).contains(&item[1..].parse::<u32>().unwrap()))
    );
}

#[test]
fn a_catalogue_gives_titles_filters_and_a_way_to_new_items() {
    let desk = Desk::new();
    desk.put("log.csv", log(0..60, tastes));
    let rows: String = (1..300).map(|item| format!("i{item},Thing {item},g{}|all\n", item / 30)).collect();
    desk.put(
        "items.csv",
        format!("item,title,genres\ni0,=1+1<b>,g0\n{rows}i1,Twice,g9\n,Nameless,g1\nfresh,Fresh,g3\n"),
    );
    let summary = json(&desk, &format!("train log.csv --items items.csv --final --out shop {QUICK}"));
    assert_eq!(
        summary["data"]["dropped"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["what"].as_str().unwrap().contains("catalogue"))
            .count(),
        2
    );
    let fresh = |user: &str| listed(&desk, &format!("recommend shop --user {user} -k 40")).contains(&"fresh".into());
    assert!(fresh("u3") && !fresh("u4"));

    desk.put("out.txt", "i31\nunheard-of\n");
    for command in ["recommend shop --history i200", "similar shop --item i200"] {
        let mut items = listed(&desk, &format!("{command} --only-where genre=G1 --except out.txt -k 99"));
        items.sort();
        assert!(items.into_iter().eq((30..60).filter(|&item| item != 31).map(|item| format!("i{item}"))), "{command}");
    }
    assert_eq!(json_lines(&desk.call("similar shop --all -k 1", 0).0).len(), 300);
    desk.refuses("recommend shop --all --only-where colour=red", 1, "no column \"colour\"");
    desk.refuses("recommend run --all --only-where genre=g1", 1, "needs a catalogue");

    desk.put("first.txt", "i0\n");
    let shown = |format: &str| {
        desk.call(&format!("recommend shop --history i1 --only first.txt --explain --format {format}"), 0).0
    };
    assert!(
        shown("csv").ends_with(",'=1+1<b>\n")
            && shown("table").contains("i0 =1+1<b>")
            && shown("table").contains("Thing 1 (")
    );
    assert!(
        desk.read("shop/report.html").contains_str("<li>Thing ") && !desk.read("shop/report.html").contains_str("<b>")
    );
    let model = Model::load(desk.path("shop")).unwrap();
    assert!(Model::from_bytes(model.to_bytes().unwrap()).unwrap() == model);
}

#[test]
fn dates_set_the_periods_and_the_test_period_shapes_nothing() {
    let desk = Desk::new();
    let periods = format!("--valid-from {} --test-from {}", 1_700_000_000 + 40 * DAY, 1_700_000_000 + 50 * DAY);
    let [first, second] = [0, 7].map(|shift| {
        desk.put("log.csv", log(0..60, |user, day, draw| tastes(user + if day >= 50 { shift } else { 0 }, day, draw)));
        let summary = json(&desk, &format!("train log.csv {periods} --out run{shift} {QUICK}"));
        (summary["blend"].clone(), desk.call(&format!("recommend run{shift} --all --exclude train"), 0).0)
    });
    assert!(first == second && first.0["trend 1"].is_f64());
    for flags in ["--no-valid", "--no-valid --test-from 2024-01-05"] {
        let data = &json(&desk, &format!("train log.csv --model trending --json {flags}"))["data"];
        assert!(data["valid"] == 0 && data["test"] != 0, "{data}");
    }
    desk.refuses("train log.csv --test-from 2031-01-01", 1, "lies outside the times");
}
