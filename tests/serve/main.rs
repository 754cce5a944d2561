//! Serving, through the library and through the binary.

mod commands;
mod evaluate;
mod export;
mod formats;
mod lists;
mod model_file;
mod report;
mod support;
