//! A trainer of graph recommenders: MGCF and the models that it is compared with, on an NVIDIA GPU or the CPU.
//!
//! Train on pairs of ids, and recommend:
//!
//! ```
//! use mgcf_engine::data::{Dataset, Split};
//! use mgcf_engine::{config::Settings, serve::Recommender, train::{Hardware, Trainer}};
//!
//! // Even users buy teas and odd users jams, 12 of the 20 sorts each.
//! let buys = |user: usize, n: usize| format!("{} {}", ["tea", "jam"][user % 2], (user / 2 + n) % 20);
//! let pairs = (0..200).flat_map(|user| (0..12).map(move |n| (format!("u{user}"), buys(user, n))));
//! let data = Dataset::from_pairs(pairs, &Split::default())?;
//! let model = Trainer::new(data, &Settings::default(), Hardware::default())?.train()?.model;
//! for (item, score) in Recommender::new(model)?.recommend("u0", 3)?.items() {
//!     println!("{item} {score:.3}");
//!     assert!(item.starts_with(b"tea"));
//! }
//! # anyhow::Ok(())
//! ```
//!
//! [`data`] reads files, [`train`] fits a [`model`], and [`serve`] puts it to use. [`run`] does what the commands
//! do: runs that live in a folder, and studies of many runs.
#![warn(missing_docs)]

// Each module imports only those above it; `tests/layout.rs` reads the order from here. The hidden ones are public
// for the tests and benchmarks alone.
pub mod error;

pub mod options;

#[doc(hidden)]
pub mod random;

#[doc(hidden)]
pub mod memory;

pub mod fs;

pub mod data;

#[doc(hidden)]
pub mod backend;

pub mod config;

pub mod nn;

pub mod metrics;

pub mod score;

pub mod model;

pub mod serve;

pub mod train;

pub mod run;

#[doc(hidden)]
pub mod cli;
