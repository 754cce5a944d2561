//! The flags that name, filter and split data, shared by the commands that load it.

use std::path::PathBuf;

use super::flags::{Flags, choice};
use crate::data::{ReadOptions, Shares, Source, Split, SplitBy, Time};
use anyhow::{Context, Result};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Data")]
pub struct DataArgs {
    /// A file of interactions; a folder of like files, or with train.* and test.*; - for standard input; or `demo`
    #[arg(required = true, help_heading = None)]
    pub data: Option<PathBuf>,
    /// A file of test pairs; DATA is then the training part
    #[arg(long, value_name = "FILE")]
    pub test: Option<PathBuf>,
    /// A file of validation pairs; DATA is then the training part
    #[arg(long, value_name = "FILE")]
    pub valid: Option<PathBuf>,
    #[command(flatten)]
    pub read: Flags<ReadOptions>,
    /// Drop users with fewer items than this, until none is left
    #[arg(long, value_name = "N")]
    pub min_user_count: Option<u32>,
    /// Drop items with fewer users than this, until none is left
    #[arg(long, value_name = "N")]
    pub min_item_count: Option<u32>,
    /// Drop users with more items than this, such as a shared guest id or a crawler
    #[arg(long, value_name = "N")]
    pub max_user_count: Option<u32>,
    /// Count items that a user has had as answers, and list them
    #[arg(long)]
    pub repeats: bool,
    /// A catalogue: item ids, perhaps titles, and any columns of categories, tags or text
    #[arg(long, value_name = "FILE")]
    pub items: Option<PathBuf>,
    /// The shares of the parts of a single file [default: two short periods if there are times, and otherwise 7:1:2]
    #[arg(long, value_name = "TRAIN:VALID:TEST")]
    pub split: Option<Shares>,
    /// Start the validation period at this time
    #[arg(long, value_name = "TIME")]
    pub valid_from: Option<Time>,
    /// Start the test period at this time
    #[arg(long, value_name = "TIME")]
    pub test_from: Option<Time>,
    /// Which pairs to hold out
    #[arg(long, value_name = "HOW", value_parser = choice::<SplitBy>(), default_value = "auto")]
    pub split_by: SplitBy,
    /// The seed of the split, which no other seed changes
    #[arg(long, value_name = "N", default_value_t)]
    pub split_seed: u64,
    /// Hold nothing out for validation
    #[arg(long)]
    pub no_valid: bool,
}

impl DataArgs {
    /// The source that the flags describe.
    pub fn source(&self) -> Result<Source> {
        Ok(Source {
            valid: self.valid.clone(),
            test: self.test.clone(),
            read: self.read.0.clone(),
            min_user_count: self.min_user_count.unwrap_or(0),
            min_item_count: self.min_item_count.unwrap_or(0),
            max_user_count: self.max_user_count,
            repeats: self.repeats,
            items: self.items.clone(),
            split: Split {
                shares: self.split.unwrap_or_default(),
                fixed_shares: self.split.is_some(),
                by: self.split_by,
                seed: self.split_seed,
                valid_from: self.valid_from,
                test_from: self.test_from,
            },
            no_valid: self.no_valid,
            ..Source::new(self.data.as_ref().context("no data was named")?)
        })
    }
}
