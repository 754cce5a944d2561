//! The forms of the table, and the page.

use mgcf_engine::run::study::Results;

use crate::support::number;
use crate::{scratch, study, text};

#[test]
fn every_form_has_the_same_figures() {
    let scratch = scratch();
    let results = study(&scratch, "compare", "--models mgcf,lightgcn --seeds 2 --out all");
    let [markdown, latex, page] =
        ["table.md", "table.tex", "report.html"].map(|name| text(&scratch, &format!("all/{name}")));
    let mut csv = csv::Reader::from_path(scratch.path("all/table.csv")).unwrap();
    let rows: Vec<std::collections::HashMap<String, String>> = csv.deserialize().map(Result::unwrap).collect();
    for (row, line) in results["rows"].as_array().unwrap().iter().zip(&rows) {
        let [mean, deviation] = ["mean", "deviation"].map(|key| number(&row["scores"]["test"]["ndcg@20"][key]));
        let (cell, gain) = (format!("{mean:.4} ± {deviation:.4}"), number(&row["gain"]["ndcg@20"]));
        assert!(markdown.contains(&cell) && page.contains(&cell) && latex.contains(&cell.replace('±', "$\\pm$")));
        assert!(markdown.contains(&format!("{:+.1}% |", 100.0 * gain)));
        let parsed = ["test_ndcg@20", "test_ndcg@20_deviation", "gain_ndcg@20"].map(|key| line[key].parse().ok());
        assert_eq!(parsed, [mean, deviation, gain].map(Some));
    }
    assert_eq!(rows[2]["test_recall@20"].parse(), Ok(number(&results["test_popularity"]["recall@20"])));
    assert_eq!(rows[0]["caption"], results["caption"]);
    // Two charts, of two models with two seeds.
    assert_eq!(page.matches("<polyline").count(), 8);
    assert!(["src=", "href=", "url(", "<script"].iter().all(|fetch| !page.contains(fetch)));
}

#[test]
#[cfg(unix)]
fn a_path_stays_text() {
    let (scratch, name) = (scratch(), "=<b>_$x$|[a]\\z{%}\",\n.csv");
    std::fs::rename(scratch.path("log.csv"), scratch.path(name)).unwrap();
    let mut command = scratch.command("compare --models mgcf --seeds 1 --epochs 1 --device cpu --out all");
    assert!(command.arg(name).output().unwrap().status.success());
    for (file, escaped) in [
        ("table.md", r#"=\<b\>\_\$x\$\|\[a\]\\z{%}",\\n.csv"#),
        ("table.tex", r"=\textless{}b\textgreater{}\_\$x\$\textbar{}[a]\textbackslash{}z\{\%\}"),
        ("report.html", "=&lt;b&gt;_$x$"),
    ] {
        let found = text(&scratch, &format!("all/{file}"));
        assert!(found.contains(escaped) && !found.contains("<b>"), "{found}");
    }
    let results = Results { caption: name.into(), ..Results::load(&scratch.path("all")).unwrap() };
    let csv = results.csv().unwrap();
    let first = csv::Reader::from_reader(csv.as_bytes()).into_records().next().unwrap().unwrap();
    assert_eq!(first.iter().next_back().unwrap(), format!("'{name}"));
}
