//! Launches `kernels/adam.cu`.

use anyhow::Result;

use super::launch::{Grid, Ptr, arguments};
use super::{Buffer, Cuda};
use crate::backend::{BLOCK, Clock, Parameter};

arguments!(AdamArgs[48] { parameter: [Ptr; 3], gradient: Ptr, clock: Ptr, blocks: u64 });
arguments!(TickArgs[24] { losses: Ptr, clock: Ptr, samples: u64 });

pub fn addresses(parameter: &mut Parameter<Cuda>) -> [Ptr; 3] {
    [parameter.values.ptr(), parameter.mean.ptr(), parameter.square.ptr()]
}

pub fn adam(cuda: &Cuda, clock: &Buffer<Clock>, parameter: &mut Parameter<Cuda>, gradient: &Buffer<f32>) -> Result<()> {
    let blocks = parameter.len / BLOCK;
    let args = AdamArgs {
        parameter: addresses(parameter),
        gradient: gradient.ptr(),
        clock: clock.ptr(),
        blocks: blocks as u64,
    };
    cuda.launch("adam", Grid::threads(4 * blocks), args)
}

pub fn tick(cuda: &Cuda, losses: &Buffer<[f32; 3]>, clock: &mut Buffer<Clock>) -> Result<()> {
    let args = TickArgs { losses: losses.ptr(), clock: clock.ptr(), samples: losses.len as u64 };
    cuda.launch("tick", Grid { threads: 1024, ..Grid::blocks(1) }, args)
}
