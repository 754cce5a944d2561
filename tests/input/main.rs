//! The data layer: reading, filtering, splitting, generating and writing.

mod atomic;
mod commands;
mod filters;
mod forms;
mod parts;
mod properties;
mod refusals;
mod samples;
mod support;
mod synth;
mod times;
mod typed;
