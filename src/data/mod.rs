//! Interaction data: reading, ids, splits and generated data.

mod csr;

pub use csr::Csr;
