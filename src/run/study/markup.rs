//! A study's tables for people: plain, Markdown and LaTeX.

use super::Results;
use super::table::Table;

impl Results {
    /// The tables in aligned columns and their captions, for a terminal. A star stands for bold.
    pub fn text(&self) -> String {
        let text = |table: &Table| {
            let lines = table.aligned(str::to_owned, |text| format!("*{text}"));
            let lines: Vec<_> = lines.iter().map(|line| line.join("  ").trim_end().to_owned()).collect();
            format!("{}\n\n{}", lines.join("\n"), table.caption.replace("mean is bold", "mean has a star"))
        };
        self.tables().iter().map(text).collect::<Vec<_>>().join("\n\n")
    }

    /// The tables and their captions in Markdown.
    pub fn markdown(&self) -> String {
        self.tables().iter().map(Table::markdown).collect::<Vec<_>>().join("\n")
    }

    /// The tables and their captions as LaTeX floats, which need no package.
    pub fn latex(&self) -> String {
        self.tables().iter().map(Table::latex).collect::<Vec<_>>().join("\n")
    }
}

impl Table {
    fn markdown(&self) -> String {
        let mut lines = self.aligned(markdown_text, |text| format!("**{text}**"));
        let rule = |(column, title): (usize, &String)| {
            "-".repeat(title.chars().count().max(2) - 1) + if column == 0 { "-" } else { ":" }
        };
        lines.insert(1, lines[0].iter().enumerate().map(rule).collect());
        let table: String = lines.iter().map(|line| format!("| {} |\n", line.join(" | "))).collect();
        format!("{table}\n{}\n", markdown_text(&self.caption))
    }

    fn latex(&self) -> String {
        let cells = self.aligned(latex_text, |text| format!("\\textbf{{{text}}}"));
        let mut text = format!("\\begin{{table*}}\n\\centering\n\\caption{{{}}}\n", latex_text(&self.caption));
        text += "\\smallskip\n\\scriptsize\n\\setlength{\\tabcolsep}{3pt}\n";
        text += &format!("\\begin{{tabular}}{{l{}}}\n", "r".repeat(cells[0].len() - 1));
        for (index, line) in cells.iter().enumerate() {
            // Titles in two lines keep the table within a page's width.
            let stacked = |title: &String| format!("\\shortstack{{\\strut {}}}", title.trim().replace(' ', "\\\\"));
            let line = if index == 0 { line.iter().map(stacked).collect() } else { line.clone() };
            let rule = if index <= 1 || self.lines[index][0].0 == super::table::POPULAR { "\\hline\n" } else { "" };
            text += &format!("{rule}{} \\\\\n", line.join(" & "));
        }
        text + "\\hline\n\\end{tabular}\n\\end{table*}\n"
    }

    /// The cells, escaped and padded: names to the left, and figures to the right.
    fn aligned(&self, escape: fn(&str) -> String, bold: fn(String) -> String) -> Vec<Vec<String>> {
        let marked = |(text, is_bold): &(String, bool)| if *is_bold { bold(escape(text)) } else { escape(text) };
        let mut lines: Vec<Vec<String>> = self.lines.iter().map(|line| line.iter().map(marked).collect()).collect();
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
