//! Launches `kernels/dropout.cu`.

use anyhow::Result;

use super::launch::{Grid, Ptr, arguments, variant};
use super::{Buffer, Cuda};
use crate::backend::{Clock, Rows};

arguments!(DropoutArgs[40] { rows: Ptr, clock: Ptr, key: u64, count: u32, stride: u32, rate: f32, unused: u32 });

pub fn dropout(cuda: &Cuda, rate: f32, key: u64, clock: &Buffer<Clock>, rows: &mut Rows<Cuda>) -> Result<()> {
    let (count, stride) = (rows.count as u32, rows.layout.stride() as u32);
    let args = DropoutArgs { rows: rows.words.ptr(), clock: clock.ptr(), key, count, stride, rate, unused: 0 };
    cuda.launch(&variant("dropout", rows.layout), Grid::warps(rows.count), args)
}
