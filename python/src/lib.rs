//! The native half of the Python package. It moves values between Python and the library, and holds no rule.

mod call;
mod model;
mod options;
mod serving;
mod tables;
mod training;

use pyo3::prelude::*;

/// Runs the command, and gives its exit status.
#[pyfunction]
fn main(py: Python<'_>, args: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| mgcf_engine::cli::main(args))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        main,
        model::Model,
        options::settings,
        serving::{Recommender, Similar},
        tables::Table,
        training::{compare, resume, sweep, train},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
