//! `recommend --explain`, on a plain model.

use mgcf_engine::config::Settings;
use mgcf_engine::serve::Recommender;
use serde_json::json;

use crate::support::*;

#[test]
fn a_learned_score_is_the_users_own_part_plus_the_shares_of_their_items() {
    let model = fixture();
    let (recommender, history) = (Recommender::new(&model).unwrap().explaining(2), model.train.row(1));
    let list = recommender.recommend("7", 5).unwrap();
    assert_eq!(list.reasons.len(), 5);
    for (hit, reasons) in list.hits.iter().zip(&list.reasons) {
        let item = row(&model, &model.embeddings.items, hit.item());
        let share = |own| dot(&row(&model, &model.embeddings.history, own), &item) / (history.len() as f64).sqrt();
        let expected = brute_force(&model, 2, |own| history.contains(&own).then(|| share(own)));
        assert!(reasons.iter().map(|hit| hit.item()).eq(expected.iter().map(|&(item, _)| item)));
        assert!(reasons.iter().zip(expected).all(|(hit, (_, share))| (f64::from(hit.score()) - share).abs() < 1e-6));
        // The layers that the vectors came from were rounded to 8 bits.
        let own = dot(&row(&model, &model.embeddings.ego, 1), &item) / (model.config.layers() + 1) as f64;
        let whole = own + history.iter().map(|&own| share(own)).sum::<f64>();
        assert!((whole / f64::from(hit.score()) - 1.0).abs() < 0.01, "{whole} is not {}", hit.score());
    }
}

#[test]
fn every_format_holds_the_reasons() {
    let desk = Desk::new();
    let call = |flags: &str| desk.call(&format!("recommend run --history =SUM(A1) -k 1 --explain=2 {flags}"), 0).0;
    let list = &json_lines(&call("--format jsonl"))[0];
    // One item gives the whole score, and leaves the second place empty.
    let (item, score, share) = (list["items"][0].as_str().unwrap(), &list["scores"][0], &list["contributions"][0][0]);
    assert_eq!(list["because"], json!([["=SUM(A1)"]]));
    assert!((score.as_f64().unwrap() - share.as_f64().unwrap()).abs() < 1e-6);
    let csv = format!(
        "user,rank,item,score,because_1,contribution_1,because_2,contribution_2\n,1,{item},{score},'=SUM(A1),{share},,\n"
    );
    assert_eq!(call("--format csv"), csv);
    assert_eq!(call("--format tsv"), csv.replace(',', "\t").replace('\'', ""));
    let (table, cell) = (call("--format table"), format!("  =SUM(A1) ({:.4})\n", share.as_f64().unwrap()));
    assert!(table.contains("score  because\n") && table.ends_with(&cell), "{table}");

    desk.put("users.txt", "stranger\n7\n");
    let lists = json_lines(&desk.call("recommend --explain run --users users.txt -k 2", 0).0);
    assert_eq!([&lists[0]["because"], &lists[0]["fallback"]], [&json!([[], []]), &json!(true)]);
    assert_eq!(lists[1]["because"][1].as_array().unwrap().len(), 3);
    desk.refuses("recommend run --all --explain=0", 2, "--explain");
}

#[test]
fn a_model_that_cannot_explain_says_why() {
    let flat = train("7:1:2", Settings { layers: Some(0), ..Settings::default() }).model;
    let recommender = Recommender::new(&flat).unwrap().explaining(1);
    assert_fails(recommender.recommend("u0", 1), "no layers");
    assert_eq!(recommender.for_history(&["i1"], 1).unwrap().0.because(0).next().unwrap().0, "i1");

    let mut model = fixture();
    learned(&mut model).history.clear();
    let recommender = Recommender::new(&model).unwrap();
    assert_eq!(recommender.recommend("7", 3).unwrap().hits.len(), 3);
    assert_fails(recommender.for_history(&["sku-9"], 1), "cannot recommend from a history");
    assert_fails(recommender.explaining(1).recommend("7", 1), "cannot be explained");
}
