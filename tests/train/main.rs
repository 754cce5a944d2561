//! Training from end to end, through the binary and the library.

mod bad_input;
mod cuda;
mod learning;
mod resuming;
mod support;
