//! How to read a file, where it should not be left to the file itself, and which of its rows to keep.

use crate::options::{choice, options, parsed};
use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

options! {
    /// Settings for reading one file. The default finds everything out from the file and keeps every row.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct ReadOptions {
        /// The form of the files, where their rows leave it open
        pub format: Option<Format> = "FORMAT",
        /// Whether a table starts with a header, where that is unclear
        pub header: Option<Header> = "HEADER",
        /// The column of user ids: a name, or a position from 1
        pub user_column: Option<Column> = "COLUMN",
        /// The column of item ids
        pub item_column: Option<Column> = "COLUMN",
        /// The column that `min_rating` tests
        pub rating_column: Option<Column> = "COLUMN",
        /// The column of times
        pub time_column: Option<Column> = "COLUMN",
        /// A column of hours, plays or quantities, summed over each pair; a total of 0 or less is no interaction
        pub weight_column: Option<Column> = "COLUMN",
        /// How to read a date such as 01/02/2024
        pub date_order: Option<DateOrder> = "ORDER",
        /// Drop rows whose id, or needed rating or time, is empty, NULL or spoilt, instead of stopping
        pub skip_missing: bool = "",
        /// Take ids as they are spelled, even NULL, NA, or 7 beside 7.0
        pub literal_ids: bool = "",
        /// Keep rows with at least this rating
        pub min_rating: Option<f64> = "RATING",
        /// Keep rows whose column has one of these values, such as event=cart,purchase; may be repeated
        pub conditions as "where": Vec<Condition> = "COLUMN=VALUES",
        /// Keep rows from this time on: a date such as 2024-01-31, perhaps with a time, or a Unix time
        pub since: Option<Time> = "TIME",
        /// Keep rows before this time
        pub until: Option<Time> = "TIME",
    }
}

impl ReadOptions {
    /// These settings, and those of `others` where these have the default.
    pub(super) fn or(&self, others: &Self) -> Result<Self> {
        let (mut merged, unset) = (serde_json::to_value(others)?, serde_json::to_value(Self::default())?);
        let own = serde_json::to_value(self)?;
        for (name, value) in own.as_object().into_iter().flatten().filter(|(name, value)| unset[name] != **value) {
            merged[name] = value.clone();
        }
        Ok(serde_json::from_value(merged)?)
    }

    /// The columns that the settings name.
    pub(super) fn columns(&self) -> impl Iterator<Item = &Column> {
        let roles = [&self.user_column, &self.item_column, &self.rating_column, &self.time_column, &self.weight_column];
        roles.into_iter().flatten().chain(self.conditions.iter().map(|condition| &condition.column))
    }

    /// Whether a setting refers to a column, which only a table has.
    pub(super) fn uses_columns(&self) -> bool {
        self.columns().next().is_some() || self.min_rating.is_some() || self.since.or(self.until).is_some()
    }
}

choice! {
    /// The form of a file.
    pub enum Format {
        /// Each row is a user and then that user's items
        Adjacency = "adjacency",
        /// Each row is one interaction
        Table = "table",
        /// A matrix with ids in its first row and column; zero or a gap is no pair
        Pivot = "pivot",
        /// A matrix whose rows are users without ids; zero or a gap is no pair
        Matrix = "matrix",
        /// Each row is the items of one user without an id
        Baskets = "baskets",
        /// Each row is a count and then that many items, of one user without an id
        Counted = "counted",
        /// A row with an item and a colon, and then a row for each of its users
        Blocks = "blocks",
    }
}

choice! {
    /// Whether a table has a header.
    pub enum Header {
        /// The first row names the columns
        Yes = "yes",
        /// Every row is data
        No = "no",
    }
}

choice! {
    /// Whether the day or the month comes first in a date that ends with the year.
    pub enum DateOrder {
        /// Day, month, year
        Dmy = "dmy",
        /// Month, day, year
        Mdy = "mdy",
    }
}

parsed!(Column, Condition, Time);

/// One column of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Column {
    /// Counted from 1.
    Position(NonZeroUsize),
    /// As in the header, in any case.
    Name(String),
}

impl FromStr for Column {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if !text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(Self::Name(text.to_owned()));
        }
        text.parse().ok().map(Self::Position).context("expected a column's name, or its position counted from 1")
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Position(position) => position.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// A test of one column, written `event=cart,purchase`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    /// The column to test.
    pub column: Column,
    /// The values that pass, compared without regard to ASCII case.
    pub values: Vec<String>,
}

impl FromStr for Condition {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (column, values) = text.split_once('=').context("expected COLUMN=VALUES, such as event=cart,purchase")?;
        let values: Vec<String> = values.split(',').map(|value| value.trim().to_owned()).collect();
        ensure!(values.iter().any(|value| !value.is_empty()), "expected at least one value after the =");
        Ok(Self { column: column.parse()?, values })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}={}", self.column, self.values.join(","))
    }
}

/// An instant, in microseconds since 1970 in UTC. It parses from the same spellings as a time column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Time(pub i64);

impl FromStr for Time {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        super::read::parse_time(text.trim().as_bytes()).map(|time| Self(time.microseconds()))
    }
}
