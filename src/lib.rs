//! A trainer of graph recommenders.

pub mod data;
pub mod random;
