//! Passing arguments to kernels. The driver checks neither their number nor their types, so each kernel takes one
//! struct whose size is asserted here and in its `.cu` file.

use anyhow::{Context, Result};
use bytemuck::{Pod, Zeroable};
use cudarc::driver::{DeviceRepr, LaunchConfig, PushKernelArg};

use super::{Buffer, Cuda};
use crate::backend::{Addend, Layers, Layout, MAX_LAYERS, Precision};

/// The threads in a block, unless a kernel says otherwise.
const THREADS: usize = 128;

/// Declares a kernel's argument struct, with the size in bytes that the kernel expects.
macro_rules! arguments {
    ($name:ident[$bytes:literal] { $($field:ident: $type:ty),* $(,)? }) => {
        #[repr(C)]
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        pub(super) struct $name { $($field: $type),* }
        const _: () = assert!(size_of::<$name>() == $bytes);
    };
}
pub(super) use arguments;

/// A device address.
#[repr(transparent)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Ptr(u64);

impl<T> Buffer<T> {
    pub(super) fn ptr(&self) -> Ptr {
        self.ptr_at(0)
    }

    pub(super) fn ptr_at(&self, index: usize) -> Ptr {
        Ptr(self.address + (index * size_of::<T>()) as u64)
    }
}

/// A buffer's address, or null.
pub fn optional<T>(buffer: Option<&Buffer<T>>) -> Ptr {
    buffer.map(Buffer::ptr).unwrap_or_default()
}

arguments!(AddendArgs[48] { offsets: Ptr, terms: Ptr, rows: Ptr, dense: [Ptr; 2], first_nodes: [u32; 2] });

impl AddendArgs {
    pub fn of(addend: &Addend<'_, Cuda>, nodes: usize) -> Self {
        let [offsets, terms, rows] = addend.listed.as_ref().map_or_else(Default::default, |listed| {
            [listed.groups.offsets.ptr_at(listed.first_key), listed.groups.terms.ptr(), listed.rows.words.ptr()]
        });
        let dense = addend.dense.map(|rows| optional(rows.map(|rows| &rows.words)));
        let first_nodes = addend.dense.map(|rows| rows.map_or(0, |rows| (nodes - rows.count) as u32));
        Self { offsets, terms, rows, dense, first_nodes }
    }
}

arguments!(LayerArgs[104] {
    rows: [Ptr; MAX_LAYERS + 1], roots: Ptr, depth: u32, stride: u32, users: u32, nodes: u32, first: u32, divisor: f32,
});

impl From<Layers<'_, Cuda>> for LayerArgs {
    fn from(layers: Layers<'_, Cuda>) -> Self {
        Self {
            rows: std::array::from_fn(|layer| optional(layers.rows().get(layer).map(|rows| &rows.words))),
            roots: layers.graph.roots.ptr(),
            depth: layers.rows().len() as u32,
            stride: layers.layout().stride() as u32,
            users: layers.graph.users as u32,
            nodes: layers.graph.nodes() as u32,
            first: layers.first() as u32,
            divisor: layers.divisor(),
        }
    }
}

/// The rows and columns of the tiles of `kernels/tiles.cuh`.
pub const TILE: usize = 64;

/// The shape of a launch.
#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: usize,
    pub layers: usize,
    pub threads: usize,
}

impl Grid {
    pub fn blocks(blocks: usize) -> Self {
        Self { blocks, layers: 1, threads: THREADS }
    }

    pub fn threads(threads: usize) -> Self {
        Self::blocks(threads.div_ceil(THREADS))
    }

    pub fn warps(warps: usize) -> Self {
        Self::threads(32 * warps)
    }
}

/// The name of the variant of a kernel for a layout's precision.
pub fn variant(kernel: &str, layout: Layout) -> String {
    match layout.precision {
        Precision::Mixed => format!("{kernel}_mixed"),
        Precision::F32 => format!("{kernel}_f32"),
    }
}

#[repr(transparent)]
struct ByValue<T>(T);

// SAFETY: plain data means the same on the device.
unsafe impl<T: Pod> DeviceRepr for ByValue<T> {}

impl Cuda {
    pub(super) fn launch(&self, kernel: &str, grid: Grid, arguments: impl Pod) -> Result<()> {
        if grid.blocks == 0 {
            return Ok(());
        }
        let config = LaunchConfig {
            grid_dim: (grid.blocks.try_into()?, grid.layers as u32, 1),
            block_dim: (grid.threads as u32, 1, 1),
            shared_mem_bytes: 0,
        };
        let arguments = ByValue(arguments);
        let mut launch = self.stream.launch_builder(&self.kernels[kernel]);
        // SAFETY: the struct is the kernel's own. Its addresses are of live buffers, which are freed only in the
        // order of this same stream, and `repeat` drops a recording before the buffers that it borrowed are free.
        unsafe { launch.arg(&arguments).launch(config) }.with_context(|| format!("cannot launch {kernel:?}"))?;
        Ok(())
    }
}
