//! `devices`: what can be trained on.

use std::io::Write;

use anyhow::Result;
use indicatif::DecimalBytes;
use mgcf_engine::backend::Backend;
use mgcf_engine::backend::cpu::Cpu;
use mgcf_engine::backend::cuda::Cuda;

pub fn run() -> Result<()> {
    let (mut out, cpu) = (std::io::stdout().lock(), Cpu::new()?);
    let threads = std::thread::available_parallelism()?;
    writeln!(out, "cpu     {threads} threads, {}, {} free", cpu.simd(), DecimalBytes(cpu.free_bytes()?))?;
    let count = match Cuda::count() {
        Ok(count) => count,
        Err(reason) => return Ok(writeln!(out, "cuda    none: {reason:#}")?),
    };
    for ordinal in 0..count {
        match Cuda::open(ordinal).and_then(|cuda| Ok((cuda.free_bytes()?, cuda))) {
            Ok((free, cuda)) => writeln!(out, "cuda:{ordinal}  {}, {} free", cuda.name(), DecimalBytes(free))?,
            Err(reason) => writeln!(out, "cuda:{ordinal}  unusable: {reason:#}")?,
        }
    }
    Ok(())
}
