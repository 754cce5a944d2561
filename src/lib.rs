//! A trainer of graph recommenders: MGCF, MixGCF and LightGCN, on an NVIDIA GPU or the CPU.
#![warn(missing_docs)]

pub mod atomic;
pub mod backend;
pub mod config;
pub mod data;
pub mod model;
pub mod random;
pub mod rank;
pub mod store;
pub mod summary;
pub mod train;
