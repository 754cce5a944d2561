//! Finding a table's columns by name or position.

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::row::Row;
use crate::data::report::quoted;
use crate::data::{Column, ReadOptions};

/// What a column means.
pub struct Role {
    pub name: &'static str,
    /// The usual names, as groups of words from the most telling to the least.
    stems: &'static [&'static str],
    /// What may follow a stem, in groups likewise; `-` is nothing.
    endings: &'static [&'static str],
}

const ID_ENDINGS: &[&str] = &["id", "- idx index key no nr num number code uuid guid", "name title"];

pub const USER: Role = Role {
    name: "user",
    stems: &[
        "user uid",
        "customer cust visitor member client reviewer buyer shopper reader listener viewer player subscriber",
        "account person profile student session playlist u",
    ],
    endings: ID_ENDINGS,
};

pub const ITEM: Role = Role {
    name: "item",
    stems: &[
        "item iid",
        "product movie film book isbn asin sku article song track video game anime business recipe stock news",
        "artist album app course content post venue poi location place hotel restaurant listing job title i",
    ],
    endings: ID_ENDINGS,
};

pub const RATING: Role = Role {
    name: "rating",
    stems: &["rating bookrating userrating", "ratings stars score overall", "weight plays playcount count label"],
    endings: &["- value"],
};

/// A column that says whether the user took what they were shown.
pub const LABEL: Role =
    Role { name: "label", stems: &["label labels target", "click clicked isclick", "liked"], endings: &["-"] };

pub const WEIGHT: Role = Role {
    name: "weight",
    stems: &["quantity qty hours playtime plays playcount weight count duration"],
    endings: &["- played forever ordered"],
};

pub const TIME: Role = Role {
    name: "time",
    stems: &[
        "timestamp datetime ts eventtime eventtimestamp unixtime unixreviewtime",
        "date eventdate created createdat invoicedate orderdate purchasedate tdat",
        "time eventdatetime ordertime createtime purchasetime",
    ],
    endings: &["- ms utc"],
};

impl Role {
    /// How telling `label` is of this role; lower is better. An id column beats a column of names whatever its stem.
    fn rank(&self, label: &[u8]) -> Option<(bool, usize, usize)> {
        let label = plain(label);
        let in_groups = |groups: &[&str], word: &str| groups.iter().position(|it| it.split(' ').any(|it| it == word));
        let cuts = (1..=label.len().min(20)).filter_map(|at| label.split_at_checked(at));
        cuts.filter_map(|(stem, ending)| {
            let ending = in_groups(self.endings, if ending.is_empty() { "-" } else { ending })?;
            Some((ending == 2, in_groups(self.stems, stem)?, ending))
        })
        .min()
    }

    /// Whether `label` is one of its usual names.
    pub fn is_called(&self, label: &[u8]) -> bool {
        self.rank(label).is_some()
    }

    /// The best column of ids for this role beside `taken`.
    pub fn runner_up(&self, header: &Row, taken: usize) -> Option<usize> {
        let ranked = header.fields().zip(0..).filter_map(|(label, column)| Some((self.rank(label)?, column)));
        ranked.filter(|&((is_name, ..), column)| column != taken && !is_name).min().map(|(_, column)| column)
    }

    /// The columns of `header` with the most telling name.
    pub fn usual(&self, header: &Row) -> Vec<usize> {
        let ranks: Vec<_> = header.fields().map(|label| self.rank(label)).collect();
        let best = ranks.iter().flatten().min();
        (0..ranks.len()).filter(|&column| best.is_some() && ranks[column].as_ref() == best).collect()
    }
}

/// A label in lower case, without punctuation or a RecBole type. Labels that start with a digit are data.
fn plain(label: &[u8]) -> String {
    if label.first().is_some_and(u8::is_ascii_digit) {
        return label.to_str_lossy().to_lowercase();
    }
    let typed = [":token", ":float"].iter().find_map(|kind| label.strip_suffix(kind.as_bytes()));
    typed.unwrap_or(label).chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn named(header: &Row, name: &str) -> Vec<usize> {
    let matching = |test: &dyn Fn(&[u8]) -> bool| (0..header.filled()).filter(|&at| test(header.get(at))).collect();
    let exact: Vec<usize> = matching(&|label| label == name.as_bytes());
    let wanted = plain(name.as_bytes());
    if exact.is_empty() && !wanted.is_empty() { matching(&|label| plain(label) == wanted) } else { exact }
}

/// Whether `row` names both a user column and an item column.
pub fn names_both_ids(row: &Row, options: &ReadOptions) -> bool {
    let names = |role: &Role, given: &Option<Column>| match given {
        Some(Column::Name(name)) => !named(row, name).is_empty(),
        _ => !role.usual(row).is_empty(),
    };
    names(&USER, &options.user_column) && names(&ITEM, &options.item_column)
}

/// Whether `row` has a name that a flag gives to a column.
pub fn has_given_name(row: &Row, options: &ReadOptions) -> bool {
    options.columns().any(|column| matches!(column, Column::Name(name) if !named(row, name).is_empty()))
}

/// Whether `label` is the usual name of any column.
pub fn is_usual_name(label: &[u8]) -> bool {
    label.len() > 1 && [USER, ITEM, RATING, TIME].iter().any(|role| role.rank(label).is_some())
}

/// The columns of `header` that reading could have a use for.
pub fn of_interest(header: &Row, options: &ReadOptions) -> Vec<usize> {
    let columns = Columns::named(header.clone());
    let given: Vec<usize> = options.columns().filter_map(|column| columns.locate(column).ok()).collect();
    let usual = |label| [USER, ITEM, RATING, LABEL, TIME].iter().any(|role| role.is_called(label));
    (0..header.width()).filter(|at| given.contains(at) || usual(header.get(*at))).collect()
}

/// The columns of one table.
#[derive(Clone)]
pub struct Columns {
    pub header: Option<Row>,
    /// The number of fields in a row.
    pub width: usize,
    /// Without a header, the place of the user: 1 after a column that numbers the rows.
    pub first: usize,
}

impl Columns {
    pub fn named(header: Row) -> Self {
        Self { width: header.width(), header: Some(header), first: 0 }
    }

    /// The column for `role`: the one `given`, or else by its usual names, or at `position` if there is no header.
    pub fn find(&self, role: &Role, given: &Option<Column>, position: Option<usize>) -> Result<usize> {
        let name = role.name;
        if let Some(given) = given {
            return self.locate(given).with_context(|| format!("`{name}_column` {given}"));
        }
        let found = match &self.header {
            Some(header) => role.usual(header),
            None => position.into_iter().map(|at| self.first + at).filter(|&position| position < self.width).collect(),
        };
        match found[..] {
            [column] => Ok(column),
            [] => bail!("found no {name} column; choose one with `{name}_column`. {}", self.summary()),
            [one, other, ..] => bail!(
                "both {} and {} could be the {name} column; choose one with `{name}_column`",
                self.label(one),
                self.label(other)
            ),
        }
    }

    pub fn locate(&self, column: &Column) -> Result<usize> {
        let found = match column {
            Column::Position(position) => Vec::from_iter((position.get() <= self.width).then(|| position.get() - 1)),
            Column::Name(name) => self.header.as_ref().map(|header| named(header, name)).unwrap_or_default(),
        };
        ensure!(found.len() < 2, "several columns have that name; give a position. {}", self.summary());
        found.first().copied().with_context(|| format!("there is no such column. {}", self.summary()))
    }

    /// A column as messages name it.
    pub fn label(&self, column: usize) -> String {
        let name = self.header.as_ref().map(|header| format!(" {}", quoted(header.get(column))));
        format!("column {}{}", column + 1, name.unwrap_or_default())
    }

    fn summary(&self) -> String {
        match &self.header {
            Some(header) if header.line == 0 => format!("The columns are {}", header.listed()),
            Some(header) => format!("The header on line {} has {}", header.line, header.listed()),
            None => format!("The file has {} columns and no header", self.width),
        }
    }
}
