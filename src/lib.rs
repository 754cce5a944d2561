//! A trainer of graph recommenders.

pub mod atomic;
pub mod data;
pub mod random;
