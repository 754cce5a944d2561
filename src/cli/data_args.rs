//! The flags that name, filter and split data, shared by the commands that load it.

use std::path::PathBuf;

use super::flags::Flags;
use crate::data::{DataOptions, ReadOptions, Source};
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
    /// A catalogue: item ids, perhaps titles, and any columns of categories, tags or text
    #[arg(long, value_name = "FILE")]
    pub items: Option<PathBuf>,
    #[command(flatten)]
    pub options: Flags<DataOptions>,
}

impl DataArgs {
    /// The source that the flags describe.
    pub fn source(&self) -> Result<Source> {
        let source = self.options.source(self.data.as_ref().context("no data was named")?, self.read.0.clone());
        Ok(Source { valid: self.valid.clone(), test: self.test.clone(), items: self.items.clone(), ..source })
    }
}
