//! Serving, through the library and through the binary.

mod blend;
mod commands;
mod evaluate;
mod explain;
mod export;
mod formats;
mod lists;
mod logs;
mod model_file;
mod report;
mod rerank;
mod safety;
mod support;
mod update;
