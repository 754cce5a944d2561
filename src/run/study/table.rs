//! The figures of a study, as columns and as tables of text.

use super::results::metrics_at;
use super::{Kind, Results, Row, Spread};

/// The name of the reference row.
pub const POPULAR: &str = "most popular";

/// A column of figures.
pub struct Column {
    pub title: String,
    /// Its name in CSV.
    pub key: String,
    pub form: Form,
    /// Whether its highest figure is bold.
    has_winner: bool,
    /// One for each row, and last the reference's.
    pub figures: Vec<Option<Spread>>,
}

/// How a figure is shown. Only the first has a deviation.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// With this many decimals.
    Decimals(usize),
    /// As a score.
    Mean,
    /// As a signed percentage.
    Gain,
    /// As a probability.
    P,
}

impl Form {
    fn show(self, Spread { mean, deviation }: Spread) -> String {
        match (self, deviation) {
            (Self::Gain, _) => format!("{:+.1}%", 100.0 * mean),
            (Self::P, _) if mean < 0.001 => "<0.001".into(),
            (Self::P, _) => format!("{mean:.3}"),
            (Self::Mean, _) => format!("{mean:.4}"),
            (Self::Decimals(places), Some(deviation)) => format!("{mean:.places$} ± {deviation:.places$}"),
            (Self::Decimals(places), None) => format!("{mean:.places$}"),
        }
    }
}

/// Some text, and whether it is bold.
pub type Cell = (String, bool);

/// A heading and rows, with the text that goes with them.
pub struct Table {
    pub lines: Vec<Vec<Cell>>,
    pub caption: String,
}

fn exact(&mean: &f64) -> Spread {
    Spread { mean, deviation: None }
}

impl Results {
    fn column(&self, title: String, key: String, form: Form, of: impl Fn(&Row) -> Option<Spread>) -> Column {
        Column { title, key, form, has_winner: false, figures: self.rows.iter().map(of).chain([None]).collect() }
    }

    /// The scores and the costs, and the gains at these lengths.
    pub(super) fn columns(&self, gains: &[usize]) -> Vec<Column> {
        let is_sweep = self.kind == Kind::Sweep;
        let score = |is_test: bool, (title, key): (String, String)| {
            let (part, popular) =
                if is_test { ("Test", &self.test_popularity) } else { ("Valid", &self.valid_popularity) };
            let of = |row: &Row| {
                row.scores.as_ref().and_then(|it| if is_test { &it.test } else { &it.valid }.get(&key).copied())
            };
            let mut column =
                self.column(format!("{part} {title}"), format!("{}_{key}", part.to_lowercase()), Form::Decimals(4), of);
            // A sweep must not be read by its test scores.
            (column.figures[self.rows.len()], column.has_winner) = (popular.get(&key).map(exact), is_test != is_sweep);
            column
        };
        let mut columns = Vec::from_iter(self.metrics().into_iter().filter(|_| is_sweep).map(|it| score(false, it)));
        let ks = if self.ks.is_empty() { &[self.k] } else { &self.ks[..] };
        columns
            .extend(ks.iter().copied().filter(|_| self.data.test > 0).flat_map(metrics_at).map(|it| score(true, it)));
        let trained = |row: &Row| row.scores.clone().filter(|_| row.model.is_some_and(|model| model.trains()));
        columns.push(
            self.column("Time (s)".into(), "seconds".into(), Form::Decimals(1), |row| Some(trained(row)?.seconds)),
        );
        columns.push(
            self.column("Best epoch".into(), "best_epoch".into(), Form::Decimals(0), |row| {
                Some(trained(row)?.best_epoch)
            }),
        );
        for (title, key) in gains.iter().copied().filter(|_| !is_sweep).flat_map(metrics_at) {
            columns.push(self.column(format!("{title} gain"), format!("gain_{key}"), Form::Gain, |row| {
                row.gain.get(&key).map(exact)
            }));
            columns.push(self.column("p".into(), format!("p_{key}"), Form::P, |row| row.p.get(&key).map(exact)));
        }
        columns
    }

    /// The recall in each stratum.
    pub(super) fn breakdown(&self) -> Vec<Column> {
        let column = |(at, stratum): (usize, &super::Stratum)| {
            let key = format!("recall@{}_{}_{}_{}", self.k, stratum.of, stratum.pairs[0], stratum.pairs[1]);
            Column {
                has_winner: true,
                ..self.column(stratum.title(), key, Form::Mean, |row| row.breakdown.get(at).map(exact))
            }
        };
        self.strata.iter().enumerate().map(column).collect()
    }

    /// The main table, and for a comparison the breakdown.
    pub(super) fn tables(&self) -> Vec<Table> {
        let mut tables = vec![Table { lines: self.lines(&self.columns(&[self.k])), caption: self.caption.clone() }];
        if !self.strata.is_empty() {
            let caption = format!(
                "Test Recall@{} by the number of training pairs: of users, in quarters of the test users, and of items, in \
                 thirds of the test pairs. Ties stay together. For items, it is the mean over the users with such test pairs.",
                self.k
            );
            tables.push(Table { lines: self.lines(&self.breakdown()), caption });
        }
        tables
    }

    /// The heading, the rows, and the reference row if it has a figure.
    fn lines(&self, columns: &[Column]) -> Vec<Vec<Cell>> {
        let heading = if self.kind == Kind::Sweep { "Settings" } else { "Model" };
        let titles = [heading].into_iter().chain(columns.iter().map(|column| column.title.as_str()));
        let mut lines = vec![titles.map(|title| (title.into(), false)).collect()];
        let has_reference = columns.iter().any(|column| column.figures[self.rows.len()].is_some());
        for (index, row) in self.rows.iter().map(Some).chain(has_reference.then_some(None)).enumerate() {
            let mut line = vec![match row {
                Some(row) if self.is_chosen(row) => (format!("{} (chosen)", row.name), false),
                Some(row) => (row.name.clone(), false),
                None => (POPULAR.into(), false),
            }];
            let cell = |column: &Column| {
                let figure = column.figures[index]?;
                let wins = column.has_winner
                    && figure.mean > 0.0
                    && column.figures.iter().flatten().all(|other| other.mean <= figure.mean);
                Some((column.form.show(figure), wins))
            };
            line.extend(columns.iter().map(cell).map(Option::unwrap_or_default));
            if let Some(row) = row.filter(|row| row.failed() > 0) {
                line[1].0 = format!("{} of {} failed", row.failed(), row.runs.len());
            }
            lines.push(line);
        }
        lines
    }
}
