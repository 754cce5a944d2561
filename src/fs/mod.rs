//! Files that are whole or absent, folders that one process owns, and tensor files.

pub(crate) mod atomic;
pub(crate) mod folder;
pub(crate) mod spill;
pub(crate) mod tensors;

pub use atomic::write;
pub(crate) use atomic::{is_same_file, is_standard_output};
