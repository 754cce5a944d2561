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
//! for (item, score) in Recommender::new(&model)?.recommend("u0", 3)?.items() {
//!     println!("{item} {score:.3}");
//!     assert!(item.starts_with(b"tea"));
//! }
//! # anyhow::Ok(())
//! ```
//!
//! [`data`] reads files, [`train`] fits a model, [`store`] saves and loads it, and [`serve`] puts it to use.
//! [`study`] compares models and settings over several seeds.
#![warn(missing_docs)]

pub mod atomic;
pub mod backend;
pub mod config;
pub mod data;
pub mod model;
pub mod random;
pub mod rank;
pub mod serve;
pub mod store;
pub mod study;
pub mod summary;
pub mod train;
