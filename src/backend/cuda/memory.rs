//! Buffers on a GPU. A buffer that is dropped waits in a pool for the next request of its size, since validation and
//! serving ask for the same sizes again and again. All work is on one stream, so it can be reused at once.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use cudarc::driver::{CudaSlice, CudaStream, DevicePtr};

/// The most allocations that wait, and the most bytes in them.
const MOST_SPARE: (usize, usize) = (128, 1 << 30);

/// Memory from the driver.
struct Allocation(CudaSlice<u8>);

impl Drop for Allocation {
    fn drop(&mut self) {
        // Any thread may drop it, and cudarc frees it without making the context current.
        let context = self.0.context();
        context.record_err(context.bind_to_thread());
    }
}

/// Allocations that no buffer uses, oldest first.
#[derive(Default)]
pub struct Pool(Mutex<Vec<Allocation>>);

impl Pool {
    fn spare(&self) -> MutexGuard<'_, Vec<Allocation>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives all that waits back to the driver.
    pub fn release(&self) {
        self.spare().clear();
    }

    pub fn zeros<T>(self: &Arc<Self>, stream: &Arc<CudaStream>, len: usize) -> Result<Buffer<T>> {
        let size = (len * size_of::<T>()).max(1);
        let reused = {
            let mut spare = self.spare();
            spare.iter().rposition(|allocation| allocation.0.len() == size).map(|at| spare.remove(at))
        };
        let allocation = match reused {
            Some(mut allocation) => stream.memset_zeros(&mut allocation.0).map(|()| allocation),
            None => stream.alloc_zeros(size).map(Allocation).or_else(|_| {
                self.release();
                stream.synchronize().and_then(|()| stream.alloc_zeros(size)).map(Allocation)
            }),
        };
        let allocation = allocation.with_context(|| format!("cannot allocate {size} bytes on the GPU"))?;
        let address = allocation.0.device_ptr(stream).0;
        Ok(Buffer { allocation: Some(allocation), pool: self.clone(), address, len, element: PhantomData })
    }
}

/// An array in the GPU's memory.
pub struct Buffer<T> {
    /// Present until it is dropped.
    allocation: Option<Allocation>,
    pool: Arc<Pool>,
    pub(super) address: u64,
    pub(super) len: usize,
    element: PhantomData<T>,
}

impl<T> Buffer<T> {
    pub(super) fn bytes(&self) -> &CudaSlice<u8> {
        &self.allocation.as_ref().expect("the buffer is alive").0
    }

    pub(super) fn bytes_mut(&mut self) -> &mut CudaSlice<u8> {
        &mut self.allocation.as_mut().expect("the buffer is alive").0
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        let mut spare = self.pool.spare();
        spare.extend(self.allocation.take().filter(|allocation| allocation.0.len() <= MOST_SPARE.1));
        while spare.len() > MOST_SPARE.0 || spare.iter().map(|spare| spare.0.len()).sum::<usize>() > MOST_SPARE.1 {
            spare.remove(0);
        }
    }
}
