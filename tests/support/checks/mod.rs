//! One check for each operation. A check panics if the result is wrong, and otherwise returns the operation, so
//! that a benchmark times exactly what was checked.

mod batch;
mod contrast;
mod dense;
mod optimise;
mod pool;
mod propagate;
mod top_k;

pub use batch::{loss, sample, select};
pub use contrast::contrast;
pub use dense::{dense, dense_backward, dropout};
pub use optimise::{adam, group};
pub use pool::{normalize, normalize_backward, pool};
pub use propagate::{Product, propagate, scale};
pub use top_k::top_k;

/// An operation, ready to run again.
pub type Checked<'a> = anyhow::Result<Box<dyn FnMut() -> anyhow::Result<()> + 'a>>;

/// Runs an operation on its buffers, has them verified, and hands both on.
fn checked<'a, T: 'a>(
    mut buffers: T,
    run: impl Fn(&mut T) -> anyhow::Result<()> + 'a,
    verify: impl FnOnce(&mut T) -> anyhow::Result<()>,
) -> Checked<'a> {
    run(&mut buffers)?;
    verify(&mut buffers)?;
    Ok(Box::new(move || run(&mut buffers)))
}
