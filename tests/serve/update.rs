//! Adding each night's rows to a model.

use bstr::ByteSlice;
use mgcf_engine::model::Model;

use crate::logs::{QUICK, log, tastes};
use crate::support::*;

fn desk() -> Desk {
    let desk = Desk::new();
    desk.put("log.csv", log(0..30, tastes));
    desk.put(
        "day.csv",
        log(30..31, tastes) + "newcomer,i31,1702600000\nnewcomer,i32,1702600001\nu1,novelty,1702600002\n",
    );
    json(&desk, &format!("train log.csv --final --out shop {QUICK}"));
    desk
}

#[test]
fn an_update_keeps_all_adds_the_new_and_takes_no_row_twice() {
    let desk = desk();
    let (old, summary) = (Model::load(desk.path("shop")).unwrap(), json(&desk, "update shop day.csv --json"));
    let new = Model::load(desk.path("shop")).unwrap();
    assert!(summary["updated"] == true && new.blend == old.blend && new.users.len() == old.users.len() + 1);
    assert_eq!(old.learned_pairs().unwrap().among(&new.users, &new.items).without(&new.train).len(), 0);
    assert!(
        listed(&desk, "recommend shop --user newcomer -k 5")
            .iter()
            .filter(|item| ("i30".."i60").contains(&item.as_str()))
            .count()
            >= 4
    );
    assert!(!listed(&desk, "recommend shop --user u1 -k 400").contains(&"novelty".into()));

    let rows =
        |model: &Model| model.evidence.events.as_ref().unwrap()[0].all().iter().map(|event| event.weight).sum::<f32>();
    desk.call("update shop day.csv --out again", 0);
    let again = Model::load(desk.path("again")).unwrap();
    assert!(
        rows(&again) == rows(&new)
            && again.train.len() == new.train.len()
            && Model::load(desk.path("shop")).unwrap() == new
    );
    desk.refuses("update shop day.csv --out again", 1, "already holds");
    desk.put("bad.csv", "user,item,timestamp\nu1,i1,soon\n");
    desk.call("update shop bad.csv", 1);
    assert!(Model::load(desk.path("shop")).unwrap() == new);
}

#[test]
fn an_update_keeps_the_runs_rules_and_its_trends_survive_a_row_from_the_future() {
    let desk = Desk::new();
    desk.put(
        "log.csv",
        log(0..60, |_, day, draw| 2 * day + draw % 40).replace('\n', ",1\n").replace("stamp,1", "stamp,n"),
    );
    json(&desk, &format!("train log.csv --final --weight-column n --out shop {QUICK}"));
    desk.put("day.csv", "user,item,timestamp,n\nu1,i0,1715000000,1\n,i1,1705200000,1\nu2,returned,1705200000,-1\n");
    desk.call("update shop day.csv --skip-missing", 0);
    let model = Model::load(desk.path("shop")).unwrap();
    assert!(model.evidence.rules.read.weight_column.is_some() && model.items.find(b"returned").is_none());
    desk.put("users.txt", "stranger\n");
    assert!(
        listed(&desk, "recommend shop --users users.txt -k 5")
            .iter()
            .all(|item| item[1..].parse::<u32>().unwrap() > 95)
    );
}

#[test]
fn a_removed_user_is_in_no_file_of_the_run() {
    let desk = desk();
    desk.call("update shop day.csv", 0);
    desk.put("gone.txt", "newcomer\n");
    desk.call("update shop day.csv --remove-users gone.txt", 0);
    for file in std::fs::read_dir(desk.path("shop")).unwrap() {
        assert!(!std::fs::read(file.unwrap().path()).unwrap().contains_str("newcomer"));
    }
}

#[test]
fn a_killed_update_leaves_a_whole_model() {
    let desk = desk();
    let old = desk.read("shop/model.safetensors");
    desk.call("update shop day.csv --out new", 0);
    for wait in [0, 10, 30, 60, 120] {
        desk.put("shop/model.safetensors", &old);
        let mut child = desk
            .command("update shop day.csv")
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(std::time::Duration::from_millis(wait));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!([&old, &desk.read("new/model.safetensors")].contains(&&desk.read("shop/model.safetensors")));
    }
}

#[test]
fn models_of_every_format_can_be_updated() {
    let desk = desk();
    for (name, bytes) in [
        ("1", FIXTURE),
        ("2", include_bytes!("../fixtures/model-v2.safetensors")),
        ("3", include_bytes!("../fixtures/model-v3.safetensors")),
    ] {
        desk.put(name, bytes);
        desk.refuses(&format!("update {name} day.csv"), 2, "--out");
        desk.call(&format!("update {name} day.csv --out new{name}"), 0);
        assert_eq!(listed(&desk, &format!("recommend new{name} --user newcomer")).len(), 20);
    }
}

#[test]
fn init_does_not_lose_users_unasked() {
    let desk = desk();
    desk.refuses("train day.csv --init shop --out less", 1, "use the command update, or else pass --forget");
    assert!(desk.call("train day.csv --init shop --forget --epochs 1 --out less", 0).1.contains("1 added"));
}
