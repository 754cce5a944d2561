//! `report.html`.

use mgcf_engine::config::Settings;
use mgcf_engine::data::FileReport;
use mgcf_engine::run::report::render;
use mgcf_engine::train::{Epoch, Summary};

use crate::support::*;

/// The points of each line, which must lie inside their picture.
fn curves(summary: &Summary) -> Vec<Vec<(f64, f64)>> {
    let point = |text: &str| {
        let (x, y) = text.split_once(',').map(|(x, y)| (x.parse().unwrap(), y.parse().unwrap())).unwrap();
        assert!((0.0..=360.0).contains(&x) && (0.0..=240.0).contains(&y), "{text}");
        (x, y)
    };
    let page = render(summary).unwrap();
    page.split("points=\"")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap().split_whitespace().map(point).collect())
        .collect()
}

#[test]
fn the_page_has_the_curves_scores_settings_and_data() {
    let summary = train("7:1:2", Settings { refit: true, epochs: Some(6), ..Settings::default() }).summary;
    let (page, curves) = (render(&summary).unwrap(), curves(&summary));
    assert_eq!(curves.iter().map(Vec::len).collect::<Vec<_>>(), [6, summary.best_epoch, 3, 2, 3, 2]);
    let ((first, last), fell) = ((curves[0][0], curves[0][5]), summary.epochs[5].loss < summary.epochs[0].loss);
    assert!(first.0 < last.0 && (first.1 < last.1) == fell);
    let parts = [&summary.valid, &summary.valid_popularity, &summary.test, &summary.test_popularity];
    for part in parts.map(|part| part.as_ref().unwrap()) {
        assert!(page.contains(&format!("</th><td>{:.4}</td><td>{:.4}</td>", part["recall@20"], part["ndcg@20"])));
    }
    assert!(!page.contains("<th>dropout</th>"));
    for text in ["<th>dim</th><td>8</td>", "<th>Users</th><td>120,"] {
        assert!(page.contains(text), "{text}");
    }
    assert!(["src=", "href=", "url(", "<script"].iter().all(|fetch| !page.contains(fetch)));
}

#[test]
fn one_epoch_or_a_thousand_without_held_out_pairs_still_give_a_curve() {
    let mut summary = train("1:0:0", Settings { epochs: Some(1), ..Settings::default() }).summary;
    assert_eq!(render(&summary).unwrap().matches("no pairs were held out").count(), 2);
    assert_eq!(curves(&summary).concat().len(), 1);
    let first = summary.epochs[0].clone();
    let losses: [fn(f64) -> f64; 4] = [f64::recip, |_| 0.0, |n| -1e30 * n, |n| (n - 1.5).sqrt()];
    for (loss, finite) in losses.into_iter().zip([1000, 1000, 1000, 999]) {
        summary.epochs = (1..=1000).map(|epoch| Epoch { epoch, loss: loss(epoch as f64), ..first.clone() }).collect();
        assert_eq!(curves(&summary).concat().len(), finite);
    }
}

#[test]
fn ids_and_file_names_stay_text() {
    let (mut summary, markup) = (train("1:0:0", Settings::default()).summary, "</title><b x=\"&\">");
    summary.data.files.push(FileReport { path: markup.into(), form: markup.into(), rows: 1 });
    (summary.data.sample_users, summary.data.sample_items) = (vec![markup.into()], vec![markup.into()]);
    let page = render(&summary).unwrap();
    assert!(!page.contains("<b x"));
    assert_eq!(page.matches("&lt;/title&gt;&lt;b x=&quot;&amp;&quot;&gt;").count(), 6);
}
