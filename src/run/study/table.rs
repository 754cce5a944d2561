//! The table of results for people: plain, Markdown and LaTeX.

use super::{Kind, Results, Row, Spread};

/// The name of the reference row.
pub const POPULAR: &str = "most popular";

/// A column of figures.
pub struct Column {
    pub title: String,
    /// Its name in CSV.
    pub key: String,
    pub form: Form,
    /// One for each row, and last the reference's.
    pub figures: Vec<Option<Spread>>,
}

/// How a figure is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// With this many decimals, and its deviation.
    Decimals(usize),
    /// As a signed percentage. It has no deviation.
    Gain,
}

impl Form {
    fn show(self, Spread { mean, deviation }: Spread) -> String {
        match (self, deviation) {
            (Self::Gain, _) => format!("{:+.1}%", 100.0 * mean),
            (Self::Decimals(places), Some(deviation)) => format!("{mean:.places$} ± {deviation:.places$}"),
            (Self::Decimals(places), None) => format!("{mean:.places$}"),
        }
    }
}

impl Results {
    pub(super) fn columns(&self) -> Vec<Column> {
        let exact = |&mean: &f64| Spread { mean, deviation: None };
        let mut columns = Vec::new();
        let mut add = |title: &str, key: &str, form, of: &dyn Fn(&Row) -> Option<Spread>, popular: Option<&f64>| {
            let figures = self.rows.iter().map(of).chain([popular.map(exact)]).collect();
            columns.push(Column { title: title.into(), key: key.into(), form, figures });
        };
        let score = Form::Decimals(4);
        for (title, key) in self.metrics().iter().filter(|_| self.kind == Kind::Sweep) {
            let of = |row: &Row| row.scores.as_ref()?.valid.get(key).copied();
            add(&format!("Valid {title}"), &format!("valid_{key}"), score, &of, self.valid_popularity.get(key));
        }
        for (title, key) in self.metrics().iter().filter(|_| self.data.test > 0) {
            let of = |row: &Row| row.scores.as_ref()?.test.get(key).copied();
            add(&format!("Test {title}"), &format!("test_{key}"), score, &of, self.test_popularity.get(key));
        }
        add("Time (s)", "seconds", Form::Decimals(1), &|row| Some(row.scores.as_ref()?.seconds), None);
        add("Best epoch", "best_epoch", Form::Decimals(0), &|row| Some(row.scores.as_ref()?.best_epoch), None);
        for (title, key) in self.metrics().iter().filter(|_| self.kind == Kind::Compare) {
            let of = |row: &Row| row.gain.get(key).map(exact);
            add(&format!("{title} gain"), &format!("gain_{key}"), Form::Gain, &of, None);
        }
        columns
    }

    /// The heading, the rows and the reference row, as plain text.
    pub(super) fn cells(&self) -> Vec<Vec<String>> {
        let columns = self.columns();
        let heading = if self.kind == Kind::Sweep { "Settings" } else { "Model" };
        let titles = columns.iter().map(|column| column.title.clone());
        let mut lines = vec![[heading.into()].into_iter().chain(titles).collect()];
        for (index, row) in self.rows.iter().map(Some).chain([None]).enumerate() {
            let mut line = vec![match row {
                Some(row) if self.is_chosen(row) => format!("{} (chosen)", row.name),
                Some(row) => row.name.clone(),
                None => POPULAR.into(),
            }];
            let figures = columns.iter().map(|column| column.figures[index].map(|figure| column.form.show(figure)));
            line.extend(figures.map(Option::unwrap_or_default));
            if let Some(row) = row.filter(|row| row.failed() > 0) {
                line[1] = format!("{} of {} failed", row.failed(), row.runs.len());
            }
            lines.push(line);
        }
        lines
    }

    /// The table in aligned columns and its caption, for a terminal.
    pub fn text(&self) -> String {
        let lines: Vec<_> =
            self.aligned(str::to_owned).iter().map(|line| line.join("  ").trim_end().to_owned()).collect();
        format!("{}\n\n{}", lines.join("\n"), self.caption)
    }

    /// The table and its caption in Markdown.
    pub fn markdown(&self) -> String {
        let mut lines = self.aligned(markdown_text);
        let rule = |(column, title): (usize, &String)| {
            "-".repeat(title.chars().count() - 1) + if column == 0 { "-" } else { ":" }
        };
        lines.insert(1, lines[0].iter().enumerate().map(rule).collect());
        let table: String = lines.iter().map(|line| format!("| {} |\n", line.join(" | "))).collect();
        format!("{table}\n{}\n", markdown_text(&self.caption))
    }

    /// The table and its caption as a LaTeX float, which needs no package.
    pub fn latex(&self) -> String {
        let cells = self.aligned(latex_text);
        let mut text =
            format!("\\begin{{table*}}\n\\centering\n\\caption{{{}}}\n\\scriptsize\n", latex_text(&self.caption));
        text += &format!("\\begin{{tabular}}{{l{}}}\n", "r".repeat(cells[0].len() - 1));
        for (index, line) in cells.iter().enumerate() {
            let rule = if index <= 1 || index == cells.len() - 1 { "\\hline\n" } else { "" };
            text += &format!("{rule}{} \\\\\n", line.join(" & "));
        }
        text + "\\hline\n\\end{tabular}\n\\end{table*}\n"
    }

    /// The cells, escaped and padded: names to the left, and figures to the right.
    fn aligned(&self, escape: fn(&str) -> String) -> Vec<Vec<String>> {
        let mut lines = self.cells();
        lines.iter_mut().flatten().for_each(|cell| *cell = escape(cell));
        for column in 0..lines[0].len() {
            let width = lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
            for cell in lines.iter_mut().map(|line| &mut line[column]) {
                *cell = if column == 0 { format!("{cell:<width$}") } else { format!("{cell:>width$}") };
            }
        }
        lines
    }
}

fn markdown_text(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        escaped.extend("\\`*_[]<>|&~$".contains(character).then_some('\\'));
        escaped.push(character);
    }
    // GitHub makes links of these.
    escaped.replace("://", "\\://").replace("www.", "www\\.")
}

fn latex_text(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '\\' => escaped += "\\textbackslash{}",
            '^' => escaped += "\\textasciicircum{}",
            '~' => escaped += "\\textasciitilde{}",
            '<' => escaped += "\\textless{}",
            '>' => escaped += "\\textgreater{}",
            '|' => escaped += "\\textbar{}",
            '±' => escaped += "$\\pm$",
            '{' | '}' | '$' | '&' | '#' | '_' | '%' => escaped.extend(['\\', character]),
            // Two hyphens would join into a dash.
            '-' if escaped.ends_with('-') => escaped += "{}-",
            _ => escaped.push(character),
        }
    }
    escaped
}
