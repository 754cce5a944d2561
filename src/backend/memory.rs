//! Allocation, and knowing its size in advance.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::Write;

use anyhow::Result;
use bytemuck::Pod;

/// A place to allocate buffers.
pub trait Memory: Sized {
    /// An array of fixed length.
    type Buffer<T: Pod + Send + Sync>: Send + Sync;
    /// How a graph's rows are shared among threads.
    type Schedule: Default + Send + Sync;

    /// A new buffer of zeros.
    fn zeros<T: Pod + Send + Sync>(&self, len: usize) -> Result<Self::Buffer<T>>;
}

/// Counts bytes and allocates nothing. Building a model on it gives the model's exact size.
#[derive(Default)]
pub struct Tally(Cell<u64>);

impl Tally {
    /// The bytes asked for so far.
    pub fn bytes(&self) -> u64 {
        self.0.get()
    }
}

impl Memory for Tally {
    type Buffer<T: Pod + Send + Sync> = ();
    type Schedule = ();

    fn zeros<T: Pod + Send + Sync>(&self, len: usize) -> Result<()> {
        self.0.set(self.0.get() + (len * size_of::<T>()) as u64);
        Ok(())
    }
}

/// How to make a run fit.
pub const SMALLER: &str = "lower `dim`, `layers`, `batch` or `candidates`, use `precision=mixed`, or drop rare ids \
                           with `min_user_count` and `min_item_count`";

/// The system's allocator, except that it ends the process with a message and status 1 where Rust would abort. It is
/// for the command, and catches what no estimate foresaw.
pub struct ExitWhenFull;

impl ExitWhenFull {
    fn checked(block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            let (mut errors, more) = (std::io::stderr(), size.div_ceil(1_000_000));
            let _ = write!(errors, "error: too little main memory: the work needs {more} MB more than it has");
            let _ = match crate::memory::address_limit() {
                Some(limit) => writeln!(errors, ", and `ulimit -v` allows {} MB in all", limit / 1_000_000),
                None => writeln!(errors),
            };
            std::process::exit(1);
        }
        block
    }
}

// SAFETY: every call goes to the system's allocator with the caller's own arguments.
unsafe impl GlobalAlloc for ExitWhenFull {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        Self::checked(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        Self::checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        Self::checked(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
