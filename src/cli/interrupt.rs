//! Ctrl-C: the first asks training to stop at a checkpoint, and the second ends the process.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

/// The exit status after Ctrl-C, as shells report it.
pub const STATUS: u8 = 130;

static STOP: AtomicBool = AtomicBool::new(false);

/// Takes over Ctrl-C, for the rest of the process.
pub fn catch() -> Result<()> {
    Ok(ctrlc::set_handler(|| {
        if STOP.swap(true, Ordering::Relaxed) {
            std::process::exit(STATUS.into());
        }
    })?)
}

/// An observer's answer: `Break` once Ctrl-C has been pressed.
pub fn flow() -> ControlFlow<()> {
    if STOP.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
