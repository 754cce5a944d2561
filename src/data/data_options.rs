//! How a data set is filtered and split, by name.

use std::path::PathBuf;

use super::{ReadOptions, Shares, Source, Split, SplitBy, Time};
use crate::options::{options, parsed};

parsed!(Shares, u32);

options! {
    /// The settings of a [`Source`] that name no file.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct DataOptions {
        /// Drop users with fewer items than this, until none is left
        pub min_user_count: u32 = "N",
        /// Drop items with fewer users than this, until none is left
        pub min_item_count: u32 = "N",
        /// Drop users with more items than this, such as a shared guest id or a crawler
        pub max_user_count: Option<u32> = "N",
        /// Count items that a user has had as answers, and list them
        pub repeats: bool = "",
        /// The shares of the parts of a single file [default: two short periods if there are times, and otherwise 7:1:2]
        pub split: Option<Shares> = "TRAIN:VALID:TEST",
        /// Start the validation period at this time
        pub valid_from: Option<Time> = "TIME",
        /// Start the test period at this time
        pub test_from: Option<Time> = "TIME",
        /// Which pairs to hold out [default: auto]
        pub split_by: SplitBy = "HOW",
        /// The seed of the split, which no other seed changes [default: 0]
        pub split_seed: u64 = "N",
        /// Hold nothing out for validation
        pub no_valid: bool = "",
        /// To test robustness, give this share of the training pairs a random item that their user lacks
        pub noise: f64 = "SHARE",
    }
}

impl DataOptions {
    /// The source of the `data` with these settings.
    pub fn source(&self, data: impl Into<PathBuf>, read: ReadOptions) -> Source {
        let Self { min_user_count, min_item_count, max_user_count, repeats, valid_from, test_from, no_valid, .. } =
            *self;
        let (shares, fixed_shares) = (self.split.unwrap_or_default(), self.split.is_some());
        let split = Split { shares, fixed_shares, by: self.split_by, seed: self.split_seed, valid_from, test_from };
        Source {
            read,
            min_user_count,
            min_item_count,
            max_user_count,
            repeats,
            split,
            no_valid,
            noise: self.noise,
            ..Source::new(data)
        }
    }
}
