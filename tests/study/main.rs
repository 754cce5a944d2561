//! `compare` and `sweep`, through the binary and the library.

mod bad_input;
mod resuming;
mod rows;
#[path = "../train/support.rs"]
#[allow(dead_code, reason = "some of it serves only the tests of training")]
mod support;
mod tables;
mod values;

use serde_json::Value;

use self::support::{Scratch, summary};

/// Data and flags that train in an instant.
const SMALL: &str = "log.csv --device cpu --threads 1 --dim 8 --epochs 4";

fn scratch() -> Scratch {
    Scratch::with_log(200, 150, 3000)
}

/// The results of a command on the small data, which must succeed.
#[track_caller]
fn study(scratch: &Scratch, command: &str, flags: &str) -> Value {
    summary(&mut scratch.command(&format!("{command} {SMALL} {flags} --json")))
}

fn text(scratch: &Scratch, name: &str) -> String {
    String::from_utf8(scratch.read(name)).unwrap()
}
