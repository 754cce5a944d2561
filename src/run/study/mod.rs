//! Experiments of many runs on one split: a [`Comparison`] of models, or a [`Sweep`] over settings.
//!
//! Either is checked and prepared into a [`Study`], which trains the runs that its folder lacks and gives [`Results`].
//!
//! ```no_run
//! use std::ops::ControlFlow;
//! use mgcf_engine::{config::Settings, data::Source, run::study::Sweep, train::Hardware};
//!
//! let grid = vec!["layers=1,2,3".parse()?];
//! let sweep = Sweep { source: Source::new("demo"), settings: Settings::default(), grid, seeds: 2 };
//! let results = sweep.prepare(Hardware::default())?.run("runs/layers".as_ref(), &mut |_| ControlFlow::Continue(()))?;
//! println!("{}", results.markdown());
//! # anyhow::Ok(())
//! ```

mod breakdown;
mod caption;
mod compare;
mod contender;
mod csv;
mod folder;
mod lists;
mod markup;
mod page;
mod plan;
mod results;
mod run;
pub(crate) mod settings;
mod sweep;
mod table;

pub use breakdown::Stratum;
pub use compare::Comparison;
pub use contender::Contender;
pub use plan::{Kind, MAX_RUNS, Study};
pub use results::{Outcome, Results, Row, Scores, Spread, Trial};
pub use run::Notice;
pub use sweep::{Axis, Sweep};
