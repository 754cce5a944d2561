//! What a run tells its caller, and how the caller stops it.

use std::fmt;
use std::ops::ControlFlow;

use crate::config::Config;
use crate::data::Report;
use crate::rank::blend::Choice;
use crate::summary::Epoch;

/// Receives events. `Break` stops the run with an [`Interrupted`] error, after a checkpoint if it keeps them.
pub type Observer<'a> = &'a mut (dyn FnMut(Event<'_>) -> ControlFlow<()> + Send);

/// Something that happened in a run.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The run is about to start, or to go on.
    Started {
        /// What was read.
        data: &'a Report,
        /// The settings.
        config: &'a Config,
        /// The device, and why it was chosen.
        device: &'a str,
        /// The estimate of the main memory needed, in bytes.
        memory: u64,
    },
    /// Training starts again on train plus validation.
    Refitting {
        /// The epochs that it will take.
        epochs: usize,
    },
    /// Steps were taken.
    Stepped {
        /// The steps so far.
        done: usize,
        /// The steps after which training ends, unless validation improves again.
        expected: usize,
    },
    /// An epoch ended.
    Epoch(&'a Epoch),
    /// Validation users are being ranked, to fit a blend and to judge it.
    Blending {
        /// The lists so far.
        done: usize,
        /// All lists.
        lists: usize,
    },
    /// The run has settled on its score.
    Blended(&'a Choice),
    /// Users are being ranked for the test score.
    Testing {
        /// The users so far.
        done: usize,
        /// All users with a test pair.
        users: usize,
    },
}

/// The error of a run that its observer stopped.
#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("training was interrupted")
    }
}

impl std::error::Error for Interrupted {}
