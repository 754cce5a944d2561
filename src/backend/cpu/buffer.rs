//! Main memory in huge pages, which spare random row gathers most of their TLB misses.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use anyhow::{Context, Result};
use bytemuck::Pod;
use memmap2::MmapMut;

const HUGE_PAGE: usize = 2 << 20;
/// Up to this size, mapping pages would take longer than making a list.
const SMALL: usize = 1 << 16;
const CACHE_LINE: usize = 64;

enum Store {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

/// An array that starts on a cache line.
pub struct Buffer<T> {
    store: Store,
    bytes: Range<usize>,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    pub(super) fn zeros(len: usize) -> Result<Self> {
        let size = len * size_of::<T>();
        if size <= SMALL {
            let bytes = vec![0; size + CACHE_LINE];
            let start = bytes.as_ptr().align_offset(CACHE_LINE);
            return Ok(Self { store: Store::Heap(bytes), bytes: start..start + size, element: PhantomData });
        }
        let huge = size >= HUGE_PAGE / 4;
        // Pages that are never touched cost nothing, so the slack for alignment is free.
        let mapped = if huge { size.next_multiple_of(HUGE_PAGE) + HUGE_PAGE } else { size };
        let map = MmapMut::map_anon(mapped).with_context(|| format!("cannot allocate {size} bytes"))?;
        let start = if huge { map.as_ptr().align_offset(HUGE_PAGE) } else { 0 };
        #[cfg(target_os = "linux")]
        if huge {
            // Only advice: a kernel without huge pages refuses it, and ordinary pages work too.
            let _ = map.advise(memmap2::Advice::HugePage);
        }
        Ok(Self { store: Store::Mapped(map), bytes: start..start + size, element: PhantomData })
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        let all: &[u8] = match &self.store {
            Store::Heap(bytes) => bytes,
            Store::Mapped(map) => map,
        };
        bytemuck::cast_slice(&all[self.bytes.clone()])
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        let all: &mut [u8] = match &mut self.store {
            Store::Heap(bytes) => bytes,
            Store::Mapped(map) => map,
        };
        bytemuck::cast_slice_mut(&mut all[self.bytes.clone()])
    }
}
