//! Training from end to end, through the binary and the library.

mod bad_input;
mod baselines;
mod cuda;
mod learning;
mod own_loss;
mod resuming;
mod support;
