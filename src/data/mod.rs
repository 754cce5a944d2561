//! Interaction data: reading, ids, splits and generated data.
//!
//! A [`Source`] names the files and says how to read, filter and split them; loading it gives a [`Dataset`].
//!
//! ```
//! let data = mgcf_engine::data::Source::new("demo").load()?;
//! assert_eq!(data.train.len() + data.valid.len() + data.test.len(), 60_000);
//! # anyhow::Ok(())
//! ```

mod assemble;
mod catalogue;
mod csr;
mod data_options;
mod dataset;
mod degrees;
mod events;
mod files;
mod ids;
mod k_core;
mod log;
mod named_pairs;
mod noise;
mod options;
mod periods;
mod read;
mod recorder;
mod report;
mod source;
#[doc(hidden)]
pub mod spelling;
mod split;
mod synth;
mod update;
mod write;

pub use catalogue::Catalogue;
pub use csr::Csr;
pub use data_options::DataOptions;
pub use dataset::Dataset;
pub use degrees::Degrees;
pub use events::{Event, Events, Evidence, Rules, Timing};
pub use ids::Ids;
pub use named_pairs::NamedPairs;
pub use options::{Column, Condition, DateOrder, Format, Header, ReadOptions, Time};
pub use read::{Holds, IdKind, Rows, read_id_list, read_new_pairs, read_pairs};
pub(crate) use read::{Ranked, is_comment, is_decoding, read_ranked};
pub use report::{Dropped, FileReport, Report};
pub use source::{InMemory, Source};
pub use split::{Shares, Split, SplitBy};
pub use synth::Synth;
pub use update::{Changes, Histories};

/// The most pairs in one data set, counted before repeats are merged.
pub const MAX_PAIRS: usize = i32::MAX as usize;
/// The most users plus items in one data set.
pub const MAX_IDS: usize = 200_000_000;
/// The most bytes in one line of a file.
pub const MAX_LINE: usize = 16 << 20;
